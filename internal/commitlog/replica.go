package commitlog

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// How a node's log takes committed batches: from the journal, or from a peer's copy of the log.
// The log's end says how far it has come, so it is harmless to be given a batch twice.

// ApplyCommitted adds a stamped batch that the cluster has committed, shows it to consumers, and
// moves the start up to start. It copies b. It ignores a batch before the log's end. It reports
// false for a batch beyond the end, which must wait until the batches before it have been pulled.
//
// The batch is kept in memory if the segment cannot take it, up to UnsyncedBytes. After that the
// result is false too. Call Acknowledge afterwards.
func (l *Log) ApplyCommitted(b record.Batch, start int64) bool { return l.applyAged(b, start, 0) }

// applyAged is ApplyCommitted for a batch that has been in the cluster for a while. A batch from
// the journal counts as new whatever its stamp, so that no wrong clock here makes it expire early.
func (l *Log) applyAged(b record.Batch, start int64, age time.Duration) bool {
	hasRoom := l.hasMemoryToSpare()
	l.writeMu.Lock() // a roll must not find more journalled batches than it has written
	l.rollToFit(b)
	l.mu.Lock()
	var writeTo int64
	if b.Offset() == l.next.Offset && l.refusal == nil && hasRoom {
		writeTo = l.addCommitted(b, moment{wall: b.Time(), mono: l.env.Clock.Mono() - age, ours: true})
	}
	holds := b.End() <= l.next.Offset
	if holds {
		l.start = max(l.start, min(start, l.next.Offset))
	}
	writable, crowded := l.unwritable == nil, l.countProducers()
	l.mu.Unlock()
	l.writeMu.Unlock()

	if writeTo > 0 && writable {
		l.writeTo(writeTo)
	}
	if crowded {
		l.scheduler.boundProducers()
	}
	return holds
}

// hasMemoryToSpare reports false while the segment refuses the batches, and too many are waiting for it.
func (l *Log) hasMemoryToSpare() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next.Pos-l.written.Pos < int64(l.env.UnsyncedBytes) {
		return true
	}
	l.retryWrite()
	return l.unwritable == nil
}

// rollToFit seals the active segment if b comes next and does not fit. If that fails, the segment
// grows beyond its size. The caller holds writeMu.
func (l *Log) rollToFit(b record.Batch) {
	l.mu.Lock()
	full := l.next.Pos > SegmentHeaderSize && segmentIsFull(l.settings, l.next.Pos+b.Size(), l.next.Offset-l.active.base)
	due := full && b.Offset() == l.next.Offset && l.refusal == nil && l.unwritable == nil
	l.mu.Unlock()
	if !due {
		return
	}
	if err := l.roll(0); err != nil {
		l.undo(err)
	}
}

// addCommitted adds the batch that comes next. The caller holds writeMu and mu.
func (l *Log) addCommitted(b record.Batch, at moment) (writeTo int64) {
	added, writeTo := l.addToTail(b, at, smallestChunk)
	if b.End() <= l.proposed.end.Offset { // this leader's own, whose producer it has noted already
		l.proposed.bytes -= b.Size()
		l.extend(added, at)
	} else {
		l.advance(added, at, false)
	}
	l.markSynced(l.next)
	if len(l.waiters) > 0 && !l.owesAcks {
		l.owesAcks = true
		l.scheduler.oweAcks(l)
	}
	return writeTo
}

func (s *Scheduler) oweAcks(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owing = append(s.owing, l)
}

// Acknowledge answers the appends whose batches have been applied since the last call.
func (s *Scheduler) Acknowledge() {
	s.mu.Lock()
	owing := s.owing
	s.owing = nil
	s.mu.Unlock()
	for _, l := range owing {
		l.mu.Lock()
		l.owesAcks = false
		l.mu.Unlock()
		l.acknowledge()
	}
}

// Log finds an open log, or returns nil.
func (s *Scheduler) Log(id LogID) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs[id]
}

// An Extract is a piece of a log, for a peer that lacks it.
type Extract struct {
	Start   int64  // the log's start
	Time    int64  // if there are no batches: the append time of the log's last batch
	Batches []byte // whole and checked; the first may begin before the offset that was asked for
}

