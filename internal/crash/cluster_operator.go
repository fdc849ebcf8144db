package crash

import (
	"context"
	"errors"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// firstLife is a cap on a topic's size that no run reaches. Clients cannot see a topic's id,
// so each life of churnTopic is told by a cap of its own.
const firstLife = 1_000_000_000

// A clusterOperator makes and deletes a topic, moves a group and purges the ring.
// Its client does not retry, so each request takes effect once at most.
type clusterOperator struct {
	history  *clusterHistory
	life     uint64 // the last that it tried to make
	bookmark int64  // the last offset that it tried to seek to
}

func newClusterOperator(history *clusterHistory) *clusterOperator {
	return &clusterOperator{history: history, life: firstLife}
}

// step never fails: the checker judges each answer.
func (o *clusterOperator) step(ctx context.Context, self writer) error {
	pick(self.rng, o.churn, o.churn, o.seek, o.seek, o.purge)(ctx, self)
	return nil
}

func (o *clusterOperator) churn(ctx context.Context, self writer) {
	life, err := o.history.lookUpChurn(ctx, self.Client)
	switch {
	case err != nil:
	case life == 0:
		o.create(ctx, self)
	default:
		o.produce(ctx, self, life)
		if self.rng.IntN(2) == 0 {
			o.delete(ctx, self)
		}
	}
}

func (o *clusterOperator) create(ctx context.Context, self writer) {
	o.life++
	call := o.history.now()
	_, err := self.CreateTopic(ctx, churnTopic, weir.RetentionBytes(int64(o.life)))
	op := clustercheck.TopicOp{Op: o.history.ended(call, err), Action: clustercheck.Create, Life: o.life}
	if op.Outcome == clustercheck.Refused && errors.Is(err, weir.ErrTopicExists) {
		op = clustercheck.TopicOp{Op: o.history.ended(call, nil), Action: clustercheck.Lookup, Found: true}
	}
	o.history.noteTopic(op)
}

func (o *clusterOperator) delete(ctx context.Context, self writer) {
	call := o.history.now()
	err := self.DeleteTopic(ctx, churnTopic)
	op := clustercheck.TopicOp{Op: o.history.ended(call, err), Action: clustercheck.Delete}
	if op.Outcome == clustercheck.Refused && errors.Is(err, weir.ErrUnknownTopic) {
		op = clustercheck.TopicOp{Op: o.history.ended(call, nil), Action: clustercheck.Lookup}
	}
	o.history.noteTopic(op)
}

// produce counts an acknowledgement only if the topic has the same life afterwards.
// Otherwise nothing tells which life took the record.
func (o *clusterOperator) produce(ctx context.Context, self writer, life uint64) {
	s := o.history.send(clustercheck.Produce{Partition: clustercheck.Partition{Topic: churnTopic, Life: life}}, nil)
	positions, err := self.Produce(ctx, churnTopic, s.records...)
	if err == nil {
		after, err := o.history.lookUpChurn(ctx, self.Client)
		if err != nil || after != life {
			return
		}
	}
	o.history.answer(s, positions, err)
}

// seek moves a group to an end that was just read, which cannot be out of range.
func (o *clusterOperator) seek(ctx context.Context, self writer) {
	partitions, err := o.history.readEnds(ctx, self.Client, ordersTopic)
	if err != nil || partitions[0].End <= o.bookmark {
		return
	}
	o.bookmark = partitions[0].End
	call := o.history.now()
	_, err = self.SeekGroup(ctx, bookmarkGroup, weir.Seek{Topic: ordersTopic, Partitions: []int{0}, To: weir.FromOffset(o.bookmark)})
	commit := clustercheck.Commit{Op: o.history.ended(call, err), Group: bookmarkGroup, Partition: partitionOf(ordersTopic, 0), Offset: o.bookmark}
	o.history.note(func(h *clustercheck.History) { h.Commits = append(h.Commits, commit) })
	o.noteRange(call, commit.Partition, o.bookmark, err)
}

func (o *clusterOperator) purge(ctx context.Context, self writer) {
	partitions, err := o.history.readEnds(ctx, self.Client, ringTopic)
	if err != nil {
		return
	}
	before, call := partitions[0].End, o.history.now()
	_, err = self.PurgeTopic(ctx, ringTopic, weir.Purge{Before: weir.FromOffset(before)})
	purge := clustercheck.Purge{Outcome: o.history.ended(call, err).Outcome, Partition: partitionOf(ringTopic, 0), Before: before}
	o.history.note(func(h *clustercheck.History) { h.Purges = append(h.Purges, purge) })
	o.noteRange(call, purge.Partition, before, err)
}

func (o *clusterOperator) noteRange(call int64, partition clustercheck.Partition, offset int64, err error) {
	if errors.Is(err, weir.ErrOutOfRange) {
		refusal := clustercheck.OutOfRange{Span: o.history.since(call), Partition: partition, Offset: offset}
		o.history.note(func(h *clustercheck.History) { h.OutOfRanges = append(h.OutOfRanges, refusal) })
	}
}
