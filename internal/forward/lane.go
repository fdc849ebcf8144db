package forward

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// storedPerDoubling is how many batches a lane stores before it tries larger ones again.
const storedPerDoubling = 8

// A lane is the records on their way to one partition of the destination, in order:
//
//	batches[:sent]   sent, and perhaps answered
//	batches[sent:]   to be sent, or sent again
//	queue            in no batch yet
//
// After a failure nothing is sent until every batch in flight is answered. The result
// of the oldest batch then decides, since the others could not overtake it.
type lane struct {
	route *route
	topic topicInfo
	index int32

	queue    []*run
	batches  []*batch
	sent     int
	inFlight int
	failed   bool // a batch in flight has failed

	producer uint64
	sequence uint32 // of the next batch

	maxRecords  int // in a batch; a refusal halves it, until the record at fault is alone
	storedSince int // batches, since maxRecords last changed

	pause     backoff
	pausing   bool
	held      bool       // the operator has been told that the destination takes nothing
	rejection *rejection // a record that must be dealt with before the rest go on
}

// A batch is runs that are sent together. Only its result changes.
type batch struct {
	lane     *lane
	runs     []*run
	count    int
	bytes    int
	producer uint64
	sequence uint32
	oldest   uint32  // the sequence of the lane's oldest batch, as of this attempt
	result   *result // of the last attempt; nil while that is in flight
}

func (bt *batch) add(r *run) {
	bt.runs = append(bt.runs, r)
	bt.count += r.count
	bt.bytes += r.bytes()
}

func newLane(r *route, topic topicInfo, index int32) *lane {
	return &lane{route: r, topic: topic, index: index, producer: newProducer(), maxRecords: math.MaxInt32}
}

func newProducer() uint64 { return rand.Uint64() | 1<<63 }

// busy reports whether any of the lane's records has left the queue and is not yet stored.
func (l *lane) busy() bool { return len(l.batches) > 0 || l.rejection != nil }

// nextBatch returns the batch that a lane should send now, or nil. A new one has at most
// maxBytes, unless its first run is larger, and at most maxRecords. b.mu is held.
func (b *backlog) nextBatch(l *lane, to destination, maxBytes, maxRecords int) *batch {
	switch {
	case l.failed || l.pausing || l.rejection != nil:
		return nil
	case l.sent < len(l.batches):
		return l.batches[l.sent]
	case b.stopping || l.route.stale || len(l.queue) == 0 || len(l.batches) == limits.Window:
		return nil
	}
	maxBytes = min(maxBytes, cmp.Or(l.topic.batchBytes, math.MaxInt))
	maxRecords = min(maxRecords, l.maxRecords, cmp.Or(l.topic.batchRecords, math.MaxInt))
	return b.cut(l, to, maxBytes, maxRecords)
}

// cut makes a batch of the first runs in a lane's queue. It stops before a record that
// the destination can never take, and returns nil if that record is the first. b.mu is held.
func (b *backlog) cut(l *lane, to destination, maxBytes, maxRecords int) *batch {
	bt := &batch{lane: l, producer: l.producer, sequence: l.sequence}
	for len(l.queue) > 0 {
		r := l.queue[0]
		if bt.count > 0 && (bt.bytes+r.bytes() > maxBytes || bt.count+r.count > maxRecords) {
			break
		}
		err := to.check(l.topic, r.largest)
		if r.count > 1 && (err != nil || r.count > maxRecords) {
			b.splitFirst(l, min(r.count/2, maxRecords))
			continue
		}
		if err != nil {
			if bt.count == 0 && len(l.batches) == 0 {
				l.reject(err)
				b.wake()
			}
			break
		}
		bt.add(l.pop())
	}
	if bt.count == 0 {
		return nil
	}
	l.sequence = record.NextSequence(l.sequence, int64(bt.count))
	l.batches = append(l.batches, bt)
	return bt
}

func (l *lane) pop() *run {
	r := l.queue[0]
	l.queue[0] = nil
	l.queue = l.queue[1:]
	return r
}

