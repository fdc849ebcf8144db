package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

const (
	maxReplyBytes = limits.FrameCeiling + limits.FetchBytes + limits.FrameSlack
	// maxWriteBytes splits a large frame into several writes, so that each can
	// count as a sign of life.
	maxWriteBytes = 256 << 10
	// maxReusedBytes is the size of the largest buffer that is kept for reuse.
	maxReusedBytes = 2 << 20
	// maxLentBytes is the same for a part. It has room for a fetch of 2 MiB.
	maxLentBytes = 3 << 20
)

// A conn is one connection to the broker. Requests are written by the goroutines
// that make them, and answers are handed out by one reader at a time: readLoop,
// or a caller that waits for its own answer (conn_caller.go).
type conn struct {
	addr   string
	socket net.Conn
	stream net.Conn // socket, or TLS over it
	limits wire.Welcome

	roundTrip time.Duration // how long the socket took to connect
	sentToken bool          // the hello had a token

	readMu          sync.Mutex // held by the reader; guards in and lent
	in              *bufio.Reader
	lent            []byte        // the memory of the last part, if lendsParts
	lendsParts      atomic.Bool   // no onPart keeps its body, so one buffer serves them all
	callerWouldRead atomic.Bool   // readAnswer was called since readLoop last looked
	wakeReadLoop    chan struct{} // gets a token when an answer is owed that no caller will read

	callSlots  chan struct{} // holds a token for each call under way
	heard      atomic.Bool   // there was a sign of life since the last tick of monitor
	delivering atomic.Bool   // the reader is delivering a part, and so cannot hear the broker
	dead       chan struct{} // closed by kill
	tasks      sync.WaitGroup

	writeMu     sync.Mutex // guards out and correlation, and keeps frames whole
	out         []byte
	correlation uint32 // of the last request

	mu      sync.Mutex           // guards pending and cause
	pending map[uint32]*exchange // by correlation number
	cause   error                // why the connection is dead
}

// An exchange is a request that awaits its answer. Its functions run on the
// reader, so they must not wait for the connection.
type exchange struct {
	reply  wire.Message
	onPart func(body []byte) error // may keep body, unless conn.lendsParts; an error ends the connection
	onDone func(error)
}

// send writes a request. If it returns nil, x.onDone is called exactly once.
func (cn *conn) send(t wire.Type, request wire.Message, x *exchange) error {
	_, err := cn.write(t, request, x)
	signal(cn.wakeReadLoop)
	return err
}

// write is send for a caller that goes on to readAnswer.
func (cn *conn) write(t wire.Type, request wire.Message, x *exchange) (correlation uint32, err error) {
	cn.writeMu.Lock()
	defer cn.writeMu.Unlock()
	cn.correlation++
	if cn.correlation == 0 { // 0 stands for the connection itself
		cn.correlation++
	}
	// Encode first: once the exchange is pending, the request's memory may be reused.
	frame := wire.AppendFrame(cn.out[:0], t, cn.correlation, request)
	if cap(frame) <= maxReusedBytes {
		cn.out = frame
	}
	if size := len(frame) - wire.HeaderSize; size > int(cn.limits.FrameBytes) {
		return 0, errcode.New(errcode.Limit, "a %s request of %d bytes is over the broker's frame limit of %d", t, size, cn.limits.FrameBytes)
	}

	cn.mu.Lock()
	cause := cn.cause
	if cause == nil {
		cn.pending[cn.correlation] = x
	}
	cn.mu.Unlock()
	if cause != nil {
		return 0, cn.lostError(cause, errcode.Retry)
	}

	for len(frame) > 0 {
		n, err := cn.stream.Write(frame[:min(len(frame), maxWriteBytes)])
		if err != nil {
			cn.kill(err)
			break
		}
		frame = frame[n:]
		if len(frame) > 0 {
			cn.heard.Store(true)
		}
	}
	return cn.correlation, nil
}

// owed reports whether any request awaits its answer.
func (cn *conn) owed() bool {
	cn.mu.Lock()
	defer cn.mu.Unlock()
	return len(cn.pending) > 0
}

func (cn *conn) isPending(correlation uint32) bool {
	cn.mu.Lock()
	defer cn.mu.Unlock()
	return cn.pending[correlation] != nil
}

// call makes a request and waits for its answer. After an error, reply must not
// be read: a late answer may still be written to it.
func (cn *conn) call(ctx context.Context, t wire.Type, request, reply wire.Message) error {
	if ctx.Err() != nil {
		return interrupted(ctx, nil)
	}
	select {
	case cn.callSlots <- struct{}{}:
	case <-ctx.Done():
		return interrupted(ctx, nil)
	}
	answer := make(chan error, 1)
	x := &exchange{reply: reply, onDone: func(err error) {
		<-cn.callSlots
		answer <- err
	}}
	// The write may be stuck behind a large produce, and ctx must still end the call.
	go func() {
		if err := cn.send(t, request, x); err != nil {
			x.onDone(err)
		}
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return cn.lostError(ctx.Err(), errcode.Unknown)
	}
}

