package weir

// A record waits in a batch, and a batch in its partition's lane:
//
//	open ---> waiting <---> flying ---> resolved
//
// What must stay true:
//
//   - A batch is numbered when it is first sent and never changes again, so that
//     the broker can know a repeat.
//   - Only the first limits.Window batches of a lane are ever sent, counted from
//     the oldest that is unresolved: the broker remembers no more.
//   - Only an answer, or the loss of the link, resolves a flying batch.
//
// The producer's mutex guards all that is in this file.

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

const batchBytes = 512 << 10

// An outbox holds what is on its way to one topic.
type outbox struct {
	topicMeta
	producer uint64
	lanes    []*lane
	turn     int // the lane that records with no key go to
	flying   int
	stale    bool // the broker disagrees with topicMeta: send nothing until it is read again

	maxBytes, maxCount int // of a batch
}

func newOutbox(topic topicMeta) *outbox {
	s := topic.settings
	t := &outbox{topicMeta: topic, producer: rand.Uint64() | 1<<63, maxCount: math.MaxInt32} //nolint:gosec // it need only be unique
	// Retention removes whole segments, so a batch must not be what sizes them.
	bytes := min(batchBytes, s.SegmentBytes)
	if s.RetentionBytes > 0 {
		bytes = min(bytes, max(s.RetentionBytes/s.Partitions/16, 4<<10))
	}
	t.maxBytes = int(bytes)
	if s.Capacity > 0 {
		t.maxCount = int(min(s.Capacity, math.MaxInt32))
	}
	if s.Rejects() { // a batch waits for room for all of it, and must not need the topic empty
		t.maxCount = max(1, t.maxCount/8)
	}
	t.grow(int(s.Partitions))
	t.turn = rand.N(len(t.lanes)) //nolint:gosec // so that short-lived producers spread out too
	return t
}

func (t *outbox) grow(partitions int) {
	for len(t.lanes) < min(partitions, limits.ListLength) {
		t.lanes = append(t.lanes, &lane{outbox: t, partition: len(t.lanes)})
	}
}

// trouble is what holds the topic's records back, if anything does.
func (t *outbox) trouble() error {
	for _, ln := range t.lanes {
		if ln.trouble != nil && len(ln.batches) > 0 {
			return ln.trouble
		}
	}
	return nil
}

type lane struct {
	outbox    *outbox
	partition int
	batches   []*batch // from the oldest unresolved
	sequence  uint32   // for the next batch to be numbered
	flying    int
	listed    bool      // in producer.ready
	trouble   error     // why the last attempt failed; while set, batches go one at a time
	progress  time.Time // when a batch was last acknowledged
}

type batchState uint8

const (
	open batchState = iota
	waiting
	flying
	resolved
)

type batch struct {
	lane     *lane
	data     record.Batch
	count    int
	runs     []run // whose records they are, in order
	born     time.Time
	state    batchState
	numbered bool
	unknown  bool  // an attempt may have stored it
	refusal  error // stands, unless the topic turns out to have changed
}

// A run is consecutive records of one call.
type run struct {
	call         *call
	first, count int32
	pinned       bool // the caller chose the partition
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) abandoned() bool {
	return !slices.ContainsFunc(b.runs, func(r run) bool { return !r.call.abandoned })
}

// close lets no more records into the batch, and passes the turn on.
func (b *batch) close() {
	if t := b.lane.outbox; b.state == open && t.turn == b.lane.partition {
		t.turn = (t.turn + 1) % len(t.lanes)
	}
	b.state = waiting
}

// place adds a call's ith record to the batch where it belongs.
func (p *producer) place(t *outbox, k *call, i int, r *record.Record, pinned *int) {
	size := r.Size()
	var b *batch
	switch {
	case pinned != nil:
		b = p.batchFor(t.lanes[*pinned], size)
	case r.Key != nil:
		b = p.batchFor(t.lanes[keyPartition(r.Key, len(t.lanes))], size)
	default:
		if b = t.lanes[t.turn].openBatch(size); b == nil {
			b = p.batchFor(t.lanes[t.turn], size) // the turn may have just passed
		}
	}
	b.data = b.data.Append(r)
	b.count++
	k.positions[i].Partition = b.lane.partition
	if n := len(b.runs); n > 0 {
		if last := &b.runs[n-1]; last.call == k && int(last.first+last.count) == i && last.pinned == (pinned != nil) {
			last.count++
			return
		}
	}
	b.runs = append(b.runs, run{call: k, first: int32(i), count: 1, pinned: pinned != nil})
}

