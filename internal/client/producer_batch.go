package client

import (
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/record"
)

// A batch is records that are sent to one partition together. The producer's
// mutex guards it. Its states are:
//
//	open ---> waiting <---> in flight ---> resolved
//
// What must stay true:
//
//   - A batch is sealed with its sequence number when it is first sent, and never
//     changes again, so that the broker can recognize a repeat.
//   - Only an answer, or the loss of the connection, resolves a batch in flight.
//
// A keyed call makes a small batch for each of many partitions, and cache misses
// are most of what those cost. So the fields that an answer needs come first.
type batch struct {
	queue    *partitionQueue
	state    batchState
	sealed   bool    // it has its sequence number
	unknown  bool    // an attempt may have stored it
	spans    []span  // which calls the records came from, in order
	spanRoom [3]span // the first memory of spans

	data      record.Batch
	count     int
	created   time.Time
	rejection error // it fails with this error, unless the topic turns out to have changed
}

type batchState uint8

const (
	batchOpen batchState = iota
	batchWaiting
	batchInFlight
	batchResolved
)

// A span is consecutive records of one call.
type span struct {
	call         *call
	first, count int32 // first is an index into the call's records
	pinned       bool  // the caller chose the partition
}

var batchPool = sync.Pool{New: func() any {
	b := new(batch)
	b.spans = b.spanRoom[:0]
	return b
}}

func newBatch(pq *partitionQueue, now time.Time) *batch {
	b := batchPool.Get().(*batch)
	*b = batch{queue: pq, data: record.Begin(b.data), spans: b.spans[:0], created: now}
	return b
}

func (b *batch) recycle() {
	if cap(b.data) <= maxReusedBytes {
		batchPool.Put(b)
	}
}

// add appends r, which is the ith record of call k.
func (b *batch) add(k *call, i int, r *record.Record, pinned bool) {
	b.data = b.data.Append(r)
	b.count++
	k.receipt.setPartition(i, b.queue.partition)
	if n := len(b.spans); n > 0 {
		last := &b.spans[n-1]
		if last.call == k && int(last.first+last.count) == i && last.pinned == pinned {
			last.count++
			return
		}
	}
	b.spans = append(b.spans, span{call: k, first: int32(i), count: 1, pinned: pinned})
}

func (b *batch) awaitsSending() bool { return b.state == batchOpen || b.state == batchWaiting }

// abandoned reports whether every call with a record in the batch has stopped waiting.
func (b *batch) abandoned() bool {
	return !slices.ContainsFunc(b.spans, func(s span) bool { return !s.call.abandoned })
}

// close lets no more records into the batch. If records with no key were going
// to this batch, they move on to the next partition.
func (b *batch) close() {
	tq := b.queue.topic
	if b.state == batchOpen && tq.sticky == b.queue.partition {
		tq.sticky = (tq.sticky + 1) % len(tq.partitions)
	}
	b.state = batchWaiting
}

// markInFlight begins an attempt to send the batch.
func (b *batch) markInFlight() {
	pq := b.queue
	b.close()
	if !b.sealed {
		b.sealed = true
		b.data.Seal(pq.topic.producerID, pq.nextSequence, b.count)
		pq.nextSequence = record.NextSequence(pq.nextSequence, int64(b.count))
	}
	b.state = batchInFlight
	pq.inFlight++
	pq.topic.inFlight++
}

// markAnswered ends the attempt that markInFlight began.
func (b *batch) markAnswered(err error) {
	b.state = batchWaiting
	b.queue.inFlight--
	b.queue.topic.inFlight--
	b.unknown = b.unknown || inDoubt(err)
}

// resolveBatch gives a batch's final outcome to the calls that its records came
// from. If err is nil, offset is that of the first record.
func (p *producer) resolveBatch(b *batch, offset int64, err error) {
	b.state = batchResolved
	for _, s := range b.spans {
		if err == nil {
			s.call.receipt.setOffsets(int(s.first), int(s.count), offset)
			offset += int64(s.count)
		}
		p.resolveRecords(s.call, int(s.count), err, b.unknown)
	}
	clear(b.spans)
}
