package forward

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/limits"
)

const (
	// mostInFlight is what a link of 160 Mbit/s carries in 200 ms.
	mostInFlight = 4 << 20
	// requestBatches keeps the reply to a request small.
	requestBatches = 256
)

// A request is the batches of one call of send.
type request struct {
	batches []*batch
	bytes   int
	records int
	limited bool // more was waiting than it could take
}

// send sends batches as the window allows, until ctx ends.
func (f *forwarder) send(ctx context.Context) error {
	b := f.backlog
	for {
		allowed, err := f.destination.ready(ctx)
		if err != nil {
			return err
		}
		var req request
		changed := b.look(func() { req = b.nextRequest(f.destination, allowed) })
		if len(req.batches) == 0 {
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		began := time.Now()
		f.destination.send(ctx, req.batches, func(results []result) {
			b.update(func() { b.handleResults(req, results, time.Since(began)) })
		})
	}
}

// nextRequest takes at most one batch from each lane. b.mu is held.
func (b *backlog) nextRequest(to destination, allowed sendLimits) (req request) {
	if b.requests >= allowed.requests || b.inFlight >= b.window.bytes {
		return req
	}
	// A lone lane must be able to fill the window with the batches that it may have in flight.
	maxBytes := b.window.bytes / min(allowed.requests, limits.Window)
	var lanes []*lane
	for _, r := range b.routes {
		lanes = append(lanes, r.lanes...)
	}
	first := b.firstLane
	for i := range lanes {
		at := (first + i) % len(lanes)
		l := lanes[at]
		bt := b.nextBatch(l, to, maxBytes-req.bytes, allowed.records-req.records)
		if bt == nil {
			continue
		}
		if len(req.batches) > 0 && req.bytes+bt.bytes > maxBytes {
			req.limited = true
			break
		}
		l.markSent(bt)
		req.batches = append(req.batches, bt)
		req.bytes += bt.bytes
		req.records += bt.count
		req.limited = req.limited || len(l.queue) > 0
		b.firstLane = at + 1
		if req.bytes+runBytes > maxBytes || req.records >= allowed.records || len(req.batches) == requestBatches {
			req.limited = true
			break
		}
	}
	if len(req.batches) > 0 {
		b.requests++
		b.inFlight += req.bytes
	}
	return req
}

// handleResults ends a request. b.mu is held.
func (b *backlog) handleResults(req request, results []result, took time.Duration) {
	b.requests--
	b.inFlight -= req.bytes
	for i, bt := range req.batches {
		switch results[i].outcome {
		case stored:
			b.window.observe(bt.bytes, took, req.limited)
		case again:
			b.window.lose(bt.bytes)
		default:
		}
		b.handleResult(bt, results[i])
	}
}
