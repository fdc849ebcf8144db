package forward

import (
	"context"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// A rejection is a record that the destination can never take. All before it in its lane are stored.
type rejection struct {
	run    *run // of that one record
	reason error
}

// reject takes the first run in the queue, which has one record, out of the lane's way.
func (l *lane) reject(reason error) { l.rejection = &rejection{l.pop(), reason} }

// rejectingLane returns a lane that waits for its rejection to be dealt with, or nil. b.mu is held.
func (b *backlog) rejectingLane() *lane {
	for _, r := range b.routes {
		for _, l := range r.lanes {
			if l.rejection != nil {
				return l
			}
		}
	}
	return nil
}

// handleRejections stores each rejected record in the dead-letter topic, until ctx ends.
// With no such topic, the first is an error.
func (f *forwarder) handleRejections(ctx context.Context) error {
	b := f.backlog
	for {
		var l *lane
		err := b.await(ctx, func() bool {
			l = b.rejectingLane()
			return l != nil
		})
		if err != nil {
			return err
		}
		r, reason := l.rejection.run, l.rejection.reason
		name := fmt.Sprintf("the record at topic %q partition %d offset %d", r.track.topic, r.track.index, r.offset)
		if f.DeadLetter == "" {
			return fmt.Errorf("the destination can never take %s: %w\nMake it take the record, set such records aside with --dead-letter, or pass this one with `weir group seek`", name, reason)
		}
		if err := f.storeDeadLetter(ctx, r, reason); err != nil {
			return fmt.Errorf("the destination can never take %s (%w), and nor can the dead-letter topic %q: %w", name, reason, f.DeadLetter, err)
		}
		f.note.printf("%s went to the dead-letter topic %q: %v", name, f.DeadLetter, reason)
		b.update(func() {
			b.markStored(r)
			l.rejection = nil
		})
	}
}

// storeDeadLetter puts a run's one record on the source's disk, in the dead-letter topic.
func (f *forwarder) storeDeadLetter(ctx context.Context, r *run, reason error) error {
	to := f.deadLetters
	topic, err := to.ensure(ctx, f.DeadLetter, 1)
	if err != nil {
		return err
	}
	about := record.DeadLetter{
		Topic: r.track.topic, Partition: r.track.index, Offset: r.offset, Group: f.Group,
		Error: fmt.Sprintf("%.*s", limits.ErrorBytes, reason.Error()),
	}
	var letter runBuilder
	for offset, rec := range r.records() {
		explained := *rec
		explained.Headers = slices.Concat(rec.Headers, about.Headers())
		if to.check(topic, sizeOf(&explained)) == nil {
			rec = &explained
		}
		letter.add(offset, rec)
	}
	if err := to.check(topic, r.largest); err != nil {
		return err
	}
	l := newLane(nil, topic, r.track.index%int32(topic.partitions))
	bt := &batch{lane: l, producer: l.producer}
	bt.add(letter.finish()[0])
	return f.storeLetter(ctx, bt)
}

// storeLetter sends a dead letter's batch until it is stored, or can never be.
func (f *forwarder) storeLetter(ctx context.Context, bt *batch) error {
	to := f.deadLetters
	told := false
	var pause backoff
	for {
		if _, err := to.ready(ctx); err != nil {
			return err
		}
		answer := make(chan result, 1)
		to.send(ctx, []*batch{bt}, func(results []result) { answer <- results[0] })
		res := <-answer
		if res.outcome != again && res.outcome != blocked {
			return res.err
		}
		if res.outcome == blocked && !told {
			f.note.printf("waiting for the dead-letter topic %q: %v", f.DeadLetter, res.err)
			told = true
		}
		if err := pause.wait(ctx); err != nil {
			return err
		}
	}
}
