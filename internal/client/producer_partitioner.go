package client

import (
	"encoding/binary"

	"github.com/weirmq/weir/internal/record"
)

// appendRecord chooses the partition for a call's ith record, and adds the record
// to a batch there. pinned is the caller's own choice of a partition, or nil.
func (p *producer) appendRecord(tq *topicQueue, k *call, i int, r *record.Record, pinned *int) {
	size := r.Size()
	var b *batch
	switch {
	case pinned != nil:
		b = p.batchFor(tq.partitions[*pinned], k, size)
	case r.Key != nil:
		b = p.batchFor(tq.partitions[keyPartition(r.Key, len(tq.partitions))], k, size)
	default:
		b = tq.partitions[tq.sticky].openBatch(size)
		if b == nil {
			// If openBatch closed a full batch, tq.sticky is the next partition now.
			b = p.batchFor(tq.partitions[tq.sticky], k, size)
		}
	}
	b.add(k, i, r, pinned != nil)
}

// keyPartition is the choice of Kafka's Java client, so that producers on both
// of the broker's listeners agree on where a key lives.
func keyPartition(key []byte, partitions int) int { return int(murmur2(key)&0x7fffffff) % partitions }

func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