// Extract returns about maxBytes from offset on, or from the start if that is later. It never
// steps over damage. It uses buf's memory.
func (l *Log) Extract(offset, maxBytes int64, buf []byte) (Extract, error) {
	for {
		l.mu.Lock()
		x, end := Extract{Start: l.start, Time: l.synced.Time}, l.synced.Offset
		l.mu.Unlock()
		from := max(offset, x.Start)
		if from >= end {
			return x, nil
		}
		span, err := l.read(from, maxBytes)
		if errcode.Is(err, errcode.OutOfRange) { // the start has just moved
			continue
		}
		if err != nil {
			return x, err
		}
		x.Batches, err = span.AppendTo(buf[:0])
		span.Close()
		return x, err
	}
}

// ApplyExtract adds what a peer's log has beyond this log's end. If the peer's start has passed
// that end, the records between have been dropped everywhere, and the log goes on from the start.
func (l *Log) ApplyExtract(x Extract) error {
	first := Mark{Offset: x.Start, Time: x.Time}
	if len(x.Batches) >= record.HeaderSize {
		b := record.Batch(x.Batches)
		first = Mark{Offset: min(b.Offset(), x.Start), Time: b.Time()}
	}
	if err := l.restartAt(first); err != nil {
		return err
	}
	for rest := x.Batches; len(rest) > 0; {
		b, after, err := record.Split(rest)
		if err != nil {
			return err
		}
		if !l.applyAged(b, min(x.Start, b.End()), l.ageOfStamp(b.Time())) {
			return cmp.Or(l.writeAgain(), errors.New("a peer sent batches that do not follow the end of the partition"))
		}
		rest = after
	}
	return l.writeAgain()
}

// ageOfStamp is the age of a batch by this node's clock, or 0 if the stamp came from one that was unset.
func (l *Log) ageOfStamp(stamp int64) time.Duration {
	if stamp < EarliestDate {
		return 0
	}
	return max(0, time.UnixMilli(l.env.Clock.Wall()).Sub(time.UnixMilli(stamp)))
}

// writeAgain is retryWrite, and returns why the segment still refuses its batches.
func (l *Log) writeAgain() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retryWrite()
	return l.unwritable
}

// restartAt drops every record and goes on from a mark, if that is beyond the log's end.
func (l *Log) restartAt(at Mark) error {
	if _, end := l.Range(); at.Offset <= end {
		return nil
	}
	l.writeMu.Lock()
	l.mu.Lock()
	err, overtaken := l.refusal, at.Offset <= l.next.Offset
	l.mu.Unlock()
	if err == nil && !overtaken {
		err = l.failIfUnsure(l.rollTo(at))
	}
	l.writeMu.Unlock()
	if err != nil {
		return err
	}
	return l.TrimTo(at.Offset)
}

// FlushAll stores every batch and every start that has been applied, so that the journal's
// entries are no longer needed for them.
func (s *Scheduler) FlushAll() error {
	logs := s.sortedLogs()
	return s.inParallel(len(logs), flushesAtOnce, func(i int) error {
		if err := s.env.withReserve(logs[i].Flush); !errors.Is(err, errClosed) || s.failed.Load() {
			return err
		}
		return nil // its topic has been deleted meanwhile
	})
}

// flushesAtOnce is low because the journal's own fsyncs, for which producers wait, queue behind the flushes.
const flushesAtOnce = 2

// RollIfSpent seals an active segment of at least minBytes, most of whose records are before the
// start. A leader seals a segment in order to drop it. This is how its followers free that room too.
func (l *Log) RollIfSpent(minBytes int64) error {
	l.mu.Lock()
	dropped, kept := l.start-l.active.base, l.next.Offset-l.start
	spent := dropped > kept && l.next.Pos >= minBytes
	l.mu.Unlock()
	if !spent {
		return nil
	}
	return l.Roll()
}

// AnyUnwritable reports whether some log holds batches that its segment has refused.
func (s *Scheduler) AnyUnwritable() bool {
	return slices.ContainsFunc(s.openLogs(), func(l *Log) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.unwritable != nil
	})
}
