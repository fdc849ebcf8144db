package weir

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// inlineBytes is what an idle socket takes without blocking, and so what a
// caller may write itself and still obey its context.
const inlineBytes = 64 << 10

// A producer sends what is in the lanes (lane.go) over the shared link.
//
// There is no linger timer. A lone Produce writes its own request, and otherwise
// the sender goroutine writes all that has gathered since its last write: batches
// grow exactly when the broker is the slower side.
type producer struct {
	client       *Client
	wake         chan struct{} // for the sender
	finished     chan struct{} // for the reporter
	senderDone   chan struct{}
	reporterDone chan struct{}

	mu        sync.Mutex // guards the rest, and every outbox, lane and unsettled call
	topics    map[string]*outbox
	ready     []*lane   // those that may have a batch to send
	stale     []*outbox // those whose topic must be looked up again
	writing   bool      // one goroutine writes at a time, which keeps batches in order
	requests  int       // in flight
	spare     []*request
	setback   error // an attempt failed, so the sender should pause
	converter converter
	closed    bool

	buffered int           // bytes
	changed  chan struct{} // closed when buffered or reported changes, or requests reaches 0; nil if nobody waits

	firstAsync         *call // those not yet reported, in order
	lastAsync          **call
	accepted, reported uint64 // asynchronous calls
	failure            error  // the first of theirs since the last Flush
}

// A request is one Produce frame and its answer.
type request struct {
	exchange
	body    wire.Produce
	answer  wire.Produced
	batches []*batch
}

func startProducer(c *Client) *producer {
	p := &producer{
		client: c, topics: map[string]*outbox{},
		wake: make(chan struct{}, 1), finished: make(chan struct{}, 1),
		senderDone: make(chan struct{}), reporterDone: make(chan struct{}),
	}
	p.lastAsync = &p.firstAsync
	go p.run(c.life)
	go p.report()
	return p
}

// stop fails what is left. The link is closed by now, so only a caller that was
// about to write can have a request out, and that write fails at once.
func (p *producer) stop() error {
	<-p.senderDone
	p.mu.Lock()
	for p.requests > 0 {
		_ = p.await(context.Background()) // only a context could fail it
	}
	p.closed = true
	for _, t := range p.topics {
		p.fail(t, ErrClosed)
	}
	p.announce()
	p.mu.Unlock()
	signal(p.finished)
	select {
	case <-p.reporterDone:
		return p.takeFailure()
	case <-time.After(time.Second):
		return public(errors.New("a callback of ProduceAsync has not returned"), true)
	}
}

func (p *producer) fail(t *outbox, err error) {
	for _, ln := range t.lanes {
		p.drop(ln, err, anyBatch)
	}
}

// sendOrWake gets new batches on their way, by the caller's own hand if that
// cannot block. p.mu is held.
func (p *producer) sendOrWake() {
	if l := p.client.shared.Load(); p.requests == 0 && p.buffered <= inlineBytes && p.setback == nil && l.alive() {
		p.send(l)
	}
	p.wakeIfNeeded()
}

func (p *producer) wakeIfNeeded() {
	if len(p.ready) > 0 || len(p.stale) > 0 {
		signal(p.wake)
	}
}

// run is the sender.
func (p *producer) run(ctx context.Context) {
	defer close(p.senderDone)
	retry := p.client.retrier(forever) // each batch has its own deadline
	for ctx.Err() == nil {
		worked, err := p.step(ctx)
		switch {
		case err != nil:
			_ = retry.wait(ctx, err) // step has told the batches
		case worked:
			retry.succeeded()
		default:
			select {
			case <-p.wake:
			case <-ctx.Done():
			}
		}
	}
}

