package backup

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A handClock moves only when a test moves it.
type handClock struct{ startedOn, elapsed atomic.Int64 }

func (c *handClock) Mono() time.Duration { return time.Duration(c.elapsed.Load()) }
func (c *handClock) Wall() int64         { return c.startedOn.Load() + c.Mono().Milliseconds() }

func openOn(t testing.TB, disk *simfs.FS, date int64) (*broker.Broker, *handClock) {
	t.Helper()
	cfg, clock := config(disk), new(handClock)
	cfg.Clock = clock
	clock.startedOn.Store(date)
	b, err := broker.Open(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b, clock
}

func TestNothingStoredUnderAWrongClockIsEarlyAfterARestore(t *testing.T) {
	for name, setFirst := range map[string]bool{"set before the backup": true, "still behind": false} {
		t.Run(name, func(t *testing.T) {
			disk := simfs.New()
			b, _ := openOn(t, disk, today-30*24*time.Hour.Milliseconds())
			produce(t, b, create(t, b, "t", settings.Value{Name: settings.RetentionMs, Value: time.Hour.Milliseconds()})[0], 1, 10)
			b, clock := openOn(t, disk.PowerCut(0), 0)
			topic, err := b.Topic("t")
			must(t, err)
			produce(t, b, topic.Partitions()[0], 1, 10)
			scheduleValues(t, b, create(t, b, "jobs")[0].Topic, broker.When{Delay: time.Hour}, 1, 1)
			if setFirst {
				clock.startedOn.Store(today)
				b.Retain()
				must(t, b.AppendDue())
			}

			disk = simfs.New()
			_, err = Restore(t.Context(), disk, dir, bytes.NewReader(write(t, b)))
			must(t, err)
			b, clock = openOn(t, disk, today)
			must(t, b.AppendDue())
			for _, elapsed := range []time.Duration{59 * time.Minute, 61 * time.Minute} {
				clock.elapsed.Store(int64(elapsed))
				b.Retain()
				must(t, b.AppendDue())
				for name, wantRecords := range map[string]bool{"t": elapsed < time.Hour, "jobs": elapsed > time.Hour} {
					topic, err := b.Topic(name)
					must(t, err)
					if start, end := topic.Partitions()[0].Range(); (start < end) != wantRecords {
						t.Errorf("after %v, %s holds offsets %d to %d", elapsed, name, start, end)
					}
				}
			}
		})
	}
}

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// restoreToday restores a backup of b, and opens it under a right clock.
func restoreToday(t *testing.T, b *broker.Broker) (*broker.Broker, *handClock) {
	t.Helper()
	disk := simfs.New()
	_, err := Restore(t.Context(), disk, dir, bytes.NewReader(write(t, b)))
	must(t, err)
	return openOn(t, disk, today)
}

func TestABackoffKeepsItsLengthInABackupAfterTheClockIsSet(t *testing.T) {
	b, clock := openOn(t, simfs.New(), 0)
	produce(t, b, create(t, b, "jobs")[0], 1, 10)
	clock.startedOn.Store(today)
	b.Retain()
	for _, lease := range leaseAll(t, b) {
		ref, err := b.ParseLease(lease.Name)
		must(t, err)
		must(t, b.AnswerLease(t.Context(), ref, dispatch.Outcome{Kind: dispatch.FailedUntil, Delay: time.Hour}))
	}

	b, clock = restoreToday(t, b)
	leasedAfter := func(elapsed time.Duration) int {
		clock.elapsed.Store(int64(elapsed))
		b.Retain()
		return len(leaseAll(t, b))
	}
	if early, due := leasedAfter(59*time.Minute), leasedAfter(61*time.Minute); early != 0 || due != 10 {
		t.Errorf("%d jobs were ready before their backoff ended, and %d after; want 0 and 10", early, due)
	}
}

// A restore cuts segments in other places, so any batch may become the one that its segment is aged by.
func TestWrongStampsInTheMiddleOfASegmentAreDatedInABackup(t *testing.T) {
	b, clock := openOn(t, simfs.New(), today-30*24*time.Hour.Milliseconds())
	p := create(t, b, "t", settings.Value{Name: settings.RetentionMs, Value: time.Hour.Milliseconds()})[0]
	produce(t, b, p, 20, 100)
	clock.startedOn.Store(today)
	produce(t, b, p, 1, 100)
	must(t, p.Roll())
	b.Retain()
	_, err := b.AlterTopic("t", smallSegments)
	must(t, err)

	b, _ = restoreToday(t, b)
	b.Retain()
	topic, err := b.Topic("t")
	must(t, err)
	if start, _ := topic.Partitions()[0].Range(); start != 0 {
		t.Errorf("the records before %d have expired, and were only just written", start)
	}
}

// Its records would be stored by the new date, under a note of the old, and be moved by the step twice.
func TestABackupFailsIfAWrongClockIsSetAmongItsScheduledRecords(t *testing.T) {
	b, clock := openOn(t, simfs.New(), 0)
	scheduleValues(t, b, create(t, b, "jobs")[0].Topic, broker.When{Delay: time.Hour}, 1, 1)
	_, err := b.ExportScheduled(func(int64) error { return nil }, func(record.Batch) error {
		clock.startedOn.Store(today)
		return b.AppendDue()
	})
	if !errcode.Is(err, errcode.Unavailable) {
		t.Fatalf("got %v", err)
	}
	write(t, b)
}

// FuzzRestoreDates replaces the payload of an archive's dates. Whatever is accepted must verify and be readable.
func FuzzRestoreDates(f *testing.F) {
	b, clock := openOn(f, simfs.New(), 0)
	produce(f, b, create(f, b, "t", smallSegments, settings.Value{Name: settings.RetentionMs, Value: time.Hour.Milliseconds()})[0], 5, 100)
	clock.startedOn.Store(today)
	b.Retain()
	good := unpack(f, write(f, b))
	at := slices.IndexFunc(good, func(e entry) bool { return e.name == datadir.DatesName })
	payload, err := envelope.Open("WDAT", good[at].data)
	must(f, err)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		entries := slices.Clone(good)
		entries[at].data = envelope.Seal("WDAT", payload)
		archive, err := repack(entries)
		must(t, err)
		disk := simfs.New()
		if _, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive)); err == nil {
			restored := verified(t, disk)
			restored.Retain()
			describe(t, restored)
		}
	})
}
