package record

import "encoding/binary"

// KeyPartition is the partition for a key. It is the choice of Kafka's Java
// client, so that producers on all of the broker's listeners agree on where a key lives.
func KeyPartition(key []byte, partitions int) int { return int(murmur2(key)&0x7fffffff) % partitions }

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
