package schedule

import (
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// Request is records for one topic that are due together. It is stored whole or not at all.
type Request struct {
	Topic      uint64
	When       When
	Batch      record.Batch // already accepted by record.Check
	Partitions []int32      // one for each record, or none if all are AnyPartition
}

// Size is the most that the request's records count for against max-scheduled-bytes.
func (r *Request) Size() int64 { return r.Batch.Size() - record.HeaderSize + r.Batch.Count()*Overhead }

type submission struct {
	Request
	done func(firstID int64, err error)
}

// queueBytes is how much may wait in memory for its turn, before Submit waits too.
const queueBytes = 2 * turnBytes

// Submit queues a copy of a request, and blocks only while the disk is behind. done, which
// must not block, is called once the records are on the disk. Their ids count up from firstID.
func (s *Store) Submit(r Request, done func(firstID int64, err error)) {
	s.mu.Lock()
	for s.queued >= queueBytes && !s.closed {
		s.drained.Wait()
	}
	if s.closed {
		s.mu.Unlock()
		done(0, errClosed)
		return
	}
	r.Batch, r.Partitions = slices.Clone(r.Batch), slices.Clone(r.Partitions)
	s.queue = append(s.queue, submission{r, done})
	s.queued += r.Size()
	s.signal()
	s.mu.Unlock()
}

// take removes one turn's worth of submissions from the queue.
func (s *Store) take() (taken []submission) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var size int64
	for len(s.queue) > 0 && size < turnBytes {
		size += s.queue[0].Size()
		taken = append(taken, s.queue[0])
		s.queue[0] = submission{}
		s.queue = s.queue[1:]
	}
	s.queued -= size
	s.drained.Broadcast()
	if len(s.queue) > 0 {
		s.signal()
	}
	return taken
}

// storeNext stores some submissions under one fsync. Each submission is a batch of its own, so
// damage to one submission loses no other.
func (s *Store) storeNext() {
	taken := s.take()
	if len(taken) == 0 {
		return
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	now, err := s.now()
	if err != nil {
		for _, sub := range taken {
			sub.done(0, err)
		}
		return
	}
	var accepted []submission
	var batches []record.Batch
	count, bytes := int64(s.state.count), s.state.bytes
	for _, sub := range taken {
		batch, err := s.decide(sub.Request, now, count, bytes)
		if err != nil {
			sub.done(0, err)
			continue
		}
		accepted, batches = append(accepted, sub), append(batches, batch)
		count, bytes = count+sub.Batch.Count(), bytes+sub.Size()
	}
	for i, o := range s.write(batches...) {
		accepted[i].done(o.offset+1, o.err)
	}
}

// decide refuses a request, or makes its entries. count and bytes describe the records that are
// ahead of this request.
func (s *Store) decide(r Request, now reading, count, bytes int64) (record.Batch, error) {
	due, err := r.When.due(now)
	switch bounds := s.cfg.Limits; {
	case err != nil:
		return nil, err
	case !s.cfg.Exists(r.Topic):
		return nil, errcode.New(errcode.UnknownTopic, "the topic has been deleted; nothing was stored")
	case r.Batch.Count() > limits.ListLength || record.HeaderSize+r.Size()+Overhead > limits.FrameCeiling:
		return nil, errcode.New(errcode.Limit, "%d records of %d bytes are too many to schedule in one request, which takes %d records and 64 MiB; nothing was stored",
			r.Batch.Count(), r.Size(), limits.ListLength)
	case count+r.Batch.Count() > int64(bounds.Scheduled):
		return nil, errcode.New(errcode.Limit, "%d records are scheduled, and %d more would pass the broker's max-scheduled of %d; nothing was stored",
			count, r.Batch.Count(), bounds.Scheduled)
	case bytes+r.Size() > bounds.ScheduledBytes:
		return nil, errcode.New(errcode.Limit, "%d bytes are scheduled, and %d more would pass the broker's max-scheduled-bytes of %d; nothing was stored",
			bytes, r.Size(), bounds.ScheduledBytes)
	}

	builder := Builder{batch: make(record.Batch, 0, record.HeaderSize+r.Size())}
	e := Entry{Kind: EntryScheduled, Delayed: r.When.At.IsZero(), Topic: r.Topic, Time: due, Partition: AnyPartition}
	records := r.Batch.Records()
	for i, rec := 0, (record.Record{}); records.Next(&rec); i++ {
		if len(r.Partitions) > 0 {
			e.Partition = r.Partitions[i]
		}
		e.Record = record.Encode(e.Record[:0], &rec)
		builder.Add(e)
	}
	if mark := s.clock.mark(now); mark.from != 0 && e.Delayed {
		builder.Add(mark.entry())
	}
	return builder.Seal(), records.Err()
}