// inFlightShare is 1/n of the requests that the broker lets a connection have in
// flight. Beyond that limit the broker stops reading, and would miss heartbeats.
func (cn *conn) inFlightShare(n int) int { return max(int(cn.limits.InFlight)/n, 1) }

// Read fills cn.in. Any byte is a sign of life, even in the middle of a frame.
func (cn *conn) Read(p []byte) (int, error) {
	n, err := cn.stream.Read(p)
	if n > 0 {
		cn.heard.Store(true)
	}
	return n, err
}

// readFrame returns the next frame. The caller may keep the body of a part, unless
// cn.lendsParts. Any other body is valid until the next read.
func (cn *conn) readFrame(limit uint32) (wire.Header, []byte, error) {
	head, err := cn.readBuffered(wire.HeaderSize)
	if err != nil {
		return wire.Header{}, nil, err
	}
	header := wire.ParseHeader(head)
	if header.Length > limit {
		return header, nil, errcode.New(errcode.Malformed, "%s sent a frame of %d bytes, and the limit is %d", cn.addr, header.Length, limit)
	}
	if header.Type != wire.TypePart && int(header.Length) <= cn.in.Size() {
		body, err := cn.readBuffered(int(header.Length))
		return header, body, err
	}
	body := cn.newBody(header)
	_, err = io.ReadFull(cn.in, body)
	return header, body, err
}

// newBody returns memory for a frame's body.
func (cn *conn) newBody(header wire.Header) []byte {
	size := int(header.Length)
	if header.Type != wire.TypePart || !cn.lendsParts.Load() || size > maxLentBytes {
		return make([]byte, size)
	}
	cn.lent = slices.Grow(cn.lent[:0], size)
	return cn.lent[:size]
}

// readBuffered returns the next n bytes, in the memory of cn.in.
func (cn *conn) readBuffered(n int) ([]byte, error) {
	b, err := cn.in.Peek(n)
	if err == nil {
		_, err = cn.in.Discard(n)
	}
	return b, err
}

// readLoop is the usual reader. When the connection ends, it fails the pending
// exchanges. It keeps readMu then, as nothing more may be read.
func (cn *conn) readLoop() {
	cn.readMu.Lock()
	var err error
	for err == nil {
		err = cn.deliver()
		if err == nil && cn.callerWouldRead.Swap(false) {
			err = cn.standAside()
		}
	}
	cn.kill(err)
	cn.mu.Lock()
	pending, cause := cn.pending, cn.cause
	cn.pending = nil
	cn.mu.Unlock()
	for _, x := range pending {
		x.onDone(cn.lostError(cause, errcode.Unknown))
	}
}

// deliver reads one frame and hands it to its exchange.
func (cn *conn) deliver() error {
	header, body, err := cn.readFrame(maxReplyBytes)
	if err != nil {
		return err
	}
	cn.mu.Lock()
	x := cn.pending[header.Correlation]
	if header.Type != wire.TypePart {
		delete(cn.pending, header.Correlation)
	}
	cn.mu.Unlock()

	switch {
	case header.Correlation == 0 && header.Type == wire.TypePart: // a sign of life, while the broker reads a slow frame
		return nil
	case x == nil && header.Type == wire.TypeError:
		return decodeFailure(body)
	case x == nil, header.Type == wire.TypePart && x.onPart == nil:
		return errors.New("it answered a request that was not made")
	case header.Type == wire.TypePart:
		cn.delivering.Store(true)
		defer cn.delivering.Store(false)
		return x.onPart(body)
	case header.Type == wire.TypeError:
		x.onDone(decodeFailure(body))
		return nil
	case header.Type == wire.TypeReply:
		err = wire.Decode(body, x.reply)
	default:
		err = fmt.Errorf("it sent a frame of type %s", header.Type)
	}
	if err != nil {
		x.onDone(cn.lostError(err, errcode.Unknown))
		return err
	}
	x.onDone(nil)
	return nil
}

func decodeFailure(body []byte) error {
	var f wire.Failure
	if err := wire.Decode(body, &f); err != nil {
		return err
	}
	return f.Err
}

// lostError is the error of a request that the connection could not see through.
func (cn *conn) lostError(cause error, class errcode.Class) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("it closed the connection")
	}
	return &errcode.Error{Code: errcode.Unavailable, Class: class, Message: fmt.Sprintf("lost the broker at %s: %v", cn.addr, cause)}
}

func (cn *conn) alive() bool {
	select {
	case <-cn.dead:
		return false
	default:
		return true
	}
}

// kill ends the connection. readLoop then fails the pending exchanges.
func (cn *conn) kill(cause error) {
	cn.mu.Lock()
	defer cn.mu.Unlock()
	if cn.cause == nil {
		cn.cause = cause
		close(cn.dead)
		cn.closeSocket()
	}
}

// closeSocket bypasses TLS, whose closing alert could block. It ignores the
// error, because only an answer says whether a request took effect.
func (cn *conn) closeSocket() { _ = cn.socket.Close() }

// close ends the connection, and returns once every exchange is done.
func (cn *conn) close() {
	cn.kill(ErrClosed)
	cn.tasks.Wait()
}