// openBatch returns the lane's last batch if it can take size more bytes, and
// otherwise closes it.
func (ln *lane) openBatch(size int) *batch {
	if len(ln.batches) == 0 {
		return nil
	}
	b := ln.batches[len(ln.batches)-1]
	if b.state != open {
		return nil
	}
	if b.count >= ln.outbox.maxCount || len(b.data)+size > ln.outbox.maxBytes {
		b.close()
		return nil
	}
	return b
}

func (p *producer) batchFor(ln *lane, size int) *batch {
	b := ln.openBatch(size)
	if b == nil {
		b = batches.Get().(*batch)
		*b = batch{lane: ln, data: record.Begin(b.data), runs: b.runs[:0], born: time.Now()}
		ln.batches = append(ln.batches, b)
		p.list(ln)
	}
	return b
}

// sendable returns the next batch that may be sent now, or nil.
func (ln *lane) sendable() *batch {
	window := limits.Window
	if ln.trouble != nil {
		window = 1
	}
	if ln.outbox.stale || ln.flying >= window {
		return nil
	}
	for _, b := range ln.batches[:min(window, len(ln.batches))] {
		if b.state < flying {
			return b
		}
	}
	return nil
}

// list puts the lane before the sender, if it has something to send.
func (p *producer) list(ln *lane) {
	if !ln.listed && ln.sendable() != nil {
		ln.listed = true
		p.ready = append(p.ready, ln)
	}
}

func (b *batch) takeOff() {
	ln := b.lane
	if b.close(); !b.numbered {
		b.numbered = true
		b.data.Seal(ln.outbox.producer, ln.sequence, b.count)
		ln.sequence = record.NextSequence(ln.sequence, int64(b.count))
	}
	b.state = flying
	ln.flying++
	ln.outbox.flying++
}

// land takes the answer to one attempt at a batch.
func (p *producer) land(b *batch, offset int64, err error, now time.Time) {
	ln, t := b.lane, b.lane.outbox
	b.state = waiting
	ln.flying--
	t.flying--
	b.unknown = b.unknown || inDoubt(err)
	switch code := codeOf(err); {
	case err == nil:
		if ln.progress = now; b == ln.batches[0] {
			ln.trouble = nil
		}
		p.finish(b, offset, nil)
	case transient(err):
		// "Out of order" only echoes the trouble of an earlier batch.
		if code != errcode.OutOfOrder || ln.trouble == nil {
			ln.trouble = err
		}
		// The broker itself paces the attempts at a full topic.
		if code != errcode.OutOfOrder && code != errcode.TopicFull {
			p.setback = err
		}
		p.expire(ln, now)
	case code == errcode.UnknownTopic, b.count > 1 && (code == errcode.Limit || code == errcode.Invalid):
		b.refusal = err // the topic may have been made again, or its capacity lowered
		p.markStale(t)
	default:
		p.finish(b, 0, err)
	}
	p.tidy(ln)
}

// expire gives up on the batches that have been held back for too long, or that
// nobody waits for.
func (p *producer) expire(ln *lane, now time.Time) {
	patience := p.client.retryFor
	stuck := now.Sub(ln.progress) >= patience
	p.drop(ln, ln.trouble, func(b *batch) bool { return stuck && now.Sub(b.born) >= patience || b.abandoned() })
}

// drop fails the batches that match, apart from those that are flying.
func (p *producer) drop(ln *lane, err error, match func(*batch) bool) {
	for _, b := range ln.batches {
		if b.state < flying && match(b) {
			p.finish(b, 0, err)
		}
	}
	p.tidy(ln)
}

func anyBatch(*batch) bool { return true }

func (p *producer) finish(b *batch, offset int64, err error) {
	b.state = resolved
	for _, r := range b.runs {
		if err == nil {
			for i := range r.count {
				r.call.positions[r.first+i].Offset = offset
				offset++
			}
		}
		p.resolve(r.call, int(r.count), err, b.unknown)
	}
	clear(b.runs)
}

// tidy removes resolved batches, but for those that hold a place in the window.
func (p *producer) tidy(ln *lane) {
	front := true
	ln.batches = slices.DeleteFunc(ln.batches, func(b *batch) bool {
		if b.state != resolved || b.numbered && !front {
			front = false
			return false
		}
		if cap(b.data) <= keptBuffer {
			batches.Put(b)
		}
		return true
	})
	p.list(ln)
}
