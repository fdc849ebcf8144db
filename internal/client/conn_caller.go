package client

// A caller that reads its own answer.
//
// When readLoop hands an answer to a waiting caller, the runtime wakes a second
// thread, which costs about as much as a round trip on loopback. So while callers
// make one request at a time, readLoop stands aside and each of them reads for
// itself. Whoever holds cn.readMu is the reader.
//
// What must stay true: while an answer is owed, a caller is about to read it, or
// readLoop is reading or has been woken.

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// asideTick is how often readLoop, while it stands aside, checks that callers are
// still reading. A connection that nobody reads cannot notice that the broker has gone.
const asideTick = 5 * time.Millisecond

// readAnswer follows write. It delivers the next frame on the caller's goroutine
// if nobody else is reading, and leaves all that is still owed to readLoop.
func (cn *conn) readAnswer(ctx context.Context, correlation uint32) {
	cn.callerWouldRead.Store(true)
	if cn.readMu.TryLock() {
		if cn.isPending(correlation) {
			cn.deliverSmall(ctx)
		}
		cn.readMu.Unlock()
	}
	if cn.owed() {
		signal(cn.wakeReadLoop)
	}
}

// deliverSmall delivers the next frame, unless ctx ends first or the frame is
// larger than cn.in. It never consumes a part of a frame.
func (cn *conn) deliverSmall(ctx context.Context) {
	var interrupt sync.WaitGroup
	interrupt.Add(1)
	unhook := context.AfterFunc(ctx, func() {
		defer interrupt.Done()
		cn.setReadDeadline(time.Unix(1, 0))
	})
	whole, err := cn.bufferFrame()
	if !unhook() {
		interrupt.Wait()
		cn.setReadDeadline(time.Time{})
	}
	if whole {
		err = cn.deliver()
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		cn.kill(err)
	}
}

// bufferFrame waits until all of the next frame is in cn.in, if it fits there.
func (cn *conn) bufferFrame() (whole bool, err error) {
	head, err := cn.in.Peek(wire.HeaderSize)
	if err != nil {
		return false, err
	}
	size := wire.HeaderSize + int64(wire.ParseHeader(head).Length)
	if size > int64(cn.in.Size()) {
		return false, nil
	}
	_, err = cn.in.Peek(int(size))
	return err == nil, err
}

func (cn *conn) setReadDeadline(t time.Time) {
	if err := cn.socket.SetReadDeadline(t); err != nil {
		cn.kill(err)
	}
}

// standAside lets callers read, if no answer is owed. It returns when readLoop is
// the reader again, with the cause if the connection died meanwhile.
func (cn *conn) standAside() error {
	select {
	case <-cn.wakeReadLoop: // owed, below, covers whatever the token was for
	default:
	}
	if cn.owed() {
		return nil
	}
	cn.readMu.Unlock()
	cn.waitUntilNeeded()
	cn.readMu.Lock()

	cn.mu.Lock()
	defer cn.mu.Unlock()
	return cn.cause
}

// waitUntilNeeded returns once readLoop is woken, or callers have stopped reading.
func (cn *conn) waitUntilNeeded() {
	ticker := time.NewTicker(asideTick)
	defer ticker.Stop()
	for {
		select {
		case <-cn.wakeReadLoop:
			return
		case <-cn.dead:
			return
		case <-ticker.C:
			if !cn.callerWouldRead.Swap(false) {
				return
			}
		}
	}
}
