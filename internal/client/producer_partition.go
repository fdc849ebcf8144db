package client

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// A partitionQueue holds one partition's batches, in order. The producer's mutex
// guards it.
//
// Only the first limits.Window batches are ever sent, counted from the oldest
// that is unresolved, because the broker remembers no more than that.
type partitionQueue struct {
	topic        *topicQueue
	partition    int
	batches      []*batch  // from the oldest unresolved
	batchRoom    [2]*batch // the first memory of batches, which saves a cache miss
	nextSequence uint32
	inFlight     int       // batches
	ready        bool      // the queue is in producer.ready
	lastErr      error     // why the last attempt failed; while it is set, batches go one at a time
	lastAcked    time.Time // when a batch was last acknowledged
}

// openBatch returns the last batch if that is open and has room for size more
// bytes. Otherwise it closes the batch and returns nil.
func (pq *partitionQueue) openBatch(size int) *batch {
	if len(pq.batches) == 0 {
		return nil
	}
	b := pq.batches[len(pq.batches)-1]
	if b.state != batchOpen {
		return nil
	}
	if b.count >= pq.topic.batchRecords || len(b.data)+size > pq.topic.batchBytes {
		b.close()
		return nil
	}
	return b
}

// batchFor returns the batch for a record of call k that has size bytes, and
// starts one if need be.
func (p *producer) batchFor(pq *partitionQueue, k *call, size int) *batch {
	b := pq.openBatch(size)
	if b == nil {
		if k.queued.IsZero() {
			k.queued = time.Now()
		}
		b = newBatch(pq, k.queued)
		pq.batches = append(pq.batches, b)
		p.markReady(pq)
	}
	return b
}

// nextToSend returns the next batch that may be sent now, or nil.
func (pq *partitionQueue) nextToSend() *batch {
	window := limits.Window
	if pq.lastErr != nil {
		window = 1
	}
	if pq.topic.stale || pq.inFlight >= window {
		return nil
	}
	for _, b := range pq.batches[:min(window, len(pq.batches))] {
		if b.awaitsSending() {
			return b
		}
	}
	return nil
}

// markReady puts the queue in p.ready, if it has a batch to send.
func (p *producer) markReady(pq *partitionQueue) {
	if !pq.ready && pq.nextToSend() != nil {
		pq.ready = true
		p.ready = append(p.ready, pq)
	}
}

// handleResult acts on the outcome of one attempt to send a batch.
func (p *producer) handleResult(b *batch, offset int64, err error, now time.Time) {
	pq := b.queue
	b.markAnswered(err)
	code := CodeOf(err)
	switch {
	case err == nil:
		pq.lastAcked = now
		if b == pq.batches[0] {
			pq.lastErr = nil
		}
		p.resolveBatch(b, offset, nil)
	case transient(err):
		// "Out of order" only follows from the failure of an earlier batch.
		if code != errcode.OutOfOrder || pq.lastErr == nil {
			pq.lastErr = err
		}
		// The broker itself paces the attempts at a full topic.
		if code != errcode.OutOfOrder && code != errcode.TopicFull {
			p.retryErr = err
		}
		p.expireBatches(pq, now)
	case code == errcode.UnknownTopic, b.count > 1 && (code == errcode.Limit || code == errcode.Invalid):
		// The topic may have been made again, or its capacity lowered.
		b.rejection = err
		p.markStale(pq.topic)
	default:
		p.resolveBatch(b, 0, err)
	}
	p.removeResolved(pq)
}

// expireBatches fails the batches that have been retried for too long, and those
// that nobody waits for.
func (p *producer) expireBatches(pq *partitionQueue, now time.Time) {
	retryFor := p.client.config.RetryFor
	stuck := now.Sub(pq.lastAcked) >= retryFor
	p.failBatches(pq, pq.lastErr, func(b *batch) bool {
		return stuck && now.Sub(b.created) >= retryFor || b.abandoned()
	})
}

// failBatches fails the batches that match, apart from those in flight.
func (p *producer) failBatches(pq *partitionQueue, err error, match func(*batch) bool) {
	for _, b := range pq.batches {
		if b.awaitsSending() && match(b) {
			p.resolveBatch(b, 0, err)
		}
	}
	p.removeResolved(pq)
}

// removeResolved takes resolved batches out of the queue. A batch that was sent
// stays while an older one is unresolved, since it holds a place in the window.
func (p *producer) removeResolved(pq *partitionQueue) {
	atFront := true
	pq.batches = slices.DeleteFunc(pq.batches, func(b *batch) bool {
		if b.state != batchResolved || b.sealed && !atFront {
			atFront = false
			return false
		}
		b.recycle()
		return true
	})
	p.markReady(pq)
}
