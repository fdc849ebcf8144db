package listener

// The log's record of who skipped or destroyed records: each seek, purge and
// deletion has a line, which is the same whatever protocol asked.

import (
	"fmt"
	"strings"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
)

// loggedMoves is the most partitions that one line lists.
const loggedMoves = 64

// audit logs a change, with the client that asked for it.
func (p *Peer) audit(message string, args ...any) {
	who := p.identity.get()
	p.Listeners.Logger.Info(message, append(args, "token", who.Token, "name", who.Name, "client", who.Addr, "protocol", who.Protocol)...)
}

// LogSeek logs that the client has moved a group, with a line for each run of moves in one topic.
func (p *Peer) LogSeek(group string, moves []broker.Move) {
	for len(moves) > 0 {
		topic, n := moves[0].Partition.Topic, 1
		for n < len(moves) && moves[n].Partition.Topic == topic {
			n++
		}
		p.audit("a client moved a group", "group", group, "topic", topic.Name, "moves", formatMoves(moves[:n]))
		moves = moves[n:]
	}
}

// LogPurge logs that the client has moved the starts of a topic's partitions.
func (p *Peer) LogPurge(topic string, moves []broker.Move) {
	var records int64
	for _, m := range moves {
		records += m.To - m.From
	}
	p.audit("a client purged a topic", "topic", topic, "records", records, "moves", formatMoves(moves))
}

// LogFailedPurge logs a purge that made all but the last of these moves, and may have made that.
func (p *Peer) LogFailedPurge(topic string, moves []broker.Move, cause error) {
	p.audit("a client began to purge a topic", "topic", topic, "moves", formatMoves(moves), "error", cause.Error())
}

// formatMoves writes each move as PARTITION:FROM->TO.
func formatMoves(moves []broker.Move) string {
	var words []string
	for _, m := range moves[:min(len(moves), loggedMoves)] {
		from := "none"
		if m.From >= 0 {
			from = fmt.Sprint(m.From)
		}
		words = append(words, fmt.Sprintf("%d:%s->%d", m.Partition.Index, from, m.To))
	}
	if len(moves) > loggedMoves {
		words = append(words, fmt.Sprintf("and %d more", len(moves)-loggedMoves))
	}
	return strings.Join(words, " ")
}

// DeleteTopic deletes a topic, if the client administers it.
func (p *Peer) DeleteTopic(name string) error {
	if err := p.Allow(access.Admin, name); err != nil {
		return err
	}
	if err := p.Listeners.Broker.DeleteTopic(name); err != nil {
		return err
	}
	p.audit("a client deleted a topic", "topic", name)
	return nil
}
