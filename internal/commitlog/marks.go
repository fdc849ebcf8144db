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

// later is the further of two marks.
func later(a, b Mark) Mark {
	if b.Offset > a.Offset {
		return b
	}
	return a
}

// marks say how far a log's batches have come. The package comment draws them. Code that moves a
// mark holds the log's mu, and calls checkOrder before releasing it.
//
// Every Pos is in the active segment. A Pos beyond written is where the batch will be if the
// segment does not roll first. A journalled batch is always written before a roll.
type marks struct {
	// start is the oldest retained offset. It never falls.
	start int64
	// stored is the end of what an fsync of the segment has covered. A checkpoint records it.
	stored Mark
	// synced is the end of what is on the disk, in the segment or in the journal. Consumers read
	// up to it. It never falls.
	synced Mark
	// journalled is the end of what can no longer be undone. It equals synced, except while a
	// round is taking more to the journal.
	journalled Mark
	// written is the end of what the kernel has been given for the segment.
	written Mark
	// next is the end of what has been given an offset. It falls back when a write fails.
	next Mark
	// acked is the end of what has been acknowledged to producers. It passes synced only in fast mode.
	acked int64
}

// marksAt are the marks of a log whose segment is synced up to its end.
func marksAt(start int64, end Mark) marks {
	return marks{start: start, stored: end, synced: end, journalled: end, written: end, next: end}
}

// unsynced counts the bytes that a power cut could lose.
func (m *marks) unsynced() int64 { return m.next.Pos - m.synced.Pos }

// placed is the end of the batches that are certain to be in the active segment.
func (m *marks) placed() Mark { return later(m.written, m.journalled) }

// checkOrder panics if the marks are out of order. Only a bug can cause that, and a
// log that went on might acknowledge or serve records that the disk does not hold.
func (m *marks) checkOrder() {
	var broken string
	switch {
	case m.start > m.synced.Offset:
		broken = "start <= synced"
	case m.stored.isPast(m.synced):
		broken = "stored <= synced"
	case m.stored.isPast(m.written):
		broken = "stored <= written"
	case m.synced.isPast(m.journalled):
		broken = "synced <= journalled"
	case m.journalled.isPast(m.next):
		broken = "journalled <= next"
	case m.written.isPast(m.next):
		broken = "written <= next"
	case m.acked > max(m.written.Offset, m.synced.Offset):
		broken = "acked is written or synced"
	default:
		return
	}
	panic(fmt.Sprintf("commitlog: the invariant %q is broken: %+v", broken, *m))
}

func (m Mark) isPast(other Mark) bool { return m.Offset > other.Offset || m.Pos > other.Pos }
