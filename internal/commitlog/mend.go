package commitlog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sort"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// A node mends a damaged segment by writing it again: its own intact batches, and a peer's for
// the rest. The new file replaces the old in one rename, and never has a gap that the old lacked.

// Fetch returns a peer's copy of the log from an offset on.
type Fetch func(offset int64) (Extract, error)

// readOnceMended follows a read that failed with err. Mending takes a moment, and if the reader
// waits for it, no client learns of the damage.
func (l *Log) readOnceMended(offset, maxBytes int64, err error) (span *Span, _ error) {
	for {
		d, damaged := errors.AsType[Damage](err)
		if !damaged {
			return span, err
		}
		l.mu.Lock()
		waited := l.env.Clock.Mono() - l.damagedAt
		l.mu.Unlock()
		if waited >= l.env.MendWait {
			d.OnNode = true
			return nil, d
		}
		time.Sleep(20 * time.Millisecond)
		span, err = l.read(offset, maxBytes)
	}
}

// Scrub reads and checks every retained batch, and counts the intact records. Damage lists what it has found.
func (l *Log) Scrub(proceed func() error) (records int64, err error) {
	l.inspect() // a file that has been removed can still be read while it is open
	if err := l.checkInPlace(l.activeSegment()); err != nil {
		return 0, err
	}
	for offset, end := l.Range(); offset < end; {
		if err := proceed(); err != nil {
			return records, err
		}
		span, err := l.read(offset, runBytes)
		d, damaged := errors.AsType[Damage](err)
		switch {
		case damaged:
			offset = d.To
		case errcode.Is(err, errcode.OutOfRange): // retention has overtaken the scrub
			offset, _ = l.Range()
		case err != nil:
			return records, err
		default:
			records, offset = records+span.To.Offset-offset, span.To.Offset
			span.Close()
		}
	}
	return records, nil
}

// Mend mends the damage that has been found, and returns how many segments it has replaced.
// Damage that it cannot mend stays listed.
func (l *Log) Mend(fetch Fetch) (replaced int, err error) {
	l.compressMu.Lock()
	defer l.compressMu.Unlock()
	for _, d := range l.Damage() {
		l.mu.Lock()
		listed, start := slices.Contains(l.damage, d), l.start
		inSegment := slices.ContainsFunc(l.segments, func(s *segment) bool { return s.path == d.File })
		l.mu.Unlock()
		var failure error
		switch {
		case !listed:
		case d.Unsized || !inSegment && (d.From >= d.To || d.To <= start):
			failure = l.dismiss(d)
		default:
			failure = l.rewriteAround(d, fetch)
			if failure == nil {
				replaced++
			}
		}
		err = errors.Join(err, l.failIfUnsure(failure))
	}
	return replaced, err
}

// dismiss forgets damage that lies in no retained batch. A loss of unknown size needs no note on a
// node, whose manifest says where the log must end.
func (l *Log) dismiss(d Damage) error {
	err := l.Checkpoint()
	if err == nil && d.Unsized {
		err = errors.Join(l.env.FS.RemoveAll(filepath.Join(l.dir, DamageNoteName)), l.env.FS.SyncDir(l.dir))
	}
	if err == nil {
		l.forgetDamage(func(other Damage) bool { return other == d })
	}
	return err
}

func (l *Log) forgetDamage(match func(Damage) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.damage = slices.DeleteFunc(l.damage, match)
}

// rewriteAround replaces the segment in which damage begins.
func (l *Log) rewriteAround(d Damage, fetch Fetch) error {
	start, _ := l.Range()
	if from := max(d.From, start); from < d.To { // ask first, since copying the intact batches takes a while
		if _, err := fetch(from); err != nil {
			return err
		}
	}
	old, from, to, err := l.sealAround(d)
	if err != nil {
		return err
	}
	// The checkpoint must name a later segment, and have the start from which the new file begins.
	if err := l.Flush(); err != nil {
		return err
	}
	if from < to {
		err = l.rewrite(old, from, to, fetch)
	} else {
		err = l.Prune()
	}
	if err == nil {
		l.env.Logger.Info("mended damage from a peer", "file", d.File, "from", from, "to", to)
		l.recallProducers()
		l.recountProducers()
		l.forgetDamage(func(other Damage) bool {
			return other == d || old != nil && other.File == old.path || from <= other.From && other.From < other.To && other.To <= to
		})
	}
	return err
}

