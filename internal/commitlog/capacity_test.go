package commitlog

import (
	"errors"
	"testing"

	"github.com/weirmq/weir/internal/settings"
)

// refusesAsFull fails unless HasRoom and Append agree that count records must wait.
func (r *rig) refusesAsFull(t *testing.T, count int) {
	t.Helper()
	if r.HasRoom(int64(count)) {
		t.Fatalf("there is room for %d records", count)
	}
	a := r.wait(r.start(batch(0, 0, 0, count), NoOldest))
	if !errors.Is(a.err, ErrFull) {
		t.Fatalf("a batch of %d records got %+v", count, a)
	}
}

func TestABatchAboveTheCapacityIsAdmittedWhenNothingIsUnread(t *testing.T) {
	r := newRig(t, set(settings.Capacity, 10), set(settings.WhenFull, settings.Reject))
	if !r.HasRoom(30) {
		t.Fatal("an empty log has no room")
	}
	r.fill(1, 30)
	r.holds(0, 30)
	r.refusesAsFull(t, 1)

	r.SetFloor(Floor{Committed: 29, Finished: 29})
	r.refusesAsFull(t, 30)

	r.SetFloor(Floor{Committed: 30, Finished: 30})
	r.fill(1, 30)
	r.holds(30, 60)
}

func TestABatchAboveTheCapacityLeavesTheKeptRoom(t *testing.T) {
	r := newRig(t, set(settings.Capacity, 10), set(settings.WhenFull, settings.Reject))
	r.fill(1, 10)
	r.KeepRoom(0)
	r.SetFloor(Floor{Committed: 10, Finished: 10})
	r.refusesAsFull(t, 6)
	r.refusesAsFull(t, 30)

	r.ReleaseRoom()
	r.fill(1, 30)
	r.holds(10, 40)
}
