package commitlog

import (
	"errors"
	"sync"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestSyncIsSharedAndComesBeforeTheAcknowledgement(t *testing.T) {
	r := newRig(t)
	stalled, release := r.disk.StallSyncs()
	release = sync.OnceFunc(release)
	defer release()
	acks := []chan ack{r.start(batch(0, 0, 0, 1), NoOldest)}
	select {
	case <-stalled:
	case a := <-acks[0]:
		t.Fatalf("acknowledged with no sync: %+v", a)
	}
	for i := range int64(20) {
		acks = append(acks, r.start(batch(0, 0, 1+i, 1), NoOldest))
	}
	if _, end := r.Range(); end != 0 || len(acks[0]) > 0 {
		t.Fatal("visible or acknowledged during its sync")
	}
	release()
	for i, acked := range acks {
		if a := r.wait(acked); a != (ack{int64(i), nil}) {
			t.Fatalf("batch %d: %+v", i, a)
		}
	}
	if n := r.syncs.Load(); n != 2 {
		t.Errorf("%d syncs, want one for the first batch and one for the rest", n)
	}
	r.reopen(r.disk.PowerCut(0)).holds(0, 21)
}

// A batch written while an fsync runs may not be covered by it.
func TestSyncCoversOnlyWhatCameBeforeIt(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	r.fill(1, 1)
	var once sync.Once
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			once.Do(func() { r.start(batch(0, 0, 1, 1), NoOldest) })
		}
		return nil
	})
	check(t, r.sync(false))
	if _, end := r.Range(); end != 1 {
		t.Fatalf("one record was written before the fsync began and one during it, and %d count as synced", end)
	}
}

func TestSyncMakesACutDurableThoughNothingWasWritten(t *testing.T) {
	r := newRig(t)
	r.fill(100, 1) // all are synced, and zeros follow them
	check(t, r.Roll())
	if size, err := r.disk.PowerCut(0).Size(first); err != nil || size != position(100, 1) {
		t.Fatalf("after a power cut the sealed segment has %d bytes, %v: its zeros have come back", size, err)
	}
}

func TestSyncModes(t *testing.T) {
	const never = 60_000
	fast := newRig(t, set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, never))
	fast.fill(3, 1)
	fast.holds(0, 0) // acknowledged, and not yet to be read
	fast.reopen(fast.disk.Kill()).holds(0, 3)
	fast.reopen(fast.disk.PowerCut(0)).holds(0, 0)
	synced := make(chan ack, 1)
	fast.WhenSynced(func(end int64, err error) { synced <- ack{end, err} })
	check(t, fast.wait(synced).err)
	fast.holds(0, 3)

	interval := newRig(t, set(settings.Durability, settings.Interval), set(settings.SyncIntervalMs, never))
	acked := interval.start(batch(0, 0, 0, 1), NoOldest)
	interval.write()
	if len(acked) > 0 {
		t.Fatal("interval mode acknowledged a write")
	}
	interval.Hurry()
	check(t, interval.wait(acked).err)
	interval.reopen(interval.disk.PowerCut(0)).holds(0, 1)
}

func TestSyncBoundsWhatFastModeCanLose(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	r.fill(400, 100) // 4 MB, against a bound of 1 MiB
	if _, end := r.reopen(r.disk.PowerCut(0)).Range(); 40_000-end > 10_500 {
		t.Fatalf("%d records lost", 40_000-end)
	}
}

func TestSyncThatFailsIsNeverTriedAgain(t *testing.T) {
	r := newRig(t)
	r.fill(1, 1)
	check(t, r.Checkpoint())
	var once sync.Once
	r.disk.Intercept(func(op simfs.Op) (err error) {
		if op.Kind == simfs.Sync {
			once.Do(func() { err = syscall.EIO })
		}
		return err
	})
	if a := r.wait(r.start(batch(0, 0, 1, 1), NoOldest)); errcode.From(a.err) == nil || errcode.From(a.err).Class != errcode.Unknown {
		t.Fatalf("got %+v, want outcome unknown", a)
	}
	if a := r.wait(r.start(batch(0, 0, 2, 1), NoOldest)); a.err == nil {
		t.Fatal("a later batch was acknowledged")
	}
	r.awaitTurn()
	if failure := r.failure.Load(); failure == nil || !errors.Is(*failure, syscall.EIO) {
		t.Fatalf("the broker was told %v", failure)
	}
}

