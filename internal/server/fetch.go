package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

var smallSpans = sync.Pool{New: func() any { return new([limits.SmallFrame]byte) }}

// fetch is a request for records. A connection serves one at a time, and each
// holds one piece of one segment at a time: that is all that a consumer which
// has stopped reading can cost.
type fetch struct {
	wire.Fetch
	c       *conn
	r       request
	endWait context.CancelFunc
	done    chan struct{}
}

// lastFetch is what a connection keeps of its newest fetch, to end it when the next one comes.
type lastFetch struct {
	endWait context.CancelFunc
	done    chan struct{}
}

func (c *conn) startFetch(r request, body []byte) error {
	f := &fetch{c: c, r: r, done: make(chan struct{})}
	if err := wire.Decode(body, &f.Fetch); err != nil {
		return err
	}
	var ctx context.Context
	ctx, f.endWait = context.WithTimeout(c.ctx, waitFor(f.WaitMs))
	r.charge.Polling(f.endWait)
	previous := c.lastFetch
	c.lastFetch = lastFetch{f.endWait, f.done}
	c.workers.Go(func() {
		defer close(f.done)
		defer f.endWait()
		if previous.done != nil {
			previous.endWait()
			<-previous.done
		}
		changed, err := f.serve(ctx)
		c.reply(r, &wire.Fetched{Changed: changed}, err)
	})
	return nil
}

func waitFor(ms uint32) time.Duration {
	return min(time.Duration(ms)*time.Millisecond, limits.FetchWait)
}

// serve sends what there is, or else waits to be woken by a sync.
func (f *fetch) serve(ctx context.Context) (changed bool, err error) {
	var wake chan struct{}
	for {
		topics := f.c.b.Changed()
		changed = f.watchedChanged()
		if sent, err := f.sendAll(); sent || changed || err != nil || ctx.Err() != nil {
			return changed, err
		}
		if wake == nil { // and then look again, so that no sync falls between the look and the wait
			wake = make(chan struct{}, 1)
			defer f.watch(wake)()
			continue
		}
		select {
		case <-wake:
		case <-topics:
		case <-ctx.Done():
			return false, nil
		}
	}
}

func (f *fetch) watch(wake chan struct{}) (unwatch func()) {
	var watched []*broker.Partition
	for _, from := range f.From {
		if p, err := f.c.partition(access.Consume, from.Topic, from.Partition); err == nil {
			p.Watch(wake)
			watched = append(watched, p)
		}
	}
	return func() {
		for _, p := range watched {
			p.Unwatch(wake)
		}
	}
}

func (f *fetch) watchedChanged() bool {
	for _, w := range f.Watch {
		if t, err := f.c.topic(access.Consume, w.Topic); err != nil || len(t.Partitions()) != int(w.Partitions) {
			return true
		}
	}
	return false
}

// sendAll sends a part for each partition that has records or an error.
func (f *fetch) sendAll() (sent bool, err error) {
	budget := max(1, min(int64(f.MaxBytes), limits.FetchBytes))
	for _, from := range f.From {
		size, err := f.send(from, min(budget, int64(f.PartitionBytes)))
		if err != nil {
			return true, err
		}
		sent = sent || size > 0
		budget -= size
		if budget <= 0 {
			break
		}
	}
	return sent, nil
}

// send returns about how many bytes it sent. Its error is the connection's.
func (f *fetch) send(from wire.FetchFrom, maxBytes int64) (int64, error) {
	c, part := f.c, wire.FetchPart{Topic: from.Topic, Partition: from.Partition}
	refuse := func(err error) (int64, error) {
		part.Err, part.Size, part.Batches = c.failure(f.r, err), 0, nil
		return 1, c.queuePart(f.r, &part)
	}
	p, err := c.partition(access.Consume, from.Topic, from.Partition)
	if err != nil {
		return refuse(err)
	}
	span, err := p.Read(from.Offset, maxBytes)
	if span == nil && err == nil {
		return 0, nil
	}
	part.Start, part.End = p.Range()
	if err != nil {
		return refuse(err)
	}
	defer span.Close()
	part.Size = int32(span.Size())
	p.RecordsOut.Add(span.To.Offset - from.Offset)
	p.BytesOut.Add(span.Size())

	if span.Size() <= limits.SmallFrame {
		buf, _ := smallSpans.Get().(*[limits.SmallFrame]byte)
		defer smallSpans.Put(buf)
		if part.Batches, err = span.AppendTo(buf[:0]); err != nil {
			return refuse(err)
		}
		return span.Size(), c.queuePart(f.r, &part)
	}
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if err = errors.Join(c.flush(wire.AppendFrameHead(nil, wire.TypePart, f.r.correlation, &part, int(part.Size))), span.Copy(c.Peer)); err != nil {
		c.Close() // half a frame has gone, so nothing can follow it
	}
	return span.Size(), err
}
