package clustersim

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// fillDuringCatchUp fills a disk with the first topic that is pulled, and has an operator drop those records.
func fillDuringCatchUp(t *testing.T, drop func(w *world, first clustercheck.Partition)) {
	onThree(t, func(w *world, a, _, c *machine, first clustercheck.Partition) {
		second := w.create(scratch, smallTopic(1, 0))
		if first.Life > second.Life { // the order of the pull
			first, second = second, first
		}
		w.awaitWhole()
		c.fill(64 << 10)
		c.kill()
		for range 3 {
			w.outrun(first)
		}
		w.produce(second, 20)
		w.outrun(first)
		w.limits.UnsyncedBytes = 4 << 10 // in proportion to the disk
		c.start()
		w.runFor(soon)
		w.require(c.said["catching up"] > 0 && !c.isInStep(), "c has room: %d", c.end(first))
		drop(w, first)
		w.runFor(time.Minute)
		spare, _ := a.session().Spare()
		w.require(c.isInStep() && spare > 0, "c has %d of the dropped topic, %d of the other; spare %d", c.end(first), c.end(second), spare)
	})
}

func TestADiskFillsDuringACatchUpAndATopicIsDeleted(t *testing.T) {
	fillDuringCatchUp(t, func(w *world, first clustercheck.Partition) { w.delete(first.Topic) })
}

func TestADiskFillsDuringACatchUpAndATopicIsPurged(t *testing.T) {
	fillDuringCatchUp(t, func(w *world, first clustercheck.Partition) {
		w.confirm("the purge", func(s *session, done func()) { s.purge(first, 0, done) })
	})
}

func TestCommitsNeverTakeTheRoomThatADeletionNeeds(t *testing.T) {
	for _, n := range []int{1, 2} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
				big := w.create(scratch, smallTopic(1, 0))
				w.produce(big, 400)
				w.runFor(2 * time.Second)
				for _, m := range []*machine{c, b}[:n] {
					m.fill(0)
				}
				for range 300 {
					if s := w.anySession(); s != nil {
						s.commit("billing", orders)
					}
					w.runFor(50 * ms)
				}
				w.delete(scratch)
				w.runFor(time.Minute)
				spare, _ := w.leader().session().Spare()
				w.require(c.end(big) == -1 && spare > 0, "c has %d of the deleted topic; spare %d\n%s", c.end(big), spare, w.describe())
			})
		})
	}
}

func TestAJournalShrinksWhileItsApplierLags(t *testing.T) {
	onThree(t, func(w *world, _, _, c *machine, orders clustercheck.Partition) {
		c.stalled[applier] = true
		for range 10 {
			w.produce(orders, 20)
			w.runFor(300 * ms)
			c.proc.Apply()
			c.proc.settle()
		}
		oldest := c.proc.Storage.Logs().NodeJournal().Files()[0]
		for c.end(orders) < 150 {
			c.proc.Apply()
			c.proc.settle()
			w.runFor(ms)
		}
		w.runFor(soon)
		files := c.proc.Storage.Logs().NodeJournal().Files()
		w.require(files[0] > oldest, "c has applied %d of 200 records, and keeps all %d files", c.end(orders), len(files))
		c.stalled[applier] = false
	})
}
