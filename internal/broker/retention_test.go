package broker

import (
	"testing"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestARingThatEndsKeepsNoSegmentThatItHadPassed(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1, setting(settings.SegmentBytes, 4<<10), setting(settings.Capacity, 10))[0]
	for rounds := 0; ; rounds++ {
		succeeds(t, b.send(p, 10))
		start, _ := p.Range()
		if oldest, ok := p.Oldest(); ok && oldest.End <= start {
			break
		} else if rounds == 100 {
			t.Fatal("the ring has never been past a segment")
		}
	}
	_, err := b.AlterTopic("t", setting(settings.Capacity, 0))
	succeeds(t, err)
	start, _ := p.Range()
	if oldest, ok := p.Oldest(); ok && oldest.End <= start {
		t.Errorf("the log starts at %d, and keeps a segment that ends at %d", start, oldest.End)
	}
}
