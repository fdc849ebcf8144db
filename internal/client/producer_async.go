package client

import (
	"cmp"
	"context"
)

// ProduceAsync queues records and returns. If it returns nil, callbackLoop calls
// done exactly once, unless done is nil.
func ProduceAsync[P Position, R ~Record[H], H Header](ctx context.Context, c *Client, topic string, done func([]P, error), records []R) error {
	p := c.producer
	k, receipt := newCall[P]()
	k.async = true
	receipt.callback = done
	receipt.positions = unacknowledged(receipt.positions, len(records))
	if err := enqueue(ctx, p, topic, k, records); err != nil {
		return c.public(err, false)
	}
	*p.asyncTail = k
	p.asyncTail = &k.next
	p.asyncAccepted++
	if len(records) == 0 {
		signal(p.wakeCallbacks)
	}
	p.mu.Unlock()
	signal(p.wakeSender)
	return nil
}

// Flush waits for the callbacks of all earlier calls of ProduceAsync, and returns
// their first failure since the last Flush.
func (c *Client) Flush(ctx context.Context) error {
	if err := c.producer.drain(ctx); err != nil {
		return c.public(err, true)
	}
	return c.producer.takeAsyncErr()
}

// callbackLoop runs the callbacks of ProduceAsync, in the order of the calls,
// until the producer is closed.
func (p *producer) callbackLoop() {
	defer close(p.callbacksDone)
	var calls []*call
	for {
		p.mu.Lock()
		p.releaseReported(calls)
		calls = p.popResolved(calls[:0])
		closed := p.closed
		p.mu.Unlock()

		for _, k := range calls {
			k.receipt.runCallback(p.client.public(k.err, k.unknown))
		}
		if len(calls) == 0 {
			if closed {
				return
			}
			<-p.wakeCallbacks
		}
	}
}

// popResolved moves the resolved calls at the head of the list to the end of calls.
func (p *producer) popResolved(calls []*call) []*call {
	for p.asyncHead != nil && p.asyncHead.unresolved == 0 {
		k := p.asyncHead
		p.asyncHead = k.next
		calls = append(calls, k)
		if k.err != nil {
			p.asyncErr = p.client.public(cmp.Or(p.asyncErr, k.err), k.unknown)
		}
	}
	if p.asyncHead == nil {
		p.asyncTail = &p.asyncHead
	}
	return calls
}

// releaseReported frees the buffer space of calls whose callbacks have returned.
func (p *producer) releaseReported(calls []*call) {
	for _, k := range calls {
		p.bufferedBytes -= k.bytes
		p.asyncReported++
		k.recycle()
	}
	p.broadcastChange()
}

// drain waits for the callbacks of the calls of ProduceAsync made so far.
func (p *producer) drain(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	target := p.asyncAccepted
	for p.asyncReported < target {
		if err := p.waitForChange(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) takeAsyncErr() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.asyncErr
	p.asyncErr = nil
	return err
}
