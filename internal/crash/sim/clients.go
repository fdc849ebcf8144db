package sim

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/broker"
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
	if p.log.Topic.Settings().Durability == settings.Fast {
		promise = written
	}
	w.update(func() {
		b := &p.sent[i]
		if b.tries++; b.sentTo != w.model.starts {
			b.copies, b.sentTo = b.copies+1, w.model.starts
		}
	})
	w.broker.Produce(p.log, p.sent[i].data, int64(oldest), func(offset int64, err error) {
		w.update(func() {
			if err == nil {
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
		if all = end+mostRecords <= slices.Min(p.commits[g])+p.log.Topic.Settings().Capacity; !all {
			break
		}
	}
	return all
}

// produce sends a few batches at once, and some of them twice, as a client does
// that has lost its connection.
func (w *world) produce(ctx context.Context, topic int) error {
	p := pick(w, w.places(topic)...)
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

// retry sends a partition's last batch again, whatever became of it.
func (w *world) retry(ctx context.Context, topic int) error {
	p := pick(w, w.places(topic)...)
	last := len(p.sent) - 1
	if last < 0 {
		return nil
	}
	w.update(func() { p.sent[last].follows = false })
	answer := make(chan error, 1)
	w.send(p, last, record.Batch(p.sent[last].data).Sequence(), answer)
	return w.collect(ctx, p, answer, 1)
}

func (w *world) read(_ context.Context, topic int) error {
	return w.checkPartition(pick(w, w.places(topic)...), false)
}

// checkLive reads everything from a broker that is in use.
func (w *world) checkLive() (err error) {
	for topic := range topicNames {
		for _, p := range w.places(topic) {
			err = cmp.Or(err, w.checkPartition(p, false))
		}
	}
	return err
}

// settled asks for a partition's range, which must take in all that has been acknowledged.
func (w *world) settled(ctx context.Context, p place) (start, end int64, err error) {
	if start, end, err = p.log.Settled(ctx); err == nil {
		w.update(func() {
			p.settle()
			p.end = max(p.end, end)
		})
	}
	return start, end, err
}

// commit joins a group, commits somewhere ahead in each partition, and leaves.
func (w *world) commit(ctx context.Context, topic int) error {
	g, places := w.rand.IntN(len(groupNames)), w.places(topic)
	member, err := w.broker.Join(broker.MemberSpec{Group: groupNames[g], Topics: topicNames[topic : topic+1], Session: limits.MaxSession})
	if err != nil {
		return err
	}
	defer member.Leave()
	grants, err := w.assignment(ctx, member, g, places)
	if err != nil {
		return err
	}
	var progress []broker.Progress
	for _, grant := range grants {
		_, end := grant.Partition.Range()
		offset := max(grant.Offset, end-pick[int64](w, 0, 0, 1, 7))
		progress = append(progress, broker.Progress{Partition: grant.Partition, Grant: grant.ID, Commit: broker.Commit{Offset: offset}})
		w.update(func() { places[grant.Partition.Index].askCommit(g, offset) })
	}
	answer := make(chan error, 1)
	member.Commit(progress, func(errs []error) {
		w.update(func() {
			for i, c := range progress {
				places[c.Partition.Index].commits[g].answer(errs[i])
			}
		})
		answer <- cmp.Or(errs...)
	})
	// An empty Store waits for the commit, and for any snapshot that it sets off.
	if err = w.broker.Store(ctx); ctx.Err() != nil {
		return err
	}
	return cmp.Or(<-answer, err, w.broker.Store(ctx))
}

// assignment gets a member's grants, which commits the start of any partition that is new to its group.
func (w *world) assignment(ctx context.Context, member *broker.Member, g int, places []place) ([]broker.Grant, error) {
	for _, p := range places {
		if w.checkCommits(p); p.commits[g][0] == noCommit {
			start, _, err := w.settled(ctx, p)
			if err != nil {
				return nil, err
			}
			w.update(func() { p.askCommit(g, start) })
		}
	}
	grants, err := member.Assignment(ctx, settings.Position{Kind: settings.AtStart})
	if err == nil && !w.fault.pending() {
		for _, p := range places {
			w.checkCommits(p)
		}
	}
	return grants, cmp.Or(err, w.broker.Store(ctx))
}

func (w *world) seek(ctx context.Context, topic int) error {
	g, p := w.rand.IntN(len(groupNames)), pick(w, w.places(topic)...)
	start, end, err := w.settled(ctx, p)
	if err != nil {
		return err
	}
	to := pick(w, start, (start+end)/2, end)
	moves, err := w.broker.PlanSeek(ctx, groupNames[g], p.log.Topic, []int32{p.log.Index}, settings.Position{Kind: settings.AtOffset, Value: to})
	if err != nil {
		return err
	}
	w.update(func() { p.askCommit(g, to) })
	err = w.broker.Seek(ctx, groupNames[g], moves)
	w.update(func() { p.commits[g].answer(err) })
	return cmp.Or(err, w.broker.Store(ctx))
}

func (w *world) deleteGroup(ctx context.Context, _ int) error {
	g := w.rand.IntN(len(groupNames))
	w.update(func() { w.model.eachPartition(func(p *partition) { p.askCommit(g, noCommit) }) })
	err := w.broker.DeleteGroup(ctx, groupNames[g])
	if errcode.Is(err, errcode.UnknownGroup) {
		err = nil
	}
	w.update(func() { w.model.eachPartition(func(p *partition) { p.commits[g].answer(err) }) })
	return cmp.Or(err, w.broker.Store(ctx))
}
