package kafka

// Kafka has no request for a seek. A tool that resets a group sends the same commit
// as a consumer that chooses its own partitions, and that may commit after each record.

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/broker"
)

// seekLogPause is how long a connection's further commits to a group go unlogged, if they only go forward.
const seekLogPause = time.Minute

// lastSeek is the last commit from outside a group that a connection has logged.
type lastSeek struct {
	group string
	at    time.Time
}

// logSeek logs a commit from outside a group, unless it looks like a consumer's progress.
func (c *conn) logSeek(group string, moves []broker.Move) {
	moved := slices.ContainsFunc(moves, func(m broker.Move) bool { return m.To != m.From })
	back := slices.ContainsFunc(moves, func(m broker.Move) bool { return m.To < m.From })
	recent := c.lastSeek.group == group && time.Since(c.lastSeek.at) < seekLogPause
	if back || moved && !recent {
		c.lastSeek = lastSeek{group, time.Now()}
		c.LogSeek(group, moves)
	}
}
