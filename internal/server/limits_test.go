package server

import (
	"errors"
	"math"
	"os"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// hearsNothing wants no frame for a while. A slow machine can make it pass wrongly, but not fail.
func (c raw) hearsNothing() {
	c.t.Helper()
	check(c.t, c.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("a request past the limit was answered: %v", err)
	}
	check(c.t, c.SetReadDeadline(time.Now().Add(time.Minute)))
}

func TestOnlySoManyRequestsAreInFlight(t *testing.T) {
	s, disk, topic := serve(t, limits.Limits{})
	c := greet(t, s)
	_, release := disk.StallSyncs()
	defer release()
	for range limits.InFlight - 1 {
		c.send(wire.TypeProduce, 2, produceOf(topic, 10))
	}
	c.ping()
	c.send(wire.TypeProduce, 2, produceOf(topic, 10))
	c.send(wire.TypeHeartbeat, 3, &wire.Empty{})
	c.hearsNothing()
	release()
	for range limits.InFlight + 1 {
		if h, body := c.next(); h.Type != wire.TypeReply {
			t.Fatalf("got %+v %q", h, body)
		}
	}
}

func TestRequestsWaitAtMaxBufferBytes(t *testing.T) {
	s, disk, topic := serve(t, limits.Limits{BufferBytes: limits.Limits{}.FrameBytes()})
	c := greet(t, s)
	_, release := disk.StallSyncs()
	defer release()
	one := produceOf(topic, 1).Batches[0]
	var large wire.Produce // its results alone take more than the limit, until the disk has synced
	for range (limits.Limits{}).FrameBytes() / batchBytes * 2 {
		large.Batches = append(large.Batches, one)
	}
	c.send(wire.TypeProduce, 2, &large)
	c.ping()
	var frames []byte
	frames = wire.AppendFrame(frames, wire.TypeProduce, 2, &large)
	frames = wire.AppendFrame(frames, wire.TypeHeartbeat, 3, &wire.Empty{})
	written := make(chan error, 1)
	go func() {
		_, err := c.Write(frames)
		written <- err
	}()
	c.hearsNothing()
	release()
	for range 3 {
		if h, body := c.next(); h.Type != wire.TypeReply {
			t.Fatalf("got %+v %q", h, body)
		}
	}
	check(t, <-written)
}

func TestALongWaitIsCutShort(t *testing.T) {
	if short, long := waitFor(5), waitFor(math.MaxUint32); short != 5*time.Millisecond || long != limits.FetchWait {
		t.Errorf("the waits are %v and %v", short, long)
	}
}
