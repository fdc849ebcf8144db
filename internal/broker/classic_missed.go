package broker

// A Kafka consumer never reports a gap, and its fetches do not name its group. When a fetch is
// refused because records have expired, the broker finds the group by the consumer's name and
// host.

import "net"

// ReaderName identifies a Kafka consumer across its connections, as well as that can be done.
func ReaderName(client, addr string) string {
	host, _, _ := net.SplitHostPort(addr) // empty if there is none
	return client + "@" + host
}

// NoteGap counts the offsets from..to-1 as missed by the group for which reader reads a
// partition. If there are several such groups, it chooses the group whose commit is nearest
// before from.
func (b *Broker) NoteGap(reader string, p *Partition, from, to int64) {
	var nearest []string
	var nearestCommit int64
	for _, name := range b.offsets.Behind(p.Topic.ID, p.Index, from+1) {
		g := b.lockGroup(name)
		reads := g.readerOf(p) == reader
		g.unlock()
		c, _ := b.offsets.Committed(name, p.Topic.ID, p.Index)
		switch {
		case !reads || c.Offset < nearestCommit:
		case c.Offset == nearestCommit:
			nearest = append(nearest, name)
		default:
			nearest, nearestCommit = []string{name}, c.Offset
		}
	}
	for _, name := range nearest {
		g := b.lockGroup(name)
		g.noteGap(p, from, to)
		g.unlock()
	}
}

// readerOf names the partition's owner, or the consumer that commits it without joining. If there
// is neither, it returns "".
func (g *liveGroup) readerOf(p *Partition) string {
	if id, owned := g.state.Owner(p.key()); owned {
		spec := g.members[id].spec
		return ReaderName(spec.Client, spec.Addr)
	}
	return g.readings.byPartition[p.id()].consumer
}

// noteGap counts no offset twice, since a client may fetch the same offset many times.
func (g *liveGroup) noteGap(p *Partition, from, to int64) {
	r, noted := g.readings.byPartition[p.id()]
	c, committed := g.progress(p, to)
	from = max(from, r.start, c.Offset)
	if !committed || from >= to || !g.isRead(p) {
		return
	}
	if !noted {
		r.until = untilMembersLeave
	}
	r.start, r.total, r.deletion = to, c.Missed+to-from, g.pendingDeletion()
	g.note(p, r)
}

// EndConsumer records that a consumer has gone. It is for a consumer that committed for a group
// without joining the group.
func (b *Broker) EndConsumer(group, reader string) {
	g := b.lockGroup(group)
	defer g.unlock()
	for id, r := range g.readings.byPartition {
		if r.consumer == reader {
			r.consumer = ""
			g.readings.byPartition[id] = r
			g.readings.tidyAt = max(g.readings.tidyAt, r.until)
		}
	}
}