func TestOnlyFastModeIsAcknowledgedOnAWrite(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Interval), set(settings.SyncIntervalMs, 60_000))
	acked := r.start(batch(0, 0, 0, 1), NoOldest)
	r.write()
	r.acknowledge()
	if len(acked) > 0 {
		t.Fatal("a batch in interval mode was acknowledged when it was written, and not yet synced")
	}
	check(t, r.sync(false))
	r.acknowledge()
	if len(acked) != 1 {
		t.Fatal("the batch is synced, and was not acknowledged")
	}
}

func TestFsyncHoldsTheSegmentsLockAndNotTheLogs(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Interval), set(settings.SyncIntervalMs, 60_000))
	r.start(batch(0, 0, 0, 1), NoOldest)
	r.write()
	var heldMu, heldSyncMu bool
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			heldMu, heldSyncMu = isLocked(&r.mu), isLocked(&r.active.syncMu)
		}
		return nil
	})
	check(t, r.sync(false))
	r.disk.Intercept(nil)
	if heldMu {
		t.Error("the log's mu was held during the fsync, so no batch could join the next group")
	}
	if !heldSyncMu {
		t.Error("there was no fsync under the segment's syncMu, so two could run at once")
	}
}

func isLocked(mu *sync.Mutex) bool {
	if !mu.TryLock() {
		return true
	}
	mu.Unlock()
	return false
}

func TestWaitersAreToldWithoutTheLock(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Interval), set(settings.SyncIntervalMs, 60_000))
	var unlocked bool
	r.Append(batch(0, 0, 0, 1), NoOldest, func(int64, error) { unlocked = !isLocked(&r.mu) })
	r.write()
	check(t, r.sync(false))
	if !unlocked {
		t.Fatal("the producer was told while the log's mu was held, or was not told")
	}
}

func TestSyncWithNothingNewIsSkipped(t *testing.T) {
	r := newRig(t)
	r.fill(1, 1)
	check(t, r.sync(false))
	if n := r.syncs.Load(); n != 1 {
		t.Fatalf("%d fsyncs for one batch, want 1", n)
	}
}

func TestFailedLogNeverSyncsAgain(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Interval), set(settings.SyncIntervalMs, 60_000))
	acked := r.start(batch(0, 0, 0, 1), NoOldest)
	r.write()
	failEvery(r.disk, simfs.Sync)
	err := r.sync(false)
	r.disk.Intercept(nil)
	if err == nil || len(acked) == 0 || (<-acked).err == nil {
		t.Fatalf("an fsync failed: sync returned %v, and both it and the producer must get an error", err)
	}
	if err := r.sync(false); !errors.Is(err, vfs.ErrUnsure) {
		t.Errorf("the next sync returned %v, want vfs.ErrUnsure", err)
	}
	if _, end := r.Range(); end != 0 {
		t.Error("consumers can see a record whose fsync failed")
	}
}

func TestFailedWriteIsUndone(t *testing.T) {
	r := newRig(t)
	check(t, r.wait(r.start(batch(9, 0, 0, 2), 0)).err)
	r.disk.SetCapacity(r.disk.Used() + 300)
	if a := r.wait(r.start(batch(9, 2, 2, 5), 2)); !errcode.Is(a.err, errcode.DiskFull) {
		t.Fatalf("got %+v", a)
	}
	r.reopen(r.disk.PowerCut(1)).holds(0, 2)
	r.disk.SetCapacity(1 << 30)
	if a := r.wait(r.start(batch(9, 2, 2, 5), 2)); a != (ack{2, nil}) { // stored now, not taken for a repeat
		t.Fatalf("got %+v", a)
	}
	r.holds(0, 7)
}