// step does the sender's next piece of work, if there is any.
func (p *producer) step(ctx context.Context) (worked bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err, p.setback = p.setback, nil; err != nil {
		return false, err
	}
	i := slices.IndexFunc(p.stale, func(t *outbox) bool { return t.flying == 0 })
	l := p.client.shared.Load()
	switch {
	case i < 0 && len(p.ready) == 0:
		return false, nil
	case !l.alive():
		p.mu.Unlock()
		_, err = p.client.connect(ctx)
		p.mu.Lock()
	case i >= 0:
		err = p.refresh(ctx, l, p.stale[i])
	default:
		return p.send(l), nil
	}
	if err != nil && ctx.Err() == nil {
		p.unreachable(err)
	}
	return true, err
}

// unreachable tells every lane that the broker could not be reached.
func (p *producer) unreachable(err error) {
	now := time.Now()
	for _, t := range p.topics {
		if !transient(err) {
			p.fail(t, err)
			continue
		}
		for _, ln := range t.lanes {
			if len(ln.batches) > 0 {
				ln.trouble = err
				p.expire(ln, now)
			}
		}
	}
	p.ready = slices.DeleteFunc(p.ready, func(ln *lane) bool {
		ln.listed = ln.sendable() != nil
		return !ln.listed
	})
	for _, t := range slices.Clone(p.stale) {
		if !slices.ContainsFunc(t.lanes, func(ln *lane) bool { return len(ln.batches) > 0 }) {
			p.forget(t)
		}
	}
}

// send writes one request, if there is anything to send and leave to send it.
// p.mu is held, but let go during the write.
func (p *producer) send(l *link) bool {
	if p.writing || p.requests >= l.share(2) {
		return false
	}
	r := p.newRequest()
	if p.gather(r, int(l.limits.FrameBytes)); len(r.batches) == 0 {
		p.spare = append(p.spare, r)
		return false
	}
	p.writing = true
	p.requests++
	p.mu.Unlock()
	if err := l.send(wire.TypeProduce, &r.body, &r.exchange); err != nil {
		r.done(err)
	}
	p.mu.Lock()
	p.writing = false
	return true
}

func (p *producer) newRequest() *request {
	if n := len(p.spare) - 1; n >= 0 {
		r := p.spare[n]
		p.spare = p.spare[:n]
		return r
	}
	r := new(request)
	r.reply, r.done = &r.answer, func(err error) { p.answered(r, err) }
	return r
}

// gather fills a request from the ready lanes, the longest waiting first.
func (p *producer) gather(r *request, frameBytes int) {
	const entryBytes = 32 // at most, around each batch
	room := min(frameBytes, 2*batchBytes) - entryBytes
	for i, ln := range p.ready {
		for b := ln.sendable(); b != nil; b = ln.sendable() {
			room -= len(b.data) + entryBytes
			if len(r.batches) > 0 && (room < 0 || len(r.batches) == limits.ListLength) {
				p.ready = slices.Delete(p.ready, 0, i)
				return
			}
			b.takeOff()
			r.batches = append(r.batches, b)
			r.body.Batches = append(r.body.Batches, wire.ProduceBatch{
				Topic: ln.outbox.id, Partition: int32(ln.partition), Oldest: ln.batches[0].data.Sequence(), Batch: b.data,
			})
		}
		ln.listed = false
	}
	p.ready = p.ready[:0]
}

func (p *producer) answered(r *request, err error) {
	if err == nil && len(r.answer.Results) != len(r.batches) {
		err = errcode.New(errcode.Internal, "the broker answered %d batches with %d results", len(r.batches), len(r.answer.Results))
	}
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, b := range r.batches {
		if err != nil {
			p.land(b, 0, err, now)
		} else if result := r.answer.Results[i]; result.Err != nil {
			p.land(b, 0, result.Err, now)
		} else {
			b.lane.outbox.grow(int(result.Partitions))
			p.land(b, result.Offset, nil, now)
		}
	}
	clear(r.batches)
	clear(r.body.Batches)
	r.batches, r.body.Batches = r.batches[:0], r.body.Batches[:0]
	p.spare = append(p.spare, r)
	if p.requests--; p.requests == 0 {
		p.announce()
	}
	p.wakeIfNeeded()
}
