package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

// replyQueueBytes is how much may wait for a client before its requests are no longer read.
const replyQueueBytes = 256 << 10

// replyHold is the longest that a reply waits for another frame, to share its write.
const replyHold = 10 * time.Millisecond

// replyQueue holds frames until they can be sent, so that whoever answers a request
// (a partition's syncer, say) never waits for a slow client, and answers that
// are ready together leave in one write. It is bounded by the requests in flight,
// and past replyQueueBytes no more are read.
type replyQueue struct {
	writeMu      sync.Mutex // held to write to the peer; guards the spares
	spare        []byte
	spareAnswers []*listener.Charge

	mu        sync.Mutex // guards the rest
	out       []byte
	answers   []*listener.Charge // of the requests that out finishes
	due       bool               // out has a reply that is not being held
	holding   bool               // a call of endHold is to come
	corked    bool               // the reader is about to flush, so the writer need not wake
	abandoned bool               // nothing more will be sent
	wake      chan struct{}
}

// reply finishes a request, with m or else with err. It does not block.
func (c *conn) reply(r request, m wire.Message, err error) {
	kind := wire.TypeReply
	if err != nil {
		kind, m = wire.TypeError, &wire.Failure{Err: c.failure(r, err)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queueReply(r, kind, m)
	c.markDue()
}

// holdReply is reply for a request that a Part is likely to follow at once. The reply
// leaves with the connection's next frame, or after replyHold if there is none.
func (c *conn) holdReply(r request, m wire.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queueReply(r, wire.TypeReply, m)
	switch {
	case len(c.answers) > 1: // the client may be running out of requests in flight
		c.markDue()
	case !c.holding:
		c.holding = true
		time.AfterFunc(replyHold, c.endHold)
	}
}

// endHold sends whichever reply is being held. One timer serves many holds, so it may cut a later one short.
func (c *conn) endHold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = false
	if len(c.answers) > 0 {
		c.markDue()
	}
}

// markDue has the queued replies sent now. It needs mu.
func (c *conn) markDue() {
	c.due = true
	if !c.corked {
		c.wakeWriter()
	}
}

// queueReply needs mu.
func (c *conn) queueReply(r request, kind wire.Type, m wire.Message) {
	if c.abandoned {
		r.charge.Release()
		return
	}
	queued := len(c.out)
	c.out = wire.AppendFrame(c.out, kind, r.correlation, m)
	r.charge.Resize(len(c.out) - queued) // only the frame is left of the request
	c.answers = append(c.answers, r.charge)
}

// failure is err as the client gets it, or nil.
func (c *conn) failure(r request, err error) *errcode.Error {
	if errors.Is(err, context.Canceled) {
		err = errcode.New(errcode.Unavailable, "the broker is stopping, or the connection is closing")
	}
	e := errcode.From(err)
	if e != nil {
		c.Listeners.OnError(r.kind.String(), e.Code)
		c.Doubt() // the next leader may have the topic, or the offset
	}
	return e
}

// part sends a Part frame, and waits until the client has room for it.
func (c *conn) part(r request, m wire.Message) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.mu.Lock()
	c.out = wire.AppendFrame(c.out, wire.TypePart, r.correlation, m)
	c.mu.Unlock()
	return c.flush(nil)
}

// queuePart adds a small Part frame, to leave with what follows it. It waits
// for the client only once enough has collected.
func (c *conn) queuePart(r request, m wire.Message) error {
	c.mu.Lock()
	c.out = wire.AppendFrame(c.out, wire.TypePart, r.correlation, m)
	waiting := len(c.out)
	c.mu.Unlock()
	if waiting < limits.SmallFrame {
		return nil
	}
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return c.flush(nil)
}

func (c *conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *conn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = true
}

// uncork sends what the request just read has answered. If the client has no
// other request waiting, the reader does so itself, which saves a hand-off.
func (c *conn) uncork() {
	c.mu.Lock()
	c.corked = false
	due, full := c.due, len(c.out) > replyQueueBytes
	c.mu.Unlock()
	switch {
	case !due:
	case full:
		c.writeMu.Lock()
		defer c.writeMu.Unlock()
		_ = c.flush(nil) // a failure closes the peer, which the reader will notice
	case !c.Buffered() && c.writeMu.TryLock():
		defer c.writeMu.Unlock()
		_ = c.flush(nil) // a failure closes the peer, which the reader will notice
	default:
		c.wakeWriter()
	}
}

func (c *conn) writer(stop <-chan struct{}) {
	for {
		select {
		case <-c.wake:
			c.writeMu.Lock()
			_ = c.flush(nil) // a failure closes the peer, which the reader will notice
			c.writeMu.Unlock()
		case <-stop:
			return
		}
	}
}

// flush sends all that is waiting, and after it last. It needs writeMu.
func (c *conn) flush(last []byte) (err error) {
	c.mu.Lock()
	out, answers := append(c.out, last...), c.answers
	c.out, c.answers = c.spare[:0], c.spareAnswers[:0]
	c.due = false
	c.mu.Unlock()
	if len(out) > 0 {
		_, err = c.Write(out)
	}
	c.spare = out
	if cap(out) > 2*limits.SmallFrame {
		c.spare = nil
	}
	for _, charge := range answers {
		charge.Release()
		<-c.slots
	}
	c.spareAnswers = answers
	return err
}

// abandonReplies gives back the memory of the replies that a closed connection
// has not sent, and of those that are still to come.
func (c *conn) abandonReplies() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, charge := range c.answers {
		charge.Release()
	}
	c.out, c.answers, c.abandoned = nil, nil, true
}
