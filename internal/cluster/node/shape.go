package node

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
)

// These methods compare the storage with contents, and make its topics agree. Their callers hold applyMu.

// holds reports whether the storage has every topic of c, and reaches at least as far in every log.
func (n *Node) holds(c format.Contents) bool {
	for id, want := range c.Topics {
		if t, err := n.Storage.TopicByID(id); err != nil || t.Damage != nil || t.Settings() != settingsFor(t, want) {
			return false
		}
	}
	for _, id := range c.Logs() {
		log := n.Storage.Logs().Log(id)
		if log == nil {
			return false
		}
		if start, end := log.Range(); start < c.Extent(id).Start || end < c.Extent(id).End {
			return false
		}
	}
	return true
}

// settingsFor is what a stored topic's settings should be. A topic that is ahead keeps its partitions.
func settingsFor(t *broker.Topic, want *format.Topic) settings.Topic {
	s := settings.Topic(want.Settings)
	s.Partitions = max(s.Partitions, t.Settings().Partitions)
	return s
}

// storeTopic makes the storage's topic agree with want. Another topic of the same name gives way.
// That is either an earlier one, or a later one that the entries still to come will make again.
func (n *Node) storeTopic(id uint64, want *format.Topic) error {
	created := broker.TopicCreated{ID: id, Name: want.Name, Settings: settings.Topic(want.Settings)}
	t, err := n.Storage.TopicByID(id)
	switch {
	case err != nil:
		if err := n.deleteTopics(func(t *broker.Topic) bool { return t.Name == want.Name }); err != nil {
			return err
		}
		return n.Storage.Apply(created)
	case t.Damage != nil:
		return n.Storage.RestoreSettings(t, created)
	case t.Settings() != settingsFor(t, want):
		return n.Storage.Apply(broker.TopicAltered{ID: id, Settings: settingsFor(t, want)})
	}
	return nil
}

func (n *Node) deleteTopics(match func(*broker.Topic) bool) (err error) {
	for _, t := range n.Storage.Topics() {
		if match(t) {
			err = errors.Join(err, n.Storage.Apply(broker.TopicDeleted{ID: t.ID}))
		}
	}
	return err
}

// deleteStrays deletes the topics that c lacks.
func (n *Node) deleteStrays(c format.Contents) error {
	return n.deleteTopics(func(t *broker.Topic) bool { return c.Topics[t.ID] == nil })
}

// storeTopics is storeTopic for every topic of c.
func (n *Node) storeTopics(c format.Contents) (err error) {
	for _, id := range c.TopicIDs() {
		err = errors.Join(err, n.storeTopic(id, c.Topics[id]))
	}
	return err
}

// mendFirstTicks is how long a new leader waits for the mending of a topic. It is less than
// stalledTicks, so that nodes with the same damage do not pass the lead around.
const mendFirstTicks = second

// isFitToLead reports whether the storage is exactly what the entries add up to.
//
// A damaged topic holds the leadership up for only a moment. Until it is mended, the node would
// not recognise the retry of a batch that it cannot read.
func (n *Node) isFitToLead() bool {
	holds, strays := n.holds(n.contents), len(n.Storage.Topics()) > len(n.contents.Topics)
	intact := n.internalLogsAreIntact()
	mending := n.Storage.Logs().MetDamage() && slices.ContainsFunc(n.contents.Logs(), n.awaitsMending)
	n.mu.Lock()
	defer n.mu.Unlock()
	s := &n.shortfall
	s.lacking, s.hasStrays = !holds || strays, strays
	s.unfit = s.lacking || !intact || mending && n.ticks-n.leaderSince < mendFirstTicks
	if s.unfit {
		signal(n.MendDue)
	}
	return !s.unfit
}

// internalLogsAreIntact reads the internal logs. A broker would pass over their damage, and its
// snapshots would then spread the loss to every node. Damage is accepted only if no node has the batches.
func (n *Node) internalLogsAreIntact() bool {
	for _, name := range datadir.InternalLogs {
		id := datadir.InternalLogID(name)
		if n.awaitsMending(id) {
			return false
		}
		_, err := n.Storage.Logs().Log(id).Scrub(n.Err)
		if err != nil || n.awaitsMending(id) {
			return false
		}
	}
	return true
}
