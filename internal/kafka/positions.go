package kafka

// A fetch names only a topic and an offset. Here the broker notices the two ways in which
// that offset can have lost its meaning: the records have expired, or the topic is another.

import (
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
)

// rememberedTopics bounds how many topics, overtaken partitions and groups a connection remembers.
const rememberedTopics = 1000

// positions is what a connection remembers of its fetches and commits.
type positions struct {
	topics    map[string]uint64           // the identity that each name had
	overtaken map[*broker.Partition]int64 // the start, when a fetch was last refused for lying before it
	lone      map[string]string           // the groups that it has committed for without joining, and under which ReaderName
}

func (c *conn) readerName() string { return broker.ReaderName(c.client(), c.RemoteAddr()) }

// checkSameTopic holds up a member that is still at its place in a deleted topic of the
// same name. It is about to be told to join again, and then reads the new one from its start.
func (c *conn) checkSameTopic(t *broker.Topic) error {
	id, known := c.positions.topics[t.Name]
	if known && id == t.ID {
		return nil
	}
	if known {
		switch stale, found := c.members.holdsOlder(c.readerName(), t); {
		case stale:
			return errcode.New(errcode.Unavailable, "topic %q has been made again, and this member must join again before it reads", t.Name)
		case !found:
			c.Listeners.Logger.Warn("a Kafka consumer that is in no group reads a topic that has been made again, and may skip its first records",
				"client", c.RemoteAddr(), "topic", t.Name)
		}
	}
	if c.positions.topics == nil {
		c.positions.topics = map[string]uint64{}
	}
	if known || len(c.positions.topics) < rememberedTopics {
		c.positions.topics[t.Name] = t.ID
	}
	return nil
}

// holdsOlder reports whether a member with that name believes that it has a place in an
// older topic with t's name. found says whether it is a member for that topic at all.
func (ms *members) holdsOlder(reader string, t *broker.Topic) (stale, found bool) {
	for _, m := range ms.list() {
		m.mu.Lock()
		if m.reader == reader && !m.Ended() {
			found = found || m.subscribesTo(t.Name)
			for p, h := range m.held {
				// A cooperative member's claim to the old partition stands as one to the new, under no grant.
				stale = stale || p.Topic.Name == t.Name && (p.Topic.ID != t.ID || h.grant == 0)
			}
		}
		m.mu.Unlock()
	}
	return stale, found
}

// noteOvertaken follows the refusal of a fetch as out of range.
func (f *fetch) noteOvertaken(s *source) {
	start, _ := s.partition.Range()
	if s.offset < 0 || s.offset >= start {
		return
	}
	f.broker.NoteGap(f.reader, s.partition, s.offset, start)
	if f.positions.overtaken == nil || len(f.positions.overtaken) >= rememberedTopics {
		f.positions.overtaken = map[*broker.Partition]int64{}
	}
	f.positions.overtaken[s.partition] = start
}

// noteResumed counts what has expired between such a refusal and the consumer's next fetch.
func (f *fetch) noteResumed(p *broker.Partition, offset int64) {
	refusedAt, was := f.positions.overtaken[p]
	if !was {
		return
	}
	delete(f.positions.overtaken, p)
	start, _ := p.Range()
	if end := min(offset, start); end > refusedAt {
		f.broker.NoteGap(f.reader, p, refusedAt, end)
	}
}

func (c *conn) noteLoneCommit(group string) {
	if c.positions.lone == nil {
		c.positions.lone = map[string]string{}
	}
	if len(c.positions.lone) < rememberedTopics {
		c.positions.lone[group] = c.readerName()
	}
}

// endLoneCommits follows the end of the connection. What expires from then on has no reader.
func (c *conn) endLoneCommits() {
	for group, reader := range c.positions.lone {
		c.broker.EndConsumer(group, reader)
	}
}
