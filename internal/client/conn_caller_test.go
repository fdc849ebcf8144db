package client

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// A script is a connection, and the broker's end of it for a test to write to.
type script struct {
	t      *testing.T
	ctx    context.Context
	cn     *conn
	broker net.Conn
}

func newScript(t *testing.T) *script {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &script{t: t, ctx: ctx}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.ok(err)
	defer func() { s.ok(listener.Close()) }()

	dialed := make(chan error)
	go func() {
		c := &Client{config: Config{RetryFor: time.Minute}, addresses: newAddressBook([]string{listener.Addr().String()})}
		var err error
		s.cn, err = c.dial(ctx, time.Hour, false)
		dialed <- err
	}()
	s.broker, err = listener.Accept()
	s.ok(err)
	s.say(wire.AppendFrame(nil, wire.TypeReply, 1, &wire.Welcome{FrameBytes: 1 << 20, InFlight: 8}))
	s.ok(<-dialed)
	t.Cleanup(func() {
		s.cn.close()
		_ = s.broker.Close() // a test may have closed it
	})
	return s
}

func (s *script) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *script) say(data []byte) {
	s.t.Helper()
	_, err := s.broker.Write(data)
	s.ok(err)
}

// ask writes a request. It returns the frame that answers it with size bytes, and
// a function that waits until those bytes have been delivered.
func (s *script) ask(size int) (correlation uint32, answer []byte, await func()) {
	var reply wire.Chunk
	done := make(chan error, 1)
	correlation, err := s.cn.write(wire.TypeHeartbeat, &wire.Empty{}, &exchange{reply: &reply, onDone: func(err error) { done <- err }})
	s.ok(err)
	answer = wire.AppendFrame(nil, wire.TypeReply, correlation, &wire.Chunk{Data: make([]byte, size)})
	return correlation, answer, func() {
		s.t.Helper()
		select {
		case err := <-done:
			s.ok(err)
		case <-s.ctx.Done():
			s.t.Fatal("the answer was never delivered")
		}
		if len(reply.Data) != size {
			s.t.Fatalf("got an answer of %d bytes, want %d", len(reply.Data), size)
		}
	}
}

// becomeReader makes requests until readLoop stands aside, and takes readMu.
func (s *script) becomeReader() {
	for !s.cn.readMu.TryLock() {
		correlation, answer, await := s.ask(1)
		s.cn.callerWouldRead.Store(true)
		s.say(answer)
		s.cn.readAnswer(s.ctx, correlation)
		await()
	}
}

// yield leaves what is owed to readLoop, as readAnswer does.
func (s *script) yield() {
	s.cn.readMu.Unlock()
	signal(s.cn.wakeReadLoop)
}

func TestACallerThatGivesUpLeavesTheFrameWhole(t *testing.T) {
	for _, arrived := range []int{0, 4, wire.HeaderSize, wire.HeaderSize + 10} {
		s := newScript(t)
		s.becomeReader()
		_, answer, await := s.ask(100)
		s.say(answer[:arrived])
		ctx, cancel := context.WithTimeout(s.ctx, 5*time.Millisecond)
		s.cn.deliverSmall(ctx)
		cancel()
		s.yield()
		s.say(answer[arrived:])
		await()
	}
}

func TestACallerDeliversOnlyWhatFitsItsBuffer(t *testing.T) {
	for size, left := range map[int]bool{100: false, 20 << 10: true} {
		s := newScript(t)
		s.becomeReader()
		_, answer, await := s.ask(size)
		s.say(answer)
		s.cn.deliverSmall(s.ctx)
		if s.cn.owed() != left {
			t.Errorf("an answer of %d bytes was left to readLoop: %v, want %v", size, !left, left)
		}
		s.yield()
		await()
	}
}

func TestACallerDoesNotWaitForAnotherRequestsAnswer(t *testing.T) {
	s := newScript(t)
	s.becomeReader()
	mine, answer, await := s.ask(1)
	_, otherAnswer, awaitOther := s.ask(2)
	s.say(answer)
	s.cn.deliverSmall(s.ctx) // as if another goroutine had been the reader
	s.cn.readMu.Unlock()
	await()

	s.cn.readAnswer(s.ctx, mine)
	s.ok(s.ctx.Err())
	s.say(otherAnswer)
	awaitOther()
}

func TestAConnectionThatCallersLeftNoticesItsEnd(t *testing.T) {
	s := newScript(t)
	s.becomeReader()
	s.cn.readMu.Unlock()
	s.ok(s.broker.(*net.TCPConn).CloseWrite())
	s.ok(s.broker.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err := io.Copy(io.Discard, s.broker) // until the client closes its end
	s.ok(err)
	if s.cn.alive() {
		t.Error("the connection is still thought to be alive")
	}
}
