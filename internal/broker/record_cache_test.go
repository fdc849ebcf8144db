package broker

import (
	"testing"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestTheRecordCacheIsBounded(t *testing.T) {
	b := newBench(t, simfs.New())
	cache, read := &b.queues.cache, 0
	partitions := b.topic("t", 4)
	for _, p := range partitions {
		for range 4 {
			succeeds(t, b.send(p, 5000))
		}
		for offset, end := p.Range(); offset < end; {
			records, _, err := cache.read(p, offset)
			succeeds(t, err)
			offset += int64(len(records))
			read += len(records) * len(records[0].Value)
		}
	}
	if read < limits.RecordCacheBytes || cache.bytes > limits.RecordCacheBytes || cache.bytes < limits.RecordCacheBytes/2 {
		t.Fatalf("after %d bytes were read, the cache holds %d", read, cache.bytes)
	}
	succeeds(t, b.DeleteTopic("t"))
	if cache.bytes != 0 || len(cache.runs) != 0 {
		t.Fatalf("the cache keeps %d bytes of a topic that is gone", cache.bytes)
	}
}
