package server

import (
	"testing"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// The topic is empty, so no delivery comes to take a held reply along.
func TestHeldReplyLeavesWithoutADelivery(t *testing.T) {
	s, _, _ := serve(t, limits.Limits{})
	c := greet(t, s)
	c.send(wire.TypeWork, 2, &wire.Work{Group: "g", Topics: []string{"t"}, SessionMs: 600_000, Slots: 4, Batch: 1})
	c.expect(wire.TypePart, 2, &wire.News{})
	for i := range uint32(4) {
		c.send(wire.TypeAnswer, 3+i, &wire.Answer{Asks: []int32{1}, Confirm: i%2 == 1})
		c.expect(wire.TypeReply, 3+i, &wire.Answered{})
	}
}
