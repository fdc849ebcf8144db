package client

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// maxInlineBytes is what an idle socket takes without blocking, and so what a
// caller may write itself and still obey its context.
const maxInlineBytes = 64 << 10

// A produceRequest is one Produce frame and its answer.
type produceRequest struct {
	exchange
	body    wire.Produce
	answer  wire.Produced
	batches []*batch
}

// sendOrWake gets new batches on their way. If writing them cannot block, the
// calling goroutine writes them and reads the answer. Otherwise the sender writes
// them. p.mu is held, and sendOrWake releases it.
func (p *producer) sendOrWake(ctx context.Context) {
	cn := p.client.shared.Load()
	var correlation uint32
	if p.inFlight == 0 && p.bufferedBytes <= maxInlineBytes && p.retryErr == nil && cn.alive() {
		correlation, _ = p.write(cn)
	}
	p.wakeSenderIfNeeded()
	p.mu.Unlock()
	if correlation != 0 {
		cn.readAnswer(ctx, correlation)
	}
}

func (p *producer) wakeSenderIfNeeded() {
	if len(p.ready) > 0 || len(p.stale) > 0 {
		signal(p.wakeSender)
	}
}

// sendLoop is the sender. It runs until ctx ends.
func (p *producer) sendLoop(ctx context.Context) {
	defer close(p.senderDone)
	retry := p.client.newRetrier(forever) // each batch has its own deadline
	for ctx.Err() == nil {
		worked, err := p.step(ctx)
		switch {
		case err != nil:
			_ = retry.wait(ctx, err) // the batches have been given the error already
		case worked:
			retry.succeeded()
		default:
			select {
			case <-p.wakeSender:
			case <-ctx.Done():
			}
		}
	}
}

// step does the sender's next piece of work, if there is any: it reconnects,
// looks up a stale topic, or sends a request. An error asks for a backoff.
func (p *producer) step(ctx context.Context) (worked bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.retryErr; err != nil {
		p.retryErr = nil
		return false, err
	}
	stale := slices.IndexFunc(p.stale, func(tq *topicQueue) bool { return tq.inFlight == 0 })
	cn := p.client.shared.Load()
	switch {
	case stale < 0 && len(p.ready) == 0:
		return false, nil
	case !cn.alive():
		p.mu.Unlock()
		_, err = p.client.connect(ctx)
		p.mu.Lock()
	case stale >= 0:
		err = p.refreshTopic(ctx, cn, p.stale[stale])
	default:
		_, worked = p.write(cn)
		signal(cn.wakeReadLoop)
		return worked, nil
	}
	if err != nil && ctx.Err() == nil {
		p.handleUnreachable(err)
	}
	return true, err
}

// handleUnreachable tells every queue that the broker could not be reached.
func (p *producer) handleUnreachable(err error) {
	now := time.Now()
	for _, tq := range p.topics {
		if !transient(err) {
			p.failTopic(tq, err)
			continue
		}
		for _, pq := range tq.partitions {
			if len(pq.batches) > 0 {
				pq.lastErr = err
				p.expireBatches(pq, now)
			}
		}
	}
	// Leave the sender no work for queues that are empty now.
	p.ready = slices.DeleteFunc(p.ready, func(pq *partitionQueue) bool {
		pq.ready = pq.nextToSend() != nil
		return !pq.ready
	})
	for _, tq := range slices.Clone(p.stale) {
		if tq.empty() {
			p.forgetTopic(tq)
		}
	}
}

// write writes one request, if a batch is ready and another request is allowed,
// and reports whether it tried. The correlation is 0 unless an answer is owed.
// p.mu is held, but is released during the write.
func (p *producer) write(cn *conn) (correlation uint32, tried bool) {
	if p.writing || p.inFlight >= cn.inFlightShare(2) {
		return 0, false
	}
	r := p.newRequest()
	p.fillRequest(r, int(cn.limits.FrameBytes))
	if len(r.batches) == 0 {
		p.freeRequests = append(p.freeRequests, r)
		return 0, false
	}
	p.writing = true
	p.inFlight++
	p.mu.Unlock()
	correlation, err := cn.write(wire.TypeProduce, &r.body, &r.exchange)
	if err != nil {
		r.onDone(err)
	}
	p.mu.Lock()
	p.writing = false
	return correlation, true
}

func (p *producer) newRequest() *produceRequest {
	if last := len(p.freeRequests) - 1; last >= 0 {
		r := p.freeRequests[last]
		p.freeRequests = p.freeRequests[:last]
		return r
	}
	r := new(produceRequest)
	r.reply = &r.answer
	r.onDone = func(err error) { p.handleAnswer(r, err) }
	return r
}

// fillRequest takes batches from the ready queues, the longest waiting first.
func (p *producer) fillRequest(r *produceRequest, frameBytes int) {
	const entryBytes = 32 // at most, around each batch
	room := min(frameBytes, 2*maxBatchBytes) - entryBytes
	for i, pq := range p.ready {
		for b := pq.nextToSend(); b != nil; b = pq.nextToSend() {
			room -= len(b.data) + entryBytes
			if len(r.batches) > 0 && (room < 0 || len(r.batches) == limits.ListLength) {
				p.ready = slices.Delete(p.ready, 0, i)
				return
			}
			b.markInFlight()
			r.batches = append(r.batches, b)
			r.body.Batches = append(r.body.Batches, wire.ProduceBatch{
				Topic:     pq.topic.ID,
				Partition: int32(pq.partition),
				Oldest:    pq.batches[0].data.Sequence(),
				Batch:     b.data,
			})
		}
		pq.ready = false
	}
	p.ready = p.ready[:0]
}

// handleAnswer gives each batch of a request its result, and recycles the request.
func (p *producer) handleAnswer(r *produceRequest, err error) {
	if err == nil && len(r.answer.Results) != len(r.batches) {
		err = errcode.New(errcode.Internal, "the broker answered %d batches with %d results", len(r.batches), len(r.answer.Results))
	}
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		r.growTopics()
	}
	for i, b := range r.batches {
		if err != nil {
			p.handleResult(b, 0, err, now)
		} else if result := r.answer.Results[i]; result.Err != nil {
			p.handleResult(b, 0, result.Err, now)
		} else {
			p.handleResult(b, result.Offset, nil, now)
		}
	}
	clear(r.batches)
	clear(r.body.Batches)
	r.batches, r.body.Batches = r.batches[:0], r.body.Batches[:0]
	p.freeRequests = append(p.freeRequests, r)

	p.inFlight--
	if p.inFlight == 0 {
		p.broadcastChange()
	}
	p.wakeSenderIfNeeded()
}

// growTopics follows the numbers of partitions in the answer. It is a loop of its
// own for speed: the batches and their queues have left the cache while the broker
// worked, and a loop this short lets the processor fetch many of them at once.
func (r *produceRequest) growTopics() {
	for i, b := range r.batches {
		if result := &r.answer.Results[i]; result.Err == nil {
			b.queue.topic.grow(int(result.Partitions))
		}
	}
}
