package commitlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
)

// maxDamage bounds how many pieces of damage a partition remembers. Further damage is still
// refused and logged, each time that it is met.
const maxDamage = 100

// Damage is synced data that is no longer what was written.
type Damage struct {
	File     string
	From, To int64 // the offsets lost, To not included; perhaps none
	What     string
	Unsized  bool // records may be lost, and nothing tells which or how many
	OnNode   bool // of a cluster, where a peer has another copy
}

// The advice for a Damage depends on these phrases in its What, because a damage note stores only
// the file and What.
const (
	goneWhat         = "is gone"
	mayBeMissingWhat = ", so records may be missing from "
)

func (d Damage) Error() string { return "damaged: " + d.File + ": " + d.What + d.advice() }

// advice says what is lost, and what to do. It advises a backup before a stop, since a running
// broker can still read a removed file that it has open.
func (d Damage) advice() string {
	const repair = "stop the broker and run `weir repair`"
	lost := fmt.Sprintf(", so offsets %d to %d cannot be read; ", d.From, d.To-1)
	seek := fmt.Sprintf("move a group that has stopped there with `weir group seek GROUP --topic TOPIC -p PARTITION --to %d`, or ", d.To)
	switch {
	case d.OnNode && d.From < d.To:
		return lost + "the node gets them from a peer that has an intact copy, so try again, and see `weir cluster verify` if this lasts"
	case d.OnNode:
		return "; the node mends that by itself, at its next start if it has to stop"
	case d.Unsized:
		return ", so an unknown number of records may be lost, and their offsets given out again; " +
			"take a backup before you stop the broker, and then restore a backup or run `weir repair`"
	case strings.Contains(d.What, mayBeMissingWhat):
		return "; stop the broker, and if the journal's files were moved, put them back; otherwise restore a backup or run `weir repair`"
	case d.What == mendedWhat:
		return " (no record is known to be lost); find out what removes files there, and restart the broker"
	case d.From >= d.To:
		return " (no record is known to be lost); " + repair
	case d.inInternalLog():
		return lost + "this log is the broker's own, and it goes on without them; " + repair
	case strings.HasSuffix(d.What, goneWhat):
		return lost + "if it was moved, put it back and restart the broker; otherwise take a backup, and then " + seek + repair
	}
	return lost + seek + repair
}

// inInternalLog reports whether File is the directory of a log such as __queues, or is in one. No
// group reads an internal log.
func (d Damage) inInternalLog() bool {
	dir, name := filepath.Split(d.File)
	return strings.HasPrefix(name, "__") || strings.HasPrefix(filepath.Base(dir), "__")
}

// canExpire reports whether the damage stops mattering once the log's start has passed it. Damage
// in an internal log never does: its entries are still lost after a snapshot has replaced the
// segment.
func (d Damage) canExpire() bool { return !d.Unsized && !d.inInternalLog() }

// Unwrap gives the error that a client gets.
func (d Damage) Unwrap() error { return errcode.New(errcode.Damaged, "%s", d.Error()) }

// Damage lists what has been found so far. Sealed segments are checked only as they are read.
func (l *Log) Damage() []Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.misplaced != nil {
		return append(slices.Clone(l.damage), l.misplacedSegment(l.active.segment))
	}
	return slices.Clone(l.damage)
}

// MetDamage reports whether any log has found damage. While it is false, the caller need not ask each log.
func (s *Scheduler) MetDamage() bool { return s.env.damaged.Load() }

// report logs damage and remembers it, unless it is known already.
func (l *Log) report(d Damage) {
	l.env.damaged.Store(true)
	d.OnNode = l.env.Replicated
	l.mu.Lock()
	known := remember(&l.damage, d)
	if !known && len(l.damage) < maxDamage { // beyond that it is never known, and a reader would wait for ever
		l.damagedAt = l.env.Clock.Mono()
	}
	l.mu.Unlock()
	if !known {
		l.env.Logger.Error(d.Error())
	}
}

// remember adds damage to a list that has room, and reports whether it was there already.
func remember(list *[]Damage, d Damage) (known bool) {
	known = slices.Contains(*list, d)
	if !known && len(*list) < maxDamage {
		*list = append(*list, d)
	}
	return known
}

func badHeader(path string, base int64) Damage {
	return Damage{File: path, From: base, To: base, What: "its header is bad"}
}

func lostOldest(dir string, start, firstBase int64) Damage {
	return Damage{File: dir, From: start, To: firstBase, What: "its oldest segment " + goneWhat}
}

func lostSegment(path string, base, end int64) Damage {
	return Damage{File: path, From: base, To: end, What: "it " + goneWhat}
}

// CommittedPastEnd is the damage of a partition that ends before a group's commit.
func CommittedPastEnd(dir string, end, committed int64) Damage {
	return Damage{File: dir, From: end, To: committed, What: "a group has committed past its end"}
}

// JournalHole is the damage of a partition that ends before its next batch in the journal.
func JournalHole(dir string, end, next int64) Damage {
	return Damage{File: dir, From: end, To: next, What: "records that were synced are in neither its segments nor the journal"}
}

// header reads an open segment's header. A bad header is damage, but the batches after it can still be read.
func (l *Log) header(s *segment) (Mark, error) {
	at, err := ReadSegmentHeader(s.file, s.base)
	if errors.Is(err, envelope.ErrDamaged) {
		l.report(badHeader(s.path, s.base))
		return at, nil
	}
	if err != nil {
		return at, fmt.Errorf("%s: %w", s.path, err)
	}
	return at, nil
}

// skipDamage moves a scanner past the damage that stopped it, and describes it.
func skipDamage(path string, sc *Scanner) (Finding, error) {
	from := sc.At
	sc.Resync()
	kind, what := BadBytes, fmt.Sprintf("bytes %d to %d are bad or missing", from.Pos, sc.At.Pos-1)
	switch {
	case sc.blocks != nil:
		kind, what = sc.blocks.describe(from.Pos, sc.At.Pos)
	case sc.salvager.Unreadable(from.Pos, sc.At.Pos):
		what = fmt.Sprintf("the disk cannot read some of bytes %d to %d", from.Pos, sc.At.Pos-1)
	case sc.At.Pos <= from.Pos:
		kind, what = MissingBytes, fmt.Sprintf("what should follow byte %d is missing (cut short, or the next segment is gone)", from.Pos)
	}
	return Finding{kind, Damage{File: path, From: from.Offset, To: sc.At.Offset, What: what}}, sc.Err()
}
