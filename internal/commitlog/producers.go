package commitlog

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// NoOldest stands for the oldest unresolved sequence of a producer that does not send one, such
// as a Kafka producer. Such a producer may begin at any sequence, but must never skip one.
const NoOldest = -1

// producers remembers each producer's last few batches, so that a retry is
// stored once and a batch never overtakes an earlier one that was refused.
type producers map[uint64]*producer

type producer struct {
	next      uint32   // the sequence expected
	recovered bool     // known only from the newest segment, so perhaps only in part
	recent    []stored // the last limits.Window batches, oldest first
	age                // the stamp of the last of them, and the offset after it

	room [limits.Window]stored // backs recent; keeping it in this struct saves a second cache miss
}

type stored struct {
	sequence uint32
	count    uint32
	offset   int64
}

// check decides what to do with b. For a repeat it returns the original's offset, and for a batch
// that must be refused an error. Otherwise b may be appended.
func (t producers) check(b record.Batch, oldest int64) (offset int64, repeat bool, err error) {
	if b.Producer() == 0 {
		return 0, false, nil
	}
	sequence := b.Sequence()
	// The producer has no earlier batch unresolved, so this batch cannot overtake one.
	first := int64(sequence) == oldest
	p := t[b.Producer()]
	if p == nil {
		if first || oldest == NoOldest {
			return 0, false, nil
		}
		return 0, false, outOfOrder(sequence, oldest)
	}
	for _, s := range p.recent {
		if s.sequence == sequence && int64(s.count) == b.Count() {
			return s.offset, true, nil
		}
	}
	behind := (sequence-p.next)&record.MaxSequence > record.MaxSequence/2
	switch {
	case sequence == p.next, first && !behind:
		return 0, false, nil
	case behind && p.recovered && (first || oldest == NoOldest):
		return 0, false, nil // the original may be in an older segment, but storing twice is better than never
	case behind && !p.recovered:
		return 0, false, errcode.New(errcode.StaleSequence, "sequence %d is older than the producer's last %d batches", sequence, limits.Window)
	}
	return 0, false, outOfOrder(sequence, int64(p.next))
}

func outOfOrder(got uint32, want int64) error {
	return errcode.New(errcode.OutOfOrder, "sequence %d arrived where %d was expected; send the earlier batches first", got, want)
}

// add remembers a stamped batch.
func (t producers) add(b record.Batch, recovered bool) { t.addAt(b, b.Offset(), b.Time(), recovered) }

// addAt remembers a batch that has been given this offset and append time.
func (t producers) addAt(b record.Batch, offset, time int64, recovered bool) {
	if b.Producer() == 0 {
		return
	}
	p := t[b.Producer()]
	if p == nil {
		t.makeRoom()
		p = new(producer)
		p.recent = p.room[:0]
		t[b.Producer()] = p
	}
	if b.Sequence() != p.next {
		p.recent = p.recent[:0]
	} else if len(p.recent) == limits.Window {
		p.recent = slices.Delete(p.recent, 0, 1)
	}
	p.recent = append(p.recent, stored{b.Sequence(), uint32(b.Count()), offset})
	p.next, p.age, p.recovered = record.NextSequence(b.Sequence(), b.Count()), age{time, offset + b.Count()}, recovered
}

// makeRoom forgets the less recently active half of a full table.
func (t producers) makeRoom() {
	if len(t) < limits.Producers {
		return
	}
	ends := make([]int64, 0, len(t))
	for _, p := range t {
		ends = append(ends, p.end)
	}
	slices.Sort(ends)
	maps.DeleteFunc(t, func(_ uint64, p *producer) bool { return p.end <= ends[len(ends)/2] })
}

// truncate forgets the batches from offset on, which were never written.
func (t producers) truncate(offset int64) {
	for _, p := range t {
		if i := slices.IndexFunc(p.recent, func(s stored) bool { return s.offset >= offset }); i >= 0 {
			p.next, p.recent = p.recent[i].sequence, p.recent[:i]
		}
	}
}
