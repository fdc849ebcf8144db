package kafka

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestFetchGetsAllButAnUnreadableSector(t *testing.T) {
	disk := simfs.New()
	r := newRig(t, broker.Config{FS: disk}, nil)
	topic := r.topic("t")
	c := r.dial()
	for range 3 {
		equal(t, "a produce's error", c.produce("t", kafkaBatch(values(1, 2000))).ErrorCode, 0)
	}
	check(t, topic.Partitions()[0].Flush())
	files := disk.Files("/")
	segment := slices.IndexFunc(files, func(path string) bool { return strings.Contains(path, "-t.topic") && strings.HasSuffix(path, ".log") })
	check(t, disk.SetUnreadable(files[segment], 3000, 1))

	equal(t, "the error at the damage", c.fetch("t", 1, 1<<20).ErrorCode, corruptMessage)
	for _, offset := range []int64{0, 2} {
		if _, got := decode(t, c.fetch("t", offset, 1<<20).RecordBatches); !slices.Equal(got, []int64{offset}) {
			t.Errorf("a fetch at %d got offsets %v", offset, got)
		}
	}
}
