package broker

import (
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A group's feeders share one channel. One that stopped watching after the next
// had begun would take that one's watch away, and leave its workers idle for ever.
func TestAFeederStopsWatchingBeforeAnotherCanStart(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.Partitions = 200
	b := openBench(t, cfg, disk)
	topic, err := b.CreateTopic("jobs", setting(settings.Partitions, 200))
	succeeds(t, err)
	for round := range int64(100) {
		w := b.worker("g", "jobs")
		s := w.s
		b.until("the feeder has looked", func() (looked bool) {
			s.whileShared(func() { looked = s.queues[topic.ID].caughtUp })
			return looked
		})
		w.Leave()
		for ended := false; !ended; {
			if !s.mu.TryLock() { // to wait for the lock would let the feeder get ahead
				continue
			}
			if ended = !s.feeding; ended {
				select {
				case <-s.wake:
				default:
				}
				for _, p := range topic.Partitions() {
					p.SetFloor(commitlog.Floor{Finished: round + 1}) // signals those who watch
				}
			}
			watching := ended && len(s.wake) > 0
			s.mu.Unlock()
			if watching {
				t.Fatal("the feeder has ended, and is still watching")
			}
		}
	}
}
