package commitlog

import (
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// expire decides what has expired, and moves the start past it.
func (r *rig) expire() error {
	err := r.RollIfOld()
	for end, expired := r.Expired(); expired && err == nil; end, expired = r.Expired() {
		err = r.TrimTo(end)
	}
	return err
}

func TestExpiry(t *testing.T) {
	r := newRig(t, set(settings.RetentionMs, time.Hour.Milliseconds()))
	r.clock.wall.Store(0)
	r.fill(2, 1)
	r.clock.wall.Store(today) // the box learns the date
	r.clock.pass(40 * time.Minute)
	check(t, r.expire())
	r.fill(1, 1)
	r.holds(0, 3)

	r.clock.pass(30 * time.Minute)
	check(t, r.expire())
	r.holds(2, 3)
	r = r.reopen(r.disk.PowerCut(0))
	check(t, r.expire())
	r.holds(2, 3)

	r.clock.pass(31 * time.Minute) // a quiet topic empties, and keeps its offsets
	check(t, r.expire())
	r.reopen(r.disk.PowerCut(0)).holds(3, 3)
	ops := r.disk.Ops()
	check(t, r.expire())
	if r.disk.Ops() != ops {
		t.Error("an idle log touched the disk")
	}
}

func TestTrimUnderAReader(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 256<<10))
	r.fill(60, 100)
	span, err := r.Read(0, 1<<20)
	check(t, err)
	defer span.Close()
	check(t, r.TrimTo(5500))
	if data, err := span.AppendTo(nil); err != nil || int64(len(data)) != span.Size() {
		t.Fatalf("the reader got %d bytes, %v", len(data), err)
	}
	if _, err := r.Read(span.To.Offset, 1); !errcode.Is(err, errcode.OutOfRange) {
		t.Fatalf("its next read: %v", err)
	}
}

func TestRing(t *testing.T) {
	r := newRig(t, set(settings.Capacity, 1005))
	r.fill(1000, 10)
	r.holds(8995, 10_000)
	r.reopen(r.disk.PowerCut(3)).holds(8995, 10_000)
	if used := r.disk.Used(); used > 3*1005*101 {
		t.Errorf("%d bytes on disk", used)
	}
}

func TestRingThatRejects(t *testing.T) {
	r := newRig(t, set(settings.Capacity, 10), set(settings.WhenFull, settings.Reject))
	r.fill(5, 2)
	if a := r.wait(r.start(batch(0, 0, 10, 1), NoOldest)); !errors.Is(a.err, ErrFull) {
		t.Fatalf("got %+v", a)
	}
	r.SetFloor(Floor{Committed: 3, Finished: 3})
	if !r.HasRoom(3) || r.HasRoom(4) {
		t.Fatal("three were read, so there is room for three")
	}
	r.fill(1, 3)
	r.holds(3, 13)
}
