package server

import (
	"testing"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// Each request here is answered by megabytes of errors.
func TestClientThatReadsNoRepliesIsNotReadFromAndHoldsNoBuffer(t *testing.T) {
	s, _, topic := serve(t, limits.Limits{BufferBytes: limits.Limits{}.FrameBytes(), FrameTimeout: time.Hour})
	deaf := greet(t, s)
	check(t, deaf.SetWriteBuffer(64<<10))
	request := wire.AppendFrame(nil, wire.TypeProduce, 2, &wire.Produce{Batches: make([]wire.ProduceBatch, limits.ListLength)})
	for sent := 0; ; sent++ {
		if sent == limits.InFlight/2 {
			t.Fatalf("the broker took %d requests, and holds all their replies", sent)
		}
		check(t, deaf.SetWriteDeadline(time.Now().Add(time.Second)))
		if n, err := deaf.Write(request); err != nil {
			check(t, deaf.SetWriteDeadline(time.Time{}))
			go func() { _, _ = deaf.Write(request[n:]) }() // half a frame would hold a buffer; ends when deaf closes
			break
		}
	}
	other := greet(t, s)
	other.send(wire.TypeProduce, 2, produceOf(topic, 1<<20))
	other.expect(wire.TypeReply, 2, &wire.Produced{})
}
