package weir

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

const (
	largestReply = limits.FrameCeiling + limits.FetchBytes + limits.FrameSlack
	writePiece   = 256 << 10 // a larger frame is written in pieces, each a sign of life
	keptBuffer   = 2 << 20   // a larger buffer is not kept for reuse
)

// A link is one connection. Requests are written by the goroutines that make
// them, and answers are handed out by the link's one reader.
type link struct {
	addr   string
	socket net.Conn
	conn   net.Conn // socket, or TLS over it
	in     *bufio.Reader
	limits wire.Welcome

	calls chan struct{} // a token for each call under way
	heard atomic.Bool   // there was a sign of life since the watcher last looked
	busy  atomic.Bool   // the reader is delivering a part, and so hears nothing
	dead  chan struct{}
	tasks sync.WaitGroup

	writing sync.Mutex // guards out and last, and keeps frames whole
	out     []byte
	last    uint32 // correlation number

	mu      sync.Mutex // guards pending and cause
	pending map[uint32]*exchange
	cause   error // why the link is dead
}

// An exchange is a request that awaits its answer. Its functions run on the
// reader, so they must not wait for the link.
type exchange struct {
	reply wire.Message
	part  func(body []byte) error // may keep body; an error ends the link
	done  func(error)
}

// send writes a request. If it returns nil, x.done is called exactly once.
func (l *link) send(t wire.Type, request wire.Message, x *exchange) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.last++; l.last == 0 { // 0 stands for the connection itself
		l.last++
	}
	// Encode first: once the exchange is pending, the request's memory may be reused.
	frame := wire.AppendFrame(l.out[:0], t, l.last, request)
	if cap(frame) <= keptBuffer {
		l.out = frame
	}
	if size := len(frame) - wire.HeaderSize; size > int(l.limits.FrameBytes) {
		return errcode.New(errcode.Limit, "a %s request of %d bytes is over the broker's frame limit of %d", t, size, l.limits.FrameBytes)
	}
	l.mu.Lock()
	cause := l.cause
	if cause == nil {
		l.pending[l.last] = x
	}
	l.mu.Unlock()
	if cause != nil {
		return l.lost(cause, errcode.Retry)
	}
	for len(frame) > 0 {
		n, err := l.conn.Write(frame[:min(len(frame), writePiece)])
		if err != nil {
			l.kill(err)
			break
		}
		if frame = frame[n:]; len(frame) > 0 {
			l.heard.Store(true)
		}
	}
	return nil
}

// call makes a request and waits for its answer. After an error, reply must not
// be read: a late answer may still be written to it.
func (l *link) call(ctx context.Context, t wire.Type, request, reply wire.Message) error {
	if ctx.Err() != nil {
		return interrupted(ctx, nil)
	}
	select {
	case l.calls <- struct{}{}:
	case <-ctx.Done():
		return interrupted(ctx, nil)
	}
	answer := make(chan error, 1)
	x := &exchange{reply: reply, done: func(err error) { <-l.calls; answer <- err }}
	// The write may be stuck behind a large produce, and ctx must still end the call.
	go func() {
		if err := l.send(t, request, x); err != nil {
			x.done(err)
		}
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return l.lost(ctx.Err(), errcode.Unknown)
	}
}

// share is 1/n of the requests that the broker lets a connection have in flight.
// Beyond them it stops reading, and would miss heartbeats.
func (l *link) share(n int) int { return max(int(l.limits.InFlight)/n, 1) }

// Read feeds l.in. Any byte is a sign of life, even in the middle of a frame.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.conn.Read(p)
	l.heard.Store(true)
	return n, err
}

// readFrame returns the next frame. The body of a part is the caller's to keep;
// any other is good until the next read.
func (l *link) readFrame(limit uint32) (wire.Header, []byte, error) {
	head, err := l.next(wire.HeaderSize)
	if err != nil {
		return wire.Header{}, nil, err
	}
	header := wire.ParseHeader(head)
	if header.Length > limit {
		return header, nil, errcode.New(errcode.Malformed, "%s sent a frame of %d bytes, and the limit is %d", l.addr, header.Length, limit)
	}
	if header.Type != wire.TypePart && int(header.Length) <= l.in.Size() {
		body, err := l.next(int(header.Length))
		return header, body, err
	}
	body := make([]byte, header.Length)
	_, err = io.ReadFull(l.in, body)
	return header, body, err
}

