package client

import "slices"

// A receipt collects the positions of one call's records. It is an interface so
// that the producer can fill the caller's own slice without knowing its type.
type receipt interface {
	// setPartition notes where the ith record is queued.
	setPartition(i, partition int)
	// setOffsets gives consecutive offsets to count records, from the ith on.
	setOffsets(i, count int, offset int64)
	// runCallback passes the positions and err to the callback, if there is one.
	runCallback(err error)
	// dropCallback lets the callback be collected while the receipt is in a pool.
	dropCallback()
}

// receiptOf is the receipt for a caller whose positions have type P.
type receiptOf[P Position] struct {
	positions []P
	callback  func([]P, error)
}

func (r *receiptOf[P]) setPartition(i, partition int) {
	r.positions[i] = P{Partition: partition, Offset: -1}
}

func (r *receiptOf[P]) setOffsets(i, count int, offset int64) {
	for n, queued := range r.positions[i : i+count] {
		r.positions[i+n] = P{Partition: position(queued).Partition, Offset: offset + int64(n)}
	}
}

func (r *receiptOf[P]) runCallback(err error) {
	if r.callback != nil {
		r.callback(r.positions, err)
	}
}

func (r *receiptOf[P]) dropCallback() { r.callback = nil }

// unacknowledged returns n positions of records that are not stored, in buf's
// memory if they fit.
func unacknowledged[P Position](buf []P, n int) []P {
	positions := slices.Grow(buf[:0], n)[:n]
	for i := range positions {
		positions[i] = P{Partition: -1, Offset: -1}
	}
	return positions
}
