package commitlog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// maxDamage bounds what is remembered of one partition's damage. The rest is
// still refused and logged, each time that it is met.
const maxDamage = 100

// Damage is synced data that is no longer what was written.
type Damage struct {
	File     string
	From, To int64 // the offsets lost, To not included; perhaps none
	What     string
}

func (d Damage) Error() string {
	if d.From >= d.To {
		return fmt.Sprintf("damaged: %s: %s (no record is known to be lost); stop the broker and run `weir repair`", d.File, d.What)
	}
	return fmt.Sprintf("damaged: %s: %s, so offsets %d to %d cannot be read; "+
		"move a group that has stopped there with `weir group seek GROUP --topic TOPIC -p PARTITION --to %d`, or stop the broker and run `weir repair`",
		d.File, d.What, d.From, d.To-1, d.To)
}

// Unwrap gives the error that a client gets.
func (d Damage) Unwrap() error { return errcode.New(errcode.Damaged, "%s", d.Error()) }

// Damage lists what has been found so far. Sealed segments are checked only as they are read.
func (l *Log) Damage() []Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.damage)
}

func (l *Log) report(d Damage) Damage {
	l.mu.Lock()
	known := slices.Contains(l.damage, d)
	if !known && len(l.damage) < maxDamage {
		l.damage = append(l.damage, d)
	}
	l.mu.Unlock()
	if !known {
		l.env.Logger.Error(d.Error())
	}
	return d
}

// header reads a segment's header. A bad one is damage, but hides no batch.
func (l *Log) header(s *segment) (Mark, error) {
	at, err := ReadSegmentHeader(s.file, s.base)
	if errors.Is(err, envelope.ErrDamaged) {
		_ = l.report(Damage{s.path, s.base, s.base, "its header is bad"})
		return at, nil
	}
	if err != nil {
		return at, fmt.Errorf("%s: %w", s.path, err)
	}
	return at, nil
}

// SkipDamage moves a scanner past the damage that stopped it, and describes it.
func SkipDamage(path string, sc *Scanner) (Damage, error) {
	from := sc.At
	sc.Resync()
	what := fmt.Sprintf("bytes %d to %d are bad or missing", from.Pos, sc.At.Pos-1)
	if sc.At.Pos <= from.Pos {
		what = fmt.Sprintf("what should follow byte %d is missing (cut short, or the next segment is gone)", from.Pos)
	}
	return Damage{path, from.Offset, sc.At.Offset, what}, sc.Err()
}

// survey scans synced data to the scanner's limit. It reports damage, extends
// index, and shows visit each intact batch.
func (l *Log) survey(s *segment, sc *Scanner, index []Mark, visit func(record.Batch)) ([]Mark, error) {
	for resumed := int64(0); !sc.Done(); {
		at := sc.At
		if b := sc.Next(); b != nil {
			if at.Pos != resumed { // there the mark's time is unknown, and would lead a search past the damage
				index = extend(index, at)
			}
			if visit != nil {
				visit(b)
			}
			continue
		}
		d, err := SkipDamage(s.path, sc)
		if err != nil {
			return nil, err
		}
		resumed = sc.At.Pos
		_ = l.report(d)
	}
	return index, nil
}