// sealAround returns the sealed segment that has the damage, and the retained offsets that belong
// in it. If the log's oldest segment is gone, the segment is nil.
func (l *Log) sealAround(d Damage) (s *segment, from, to int64, err error) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	for {
		l.mu.Lock()
		i := slices.IndexFunc(l.segments, func(s *segment) bool { return s.path == d.File && (d.From >= d.To || s.base <= d.From) })
		if i < 0 {
			i = sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > max(d.From, l.start) }) - 1
		}
		sealed, empty, refusal := i+1 < len(l.segments), l.next.Pos == SegmentHeaderSize, l.refusal
		if sealed {
			from, to = l.start, l.segments[i+1].base
			if i >= 0 {
				s, from = l.segments[i], max(from, l.segments[i].base)
			}
		}
		l.mu.Unlock()
		switch {
		case sealed || refusal != nil:
			return s, from, to, refusal
		case empty: // so only the header can be bad
			if _, err := l.active.file.WriteAt(SegmentHeader(l.active.end), 0); err != nil {
				return nil, 0, 0, err
			}
			return nil, 0, 0, l.sync(true)
		}
		if err := l.roll(0); err != nil {
			return nil, 0, 0, err
		}
	}
}

// rewrite makes a segment with the offsets from..to-1, in place of old.
func (l *Log) rewrite(old *segment, from, to int64, fetch Fetch) error {
	temp := SegmentPath(l.dir, from) + ".mended" + vfs.TempSuffix
	f, err := l.env.FS.Create(temp)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), pieceBytes)
	mended, err := l.copyIntact(w, old, from, to, fetch)
	if err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = l.env.syncFile(f)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = l.install(temp, old, mended, to)
	}
	if err != nil && !errors.Is(err, vfs.ErrUnsure) {
		err = errors.Join(err, l.env.FS.RemoveAll(temp))
	}
	return err
}

// copyIntact writes a segment's file, taking each batch from this log if it can.
func (l *Log) copyIntact(w io.Writer, old *segment, from, to int64, fetch Fetch) (*segment, error) {
	var mended *segment
	var buf []byte
	for next := from; next < to; {
		x, err := l.Extract(next, runBytes, buf)
		buf = x.Batches
		if errors.As(err, new(Damage)) {
			x, err = fetch(next)
		}
		if err != nil {
			return nil, err
		}
		for rest := x.Batches; len(rest) > 0 && next < to; {
			var b record.Batch
			if b, rest, err = record.Split(rest); err != nil {
				return nil, err
			}
			holdsStart := mended == nil && b.Offset() < next && next < b.End()
			if b.Offset() != next && !holdsStart || b.End() > to {
				return nil, fmt.Errorf("offsets %d to %d came where offset %d was due", b.Offset(), b.End()-1, next)
			}
			if mended == nil {
				mended = &segment{base: b.Offset(), path: SegmentPath(l.dir, b.Offset()), size: SegmentHeaderSize}
				if _, err := w.Write(SegmentHeader(l.markBefore(old, b))); err != nil {
					return nil, err
				}
			}
			if _, err := w.Write(b); err != nil {
				return nil, err
			}
			next, mended.size = b.End(), mended.size+b.Size()
		}
		if len(x.Batches) == 0 {
			return nil, fmt.Errorf("offset %d has been dropped meanwhile", next)
		}
	}
	return mended, nil
}

// markBefore is the mark for the header of a segment that begins with b. If the old header is
// bad, the time is b's own, which makes the batch before it look a little newer.
func (l *Log) markBefore(old *segment, b record.Batch) Mark {
	at := Mark{Offset: b.Offset(), Time: b.Time()}
	if old != nil {
		at.Time = min(at.Time, l.timeBefore(old))
	}
	return at
}

// install gives a mended segment its name, and removes the files of the old one. If a crash leaves
// both, the old one is compressed or lies before the start, and the next opening removes it.
func (l *Log) install(temp string, old, mended *segment, end int64) error {
	l.checkpoint.mu.Lock() // keeps retention from removing segments
	defer l.checkpoint.mu.Unlock()
	if start, _ := l.Range(); end <= start || l.checkpoint.closed {
		return l.env.FS.RemoveAll(temp)
	}
	if err := l.env.FS.RemoveAll(IndexPath(mended.path)); err != nil {
		return err
	}
	if err := l.env.inSlot(func() error { return vfs.Publish(l.env.FS, temp, mended.path) }); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments = append(slices.DeleteFunc(l.segments, func(s *segment) bool { return s == old }), mended)
	slices.SortFunc(l.segments, func(a, b *segment) int { return cmp.Compare(a.base, b.base) })
	l.mu.Unlock()
	switch {
	case old == nil:
		return nil
	case old.path == mended.path:
		return l.env.cache.forget(old)
	}
	return l.removeSegment(old)
}

// Forfeit moves the log's end up to offset, when no node has the records before it any longer.
// The lost offsets are damage, and are never used again.
func (l *Log) Forfeit(offset int64) error { return l.skipTo(offset, JournalHole) }
