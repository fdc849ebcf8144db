package server

import (
	"strings"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// connectionBytes is what one connection takes in a status, at most: its entries in two
// lists, and its name, its token's name and its address in a frame that grows by copying.
const connectionBytes = 256 + 4*(2*limits.NameBytes+64)

func (c *conn) status(r request, _ *wire.Empty) (wire.Message, error) {
	if !c.Pass.AllowsAll(access.Admin) { // it names other people's clients and tokens
		return nil, errcode.New(errcode.Forbidden, "token %q lacks the right (admin) to all topics, which the status needs", c.Pass.Name())
	}
	answer := wire.Status{
		Version:  c.Listeners.Version,
		Format:   envelope.Version,
		UptimeMs: c.Listeners.Uptime().Milliseconds(),
		Problems: c.problems(),
	}
	free, err := c.b.Free()
	if err != nil { // which is one of the problems
		free = -1
	}
	answer.FreeBytes = free

	if err := c.reserve(r, namesCost(answer.Problems...)+c.Listeners.Connections()*connectionBytes); err != nil {
		return nil, err
	}
	clients := c.Listeners.Clients()
	answer.Open = uint32(len(clients))
	answer.Connections = make([]wire.Connection, min(len(clients), limits.ListLength))
	for i := range answer.Connections {
		client := clients[i]
		name := strings.ToValidUTF8(client.Name, "?")
		answer.Connections[i] = wire.Connection{Name: name, Addr: client.Addr, Token: client.Token, Protocol: client.Protocol}
	}
	return &answer, nil
}
