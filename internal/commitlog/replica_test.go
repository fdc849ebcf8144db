package commitlog

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func openReplicaRig(t testing.TB, disk *simfs.FS, clock *fakeClock, s settings.Topic) *rig {
	t.Helper()
	r := &rig{t: t, disk: disk, clock: clock}
	var err error
	r.Log, err = openAlone(&Env{
		FS: disk, Logger: slog.New(slog.DiscardHandler), Clock: clock, UnsyncedBytes: 8 << 20, Replicated: true,
		OnSync: func(time.Duration) {}, OnFail: func(err error) { r.failure.Store(&err) },
	}, dir, s)
	check(t, err)
	t.Cleanup(func() { r.stop() })
	return r
}

// reopenAsReplica stops a log, and opens its files as a node's.
func (r *rig) reopenAsReplica() *rig { return openReplicaRig(r.t, r.stop(), r.clock, r.settings) }

// largeBatch is the one record of 900 KiB at an offset. Two producers take turns.
func largeBatch(offset int64) record.Batch {
	b := record.Begin(nil).Append(&record.Record{Value: make([]byte, 900<<10)})
	b.Seal(uint64(1+offset%2), uint32(offset/2), 1)
	b.Stamp(offset, today)
	return b
}

func TestAReplicaThatStartedUnderAFastClockKeepsNewRecords(t *testing.T) {
	const day = 24 * time.Hour
	r := newRig(t, set(settings.RetentionMs, (7*day).Milliseconds()))
	r.clock.wall.Store(today + (30 * day).Milliseconds())
	r = r.reopenAsReplica()
	r.clock.wall.Store(today)
	check(t, r.ApplyExtract(Extract{Batches: largeBatch(0)}))
	check(t, r.Roll())
	r.ApplyCommitted(largeBatch(1), 0)
	check(t, r.Roll())
	for offset := range int64(2) {
		if _, expired := r.Expired(); expired {
			t.Fatalf("offset %d has expired at once", offset)
		}
		check(t, r.TrimTo(offset+1))
	}

	r.clock.pass(8 * day)
	check(t, r.ApplyExtract(Extract{Batches: largeBatch(2)}))
	check(t, r.Roll())
	if _, expired := r.Expired(); !expired {
		t.Fatal("an old record became new by being pulled")
	}
}

func TestARestartedReplicaKnowsEveryBatchThatCouldBeInFlight(t *testing.T) {
	r := newRig(t).reopenAsReplica()
	for offset := range int64(10) { // just over UnsyncedBytes
		r.ApplyCommitted(largeBatch(offset), 0)
	}
	check(t, r.Roll())
	r = r.reopenAsReplica()
	if _, repeat, err := r.producers.check(largeBatch(0), 0); !repeat {
		t.Fatalf("the first batch would be stored again: %v", err)
	}
}

func TestAReplicaThatCannotWriteKeepsOnlySoMuchInMemory(t *testing.T) {
	r := newRig(t).reopenAsReplica()
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write {
			return errClosed
		}
		return nil
	})
	var held int64
	for held < 20 && r.ApplyCommitted(largeBatch(held), 0) {
		held++
	}
	if held != 10 || !r.scheduler.AnyUnwritable() {
		t.Fatalf("it took %d batches", held)
	}
	r.disk.Intercept(nil)
	if !r.ApplyCommitted(largeBatch(held), 0) || r.scheduler.AnyUnwritable() {
		t.Fatal("it did not go on once the disk took its writes")
	}
}

func TestAReplicaKeepsNoIndexOfASegmentThatNobodyHasRead(t *testing.T) {
	r := newRig(t).reopenAsReplica()
	for offset := range int64(3) {
		check(t, r.ApplyExtract(Extract{Batches: largeBatch(offset)}))
		check(t, r.Roll())
	}
	for _, s := range r.segments[:3] {
		if r.env.cache.index(s) != nil {
			t.Errorf("the index of segment %d is in memory", s.base)
		}
	}
	x, err := r.Extract(1, 1<<20, nil)
	if err != nil || record.Batch(x.Batches).Offset() != 1 {
		t.Fatalf("reading a sealed segment gave %d bytes, and the error %v", len(x.Batches), err)
	}
}
