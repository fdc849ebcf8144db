package sim

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

const (
	producerID   = 1<<63 | 1
	mostRecords  = 4       // in a batch
	largestBatch = 5 << 10 // more than a segment
)

// newBatch adds a batch to those of a partition, and returns its index. Every
// value begins with the batch's serial number.
func (w *world) newBatch(p place, follows bool) int {
	count := 1 + w.rand.IntN(mostRecords)
	size := pick(w, 4, 4, 30, 30, 30, 200, 200, 500, largestBatch/mostRecords-20)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.model.batches++
	data := record.Begin(nil)
	for range count {
		value := binary.BigEndian.AppendUint32(make([]byte, 0, size+8), w.model.batches)
		for fill := w.rand.Uint64() * w.rand.Uint64N(2); len(value) < size; { // zeros look like a preallocated tail
			value = binary.BigEndian.AppendUint64(value, fill)
		}
		data = data.Append(&record.Record{Value: value[:size]})
	}
	data.Seal(producerID, p.sequence, count)
	p.sequence += uint32(count)
	p.sent = append(p.sent, batch{serial: w.model.batches, data: data, count: int64(count), sentAt: w.model.now, follows: follows})
	return len(p.sent) - 1
}

// send produces a batch without waiting, and puts the outcome in answers.
func (w *world) send(p place, i int, oldest uint32, answers chan<- error) {
	promise := synced
	mode := p.log.Topic.Settings().Durability
	if mode == settings.Fast {
		promise = written
	}
	w.update(func() {
		b := &p.sent[i]
		p.oldest = oldest
		b.tries++
		if b.sentTo != w.model.starts {
			b.copies, b.sentTo = b.copies+1, w.model.starts
		}
	})
	w.broker.Produce(p.log, p.sent[i].data, int64(oldest), func(offset int64, err error) {
		w.update(func() {
			if err == nil {
				w.recorder.Answer(fmt.Sprintf("batch %d", p.sent[i].serial), "acknowledged at offset %d of %v, in %s mode", offset, p, settings.DurabilityNames[mode])
				p.pin(offset, i, promise)
				w.acknowledged += int(p.sent[i].count)
			} else if refused(err) {
				p.sent[i].tries--
			}
		})
		answers <- err
	})
}

// collect waits for n answers, and returns the first error that needs explaining.
func (w *world) collect(ctx context.Context, p place, answers <-chan error, n int) (first error) {
	s := p.log.Topic.Settings()
	if s.Durability == settings.Interval || s.Durability == settings.Fast && w.rand.IntN(4) == 0 {
		p.log.Hurry()
	}
	var outOfOrder, full error
	for range n {
		select {
		case err := <-answers:
			switch {
			case errcode.Is(err, errcode.OutOfOrder):
				outOfOrder = err
			case errcode.Is(err, errcode.TopicFull) && s.Rejects():
				full = err
			default:
				first = cmp.Or(first, err)
			}
		case <-ctx.Done():
			return fmt.Errorf("a produce to %v was never answered", p)
		}
	}
	if full != nil && first == nil && w.caughtUp(p) {
		return fmt.Errorf("%w, though every group has read all of %v", full, p)
	} else if full != nil {
		return first
	}
	return cmp.Or(first, outOfOrder) // which is right only behind a batch that was refused
}

// caughtUp reports whether a partition has groups, and the largest batch would fit ahead of them all.
func (w *world) caughtUp(p place) (all bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := p.end
	for _, pin := range p.pins {
		end = max(end, pin.offset+p.sent[pin.batch].count)
	}
	for g := range groupNames {
		reads := func(other partition) bool { return slices.Max(other.commits[g]) != noCommit }
		if !slices.ContainsFunc(p.topic.partitions[:], reads) {
			continue
		}
		all = end+mostRecords <= slices.Min(p.commits[g])+p.log.Topic.Settings().Capacity
		if !all {
			break
		}
	}
	return all
}

// produce sends a few batches at once, and some of them twice, as a client does
// that has lost its connection.
func (w *world) produce(ctx context.Context, topic int) error {
	return w.produceTo(ctx, pick(w, w.places(topic)...))
}

func (w *world) produceTo(ctx context.Context, p place) error {
	answers, n, oldest := make(chan error, 2*limits.Window), 0, p.sequence
	for b := range pick(w, 1, 1, 2, 3, limits.Window) {
		i := w.newBatch(p, b > 0)
		for range pick(w, 1, 1, 1, 2) {
			w.send(p, i, oldest, answers)
			n++
		}
	}
	return w.collect(ctx, p, answers, n)
}

// produceEverywhere sends a batch to each partition of each topic at once, as keyed
// load does, so that they share frames of the journal.
func (w *world) produceEverywhere(ctx context.Context, _ int) (err error) {
	var places []place
	var answers []chan error
	for topic := range topicNames {
		for _, p := range w.places(topic) {
			answer, oldest := make(chan error, 1), p.sequence
			w.send(p, w.newBatch(p, false), oldest, answer)
			places, answers = append(places, p), append(answers, answer)
		}
	}
	for i, p := range places {
		err = cmp.Or(err, w.collect(ctx, p, answers[i], 1))
	}
	return err
}

// produceDuringSync writes while an fsync is under way, which that fsync need not
// cover, and then reads. Only in fast mode does so small a write not wait its turn.
func (w *world) produceDuringSync(ctx context.Context, topic int) error {
	p := pick(w, w.places(topic)...)
	if err := w.produceTo(ctx, p); err != nil || p.log.Topic.Settings().Durability != settings.Fast {
		return err
	}
	g := w.holdNextSync()
	settled := make(chan error, 1)
	go func() {
		_, _, err := p.log.SyncedRange(ctx)
		settled <- err
	}()
	select {
	case err := <-settled: // there was nothing to sync
		g.open()
		return err
	case <-g.held:
	}
	err := w.produceTo(ctx, p)
	g.open()
	return cmp.Or(err, <-settled, w.checkPartition(p, false))
}

// toRetry is the oldest unresolved batch of those refused or lost since one was
// last stored; failing that, the last batch; or -1.
func (p *partition) toRetry() int {
	i := len(p.sent) - 1
	for i > 0 && p.sent[i].tries+p.sent[i-1].tries == 0 && record.Batch(p.sent[i].data).Sequence() > p.oldest {
		i--
	}
	return i
}

func (w *world) retry(ctx context.Context, topic int) error {
	return w.retryIn(ctx, pick(w, w.places(topic)...))
}

func (w *world) retryIn(ctx context.Context, p place) error {
	i := p.toRetry()
	if i < 0 {
		return nil
	}
	w.update(func() { p.sent[i].follows = false })
	answer := make(chan error, 1)
	w.send(p, i, record.Batch(p.sent[i].data).Sequence(), answer)
	return w.collect(ctx, p, answer, 1)
}

// retryLost follows a recovery that has cut batches off. The first goes where it
// was before, so if the cut did not hold, the one behind it would fit again.
func (w *world) retryLost() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	retried := false
	for topic := range topicNames {
		for _, p := range w.places(topic) {
			if p.toRetry() < len(p.sent)-1 {
				w.expectNoError("retrying", w.retryIn(ctx, p))
				retried = true
			}
		}
	}
	if retried {
		w.checkCrashes(w.now("after a retry"))
	}
}
