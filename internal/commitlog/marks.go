package commitlog

import (
	"fmt"

	"github.com/weirmq/weir/internal/record"
)

// Mark is a boundary between two batches.
type Mark struct {
	Offset int64 // of the batch after it
	Pos    int64 // in the segment's file
	Time   int64 // append time of the batch before it
}

// after is the mark at the end of a batch that begins at m.
func (m Mark) after(b record.Batch) Mark { return Mark{b.End(), m.Pos + b.Size(), b.Time()} }

// marks say how far a log's batches have come. The package comment draws them.
// Whoever moves one holds the log's mu, and calls checkOrder before releasing it.
type marks struct {
	// start is the oldest retained offset. It never falls.
	start int64
	// synced ends what an fsync has covered. Consumers read up to it. It never falls.
	synced Mark
	// written ends what the kernel has been given. It is in the active segment, as synced is.
	written Mark
	// next ends what has been given an offset. It falls back to written when a
	// write fails. Its Pos is unused, since a roll may come before the write.
	next Mark
	// acked ends what producers have been told is stored. Only in fast mode does it pass synced.
	acked int64
	// unsynced counts the bytes from synced to next, both the written and the queued.
	unsynced int64
}

// checkOrder panics if the marks are out of order. Only a bug can cause that, and a
// log that went on might acknowledge or serve records that the disk does not hold.
func (m *marks) checkOrder() {
	var broken string
	switch {
	case m.start > m.synced.Offset:
		broken = "start <= synced"
	case m.synced.Offset > m.written.Offset || m.synced.Pos > m.written.Pos:
		broken = "synced <= written"
	case m.written.Offset > m.next.Offset:
		broken = "written <= next"
	case m.acked > m.written.Offset:
		broken = "acked <= written"
	case m.unsynced < m.written.Pos-m.synced.Pos:
		broken = "unsynced covers synced to written"
	default:
		return
	}
	panic(fmt.Sprintf("commitlog: the invariant %q is broken: %+v", broken, *m))
}