func (l *link) next(n int) ([]byte, error) {
	b, err := l.in.Peek(n)
	if err == nil {
		_, err = l.in.Discard(n)
	}
	return b, err
}

func (l *link) readFrames() {
	var err error
	for err == nil {
		err = l.deliver()
	}
	l.kill(err)
	l.mu.Lock()
	pending, cause := l.pending, l.cause
	l.pending = nil
	l.mu.Unlock()
	for _, x := range pending {
		x.done(l.lost(cause, errcode.Unknown))
	}
}

// deliver reads one frame and hands it to its exchange.
func (l *link) deliver() error {
	header, body, err := l.readFrame(largestReply)
	if err != nil {
		return err
	}
	l.mu.Lock()
	x := l.pending[header.Correlation]
	if header.Type != wire.TypePart {
		delete(l.pending, header.Correlation)
	}
	l.mu.Unlock()
	switch {
	case x == nil && header.Type == wire.TypeError:
		return decodeFailure(body)
	case x == nil, header.Type == wire.TypePart && x.part == nil:
		return errors.New("it answered a request that was not made")
	case header.Type == wire.TypePart:
		l.busy.Store(true)
		defer l.busy.Store(false)
		return x.part(body)
	case header.Type == wire.TypeError:
		x.done(decodeFailure(body))
		return nil
	case header.Type == wire.TypeReply:
		err = wire.Decode(body, x.reply)
	default:
		err = fmt.Errorf("it sent a frame of type %s", header.Type)
	}
	if err != nil {
		x.done(l.lost(err, errcode.Unknown))
		return err
	}
	x.done(nil)
	return nil
}

func decodeFailure(body []byte) error {
	var f wire.Failure
	if err := wire.Decode(body, &f); err != nil {
		return err
	}
	return f.Err
}

// watch pings a broker that owes an answer, and ends the link if it stays
// silent. It counts ticks rather than time, so that a process that was itself
// frozen does not blame the broker.
func (l *link) watch(silence time.Duration, member bool) {
	const ticks = 4
	ticker := time.NewTicker(silence / ticks)
	defer ticker.Stop()
	var pinging atomic.Bool
	ping := &exchange{reply: &wire.Empty{}, done: func(error) { pinging.Store(false) }}
	for quiet := 0; ; {
		select {
		case <-l.dead:
			return
		case <-ticker.C:
		}
		l.mu.Lock()
		owed := len(l.pending) > 0
		l.mu.Unlock()
		if quiet++; l.heard.Swap(false) || l.busy.Load() || !owed {
			quiet = 0
		}
		if quiet == ticks-1 { // the last sign of life came up to a tick before the first of these
			l.kill(fmt.Errorf("no answer for %v", silence))
			return
		}
		if (member || quiet > 0) && !pinging.Swap(true) {
			// The write may block, and the count must go on. It fails only on a dead link.
			l.tasks.Go(func() { _ = l.send(wire.TypeHeartbeat, &wire.Empty{}, ping) })
		}
	}
}

func (l *link) lost(cause error, class errcode.Class) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("it closed the connection")
	}
	return &errcode.Error{Code: errcode.Unavailable, Class: class, Message: fmt.Sprintf("lost the broker at %s: %v", l.addr, cause)}
}

func (l *link) alive() bool {
	select {
	case <-l.dead:
		return false
	default:
		return true
	}
}

// kill ends the link. The reader then fails what is pending.
func (l *link) kill(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil {
		l.cause = cause
		close(l.dead)
		l.hangUp()
	}
}

// hangUp closes the socket under any TLS, whose polite goodbye could block. Only
// an answer says that a request took effect, so an error here tells nothing.
func (l *link) hangUp() { _ = l.socket.Close() }

// close ends the link, and returns once every exchange is done.
func (l *link) close() {
	l.kill(ErrClosed)
	l.tasks.Wait()
}
