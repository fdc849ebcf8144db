package client

import "github.com/weirmq/weir/internal/record"

// appendRecord chooses the partition for a call's ith record, and adds the record
// to a batch there. pinned is the caller's own choice of a partition, or nil.
func (p *producer) appendRecord(tq *topicQueue, k *call, i int, r *record.Record, pinned *int) {
	size := r.Size()
	var b *batch
	switch {
	case pinned != nil:
		b = p.batchFor(tq.partitions[*pinned], k, size)
	case r.Key != nil:
		b = p.batchFor(tq.partitions[record.KeyPartition(r.Key, len(tq.partitions))], k, size)
	default:
		b = tq.partitions[tq.sticky].openBatch(size)
		if b == nil {
			// If openBatch closed a full batch, tq.sticky is the next partition now.
			b = p.batchFor(tq.partitions[tq.sticky], k, size)
		}
	}
	b.add(k, i, r, pinned != nil)
}
