package commitlog

import (
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

func TestProducerRules(t *testing.T) {
	r := newRig(t)
	for _, step := range []struct {
		why      string
		restart  bool
		producer uint64
		sequence uint32
		oldest   int64
		offset   int64
		code     errcode.Code
	}{
		{why: "an unknown producer may not start past its oldest", producer: 1, sequence: 2, oldest: 0, code: errcode.OutOfOrder},
		{why: "it starts at its oldest", producer: 1, sequence: 0, oldest: 0, offset: 0},
		{why: "the next in line", producer: 1, sequence: 2, oldest: 0, offset: 2},
		{why: "a repeat gets the original offset", producer: 1, sequence: 0, oldest: 0, offset: 0},
		{why: "a hole is refused", producer: 1, sequence: 6, oldest: 4, code: errcode.OutOfOrder},
		{why: "unless the producer has given up on it", producer: 1, sequence: 6, oldest: 6, offset: 4},
		{why: "and then a late batch cannot fill it", producer: 1, sequence: 4, oldest: 4, code: errcode.StaleSequence},
		{why: "a Kafka producer starts anywhere", producer: 2, sequence: record.MaxSequence, oldest: NoOldest, offset: 6},
		{why: "sequences wrap", producer: 2, sequence: 1, oldest: NoOldest, offset: 8},
		{why: "and it may leave no hole", producer: 2, sequence: 5, oldest: NoOldest, code: errcode.OutOfOrder},
		{why: "a repeat is known after a restart", restart: true, producer: 1, sequence: 6, oldest: 6, offset: 4},
		{why: "one that is not is stored again", producer: 1, sequence: 2, oldest: 2, offset: 10},
	} {
		if step.restart {
			r = r.reopen(r.disk.Kill())
		}
		a := r.wait(r.start(batch(step.producer, step.sequence, step.offset, 2), step.oldest))
		if step.code != 0 && !errcode.Is(a.err, step.code) || step.code == 0 && a != (ack{step.offset, nil}) {
			t.Fatalf("%s: got %+v", step.why, a)
		}
	}
	r.holds(0, 12)
}

func TestRepeatHasTheSameSequenceAndCount(t *testing.T) {
	table := producers{}
	table.add(batch(1, 0, 0, 2), false)
	if _, repeat, err := table.check(batch(1, 0, 0, 3), 0); repeat || !errcode.Is(err, errcode.StaleSequence) {
		t.Fatalf("3 records under the sequence of an earlier 2: repeat is %v, with %v; want StaleSequence", repeat, err)
	}
}

func TestSequencesCompareAcrossTheWrap(t *testing.T) {
	for _, c := range []struct {
		last, sent uint32
		want       errcode.Code
	}{
		{last: record.MaxSequence - 5, sent: 5, want: errcode.OutOfOrder},
		{last: 5, sent: record.MaxSequence - 5, want: errcode.StaleSequence},
	} {
		table := producers{}
		table.add(batch(1, c.last, 0, 1), false)
		if _, _, err := table.check(batch(1, c.sent, 0, 1), NoOldest); !errcode.Is(err, c.want) {
			t.Errorf("sequence %d after %d: got %v, want %v", c.sent, c.last, err, c.want)
		}
	}
}

func TestRepeatWaitsForItsOriginal(t *testing.T) {
	r := newRig(t)
	stalled, release := r.disk.StallSyncs()
	original := r.start(batch(1, 0, 0, 1), 0)
	<-stalled
	repeat := r.start(batch(1, 0, 0, 1), 0)
	early := len(repeat) > 0
	release()
	if early || r.wait(original) != r.wait(repeat) {
		t.Fatal("the repeat was answered early, or differently")
	}
	r.holds(0, 1)
}

func TestProducerTableIsBounded(t *testing.T) {
	table := producers{}
	for i := range int64(3 * limits.Producers) {
		b := batch(uint64(i+1), 0, i, 1)
		b.Stamp(i, 0)
		table.add(b, false)
	}
	if len(table) > limits.Producers || table[3*limits.Producers] == nil || table[1] != nil {
		t.Fatalf("%d producers remembered", len(table))
	}
}
