package commitlog

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

func TestDecidingChangesNothing(t *testing.T) {
	r := newRig(t)
	r.fill(1, 3)
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.marks
	for range 2 {
		if d, err := r.decide(batch(9, 0, 3, 2), 0, false); err != nil || d.repeat || d.offset != 3 || d.at.wall != today {
			t.Fatalf("decided %+v, %v", d, err)
		}
	}
	if r.marks != before || r.tail.size > 0 || len(r.producers) > 0 {
		t.Fatalf("the marks are %+v, with %d producers", r.marks, len(r.producers))
	}
}

// The second log has another date, and a capacity that would refuse every batch.
func TestApplyingConsultsNoClockOrLimit(t *testing.T) {
	small := set(settings.SegmentBytes, 4096)
	decider, follower := newRig(t, small), newRig(t, small, set(settings.Capacity, 1), set(settings.WhenFull, settings.Reject))
	follower.clock.wall.Store(2 * today)
	for i := range int64(10) {
		b := batch(9, uint32(10*i), 10*i, 10)
		decider.mu.Lock()
		d, err := decider.decide(b, NoOldest, false)
		decider.mu.Unlock()
		check(t, err)
		for _, r := range []*rig{decider, follower} {
			r.mu.Lock()
			r.apply(b, d)
			r.mu.Unlock()
		}
		decider.clock.pass(time.Second)
	}
	decider.stop()
	follower.stop()

	segments := decider.files(SegmentSuffix)
	if len(segments) != 4 || !slices.Equal(segments, follower.files(SegmentSuffix)) {
		t.Fatalf("the segments are %v and %v", segments, follower.files(SegmentSuffix))
	}
	for _, path := range segments {
		want, err := vfs.ReadFile(decider.disk, path)
		check(t, err)
		if got, err := vfs.ReadFile(follower.disk, path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs: %v", path, err)
		}
	}
	decider.reopen(decider.disk).holds(0, 100)
}