// splitFirst splits the first run in a lane's queue after n records. b.mu is held.
func (b *backlog) splitFirst(l *lane, n int) {
	whole := l.queue[0]
	parts := slices.Concat(whole.split(n))
	b.replace(whole, parts)
	l.queue = slices.Replace(l.queue, 0, 1, parts...)
}

// markSent begins an attempt at the batch that nextBatch returned.
func (l *lane) markSent(bt *batch) {
	bt.oldest = l.batches[0].sequence
	bt.result = nil
	l.sent++
	l.inFlight++
}

// handleResult ends an attempt at a batch. b.mu is held.
func (b *backlog) handleResult(bt *batch, res result) {
	l := bt.lane
	bt.result = &res
	l.inFlight--
	if res.outcome != stored {
		l.failed = true
	}
	if res.partitions > l.topic.partitions {
		l.route.stale = true
	}
	for l.sent > 0 && l.batches[0].result != nil && l.batches[0].result.outcome == stored {
		b.finishOldest(l)
	}
	if l.failed && l.inFlight == 0 {
		b.handleFailure(l)
	}
}

// finishOldest follows the storing of a lane's oldest batch. b.mu is held.
func (b *backlog) finishOldest(l *lane) {
	for _, r := range l.batches[0].runs {
		b.markStored(r)
	}
	l.batches = slices.Delete(l.batches, 0, 1)
	l.sent--
	l.pause = backoff{}
	l.storedSince++
	if l.storedSince == storedPerDoubling {
		l.storedSince = 0
		l.maxRecords += min(l.maxRecords, math.MaxInt32-l.maxRecords)
	}
	if l.held && len(l.queue) == 0 && len(l.batches) == 0 {
		l.held = false
		b.note.printf("topic %q partition %d at the destination has caught up", l.topic.name, l.index)
	}
}

// handleFailure acts on the failure of a lane's oldest batch, once none is in flight. b.mu is held.
func (b *backlog) handleFailure(l *lane) {
	oldest := l.batches[0]
	res := oldest.result
	l.failed = false
	l.sent = 0
	if res.prefix > 0 || res.outcome == renumber || res.outcome == refused || res.outcome == topicGone {
		b.requeue(l, res.prefix)
	}
	switch res.outcome {
	case refused:
		l.narrow(oldest.count-res.prefix, res.err)
	case topicGone:
		l.route.stale = true
	case fatal:
		l.pausing = true // for good
		b.fail(fmt.Errorf("the destination: topic %q partition %d: %w", l.topic.name, l.index, res.err))
	case blocked:
		if !l.held {
			b.note.printf("waiting for topic %q partition %d at the destination: %v", l.topic.name, l.index, res.err)
		}
		l.held = true
		b.pauseLane(l)
	default:
		b.pauseLane(l)
	}
}

// requeue undoes a lane's batches, of whose records the first prefix are stored.
// New batches come from a new producer, since a sequence is never used twice. b.mu is held.
func (b *backlog) requeue(l *lane, prefix int) {
	var runs []*run
	for _, bt := range l.batches {
		runs = append(runs, bt.runs...)
	}
	l.queue = append(runs, l.queue...)
	l.batches = nil
	l.producer = newProducer()
	l.sequence = 0
	for prefix > 0 {
		if l.queue[0].count > prefix {
			b.splitFirst(l, prefix)
		}
		r := l.pop()
		b.markStored(r)
		prefix -= r.count
	}
}

// narrow follows the refusal of the first count records in the queue.
func (l *lane) narrow(count int, err error) {
	l.storedSince = 0
	l.maxRecords = count / 2
	if count == 1 {
		l.maxRecords = math.MaxInt32
		l.reject(err)
	}
}

// pauseLane keeps a lane from sending for a while. b.mu is held.
func (b *backlog) pauseLane(l *lane) {
	l.pausing = true
	time.AfterFunc(l.pause.next(), func() {
		b.update(func() { l.pausing = false })
	})
}
