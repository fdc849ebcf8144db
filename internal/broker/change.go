package broker

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Every change to what is stored has two halves.
//
// Deciding makes the checks, reads the clock and the limits, and chooses offsets
// and identities. It changes no topic or record, and its result is plain data.
//
// Applying carries that result out. It consults no clock or limit, and fails only if the disk
// does or the topic is gone. So the same changes, in the same order, leave any broker with the
// same contents. Replay and replication depend on that.
//
//	            decided in               applied in
//	topics      admin.go                 here
//	starts      retention.go, purge.go   here
//	records     produce.go, and then commitlog's append.go, which also applies them
//	commits     grants.go, seek.go       package ledger
//	queues      package dispatch         package queuelog
//	scheduled   package schedule         package schedule
//
// The start of a topic with a capacity needs no decision. It follows from what has
// been applied: the topic's settings, the log's end and the groups' commits.

// A change is a decision about a topic or a start. A change to a topic is decided and applied under adminMu.
type change interface {
	applyTo(b *Broker) error
}

// topicCreated makes a topic.
type topicCreated struct {
	id       uint64
	name     string
	settings settings.Topic
}

func (c topicCreated) applyTo(b *Broker) error {
	t := &Topic{ID: c.id, Name: c.name, dir: datadir.TopicPath(b.cfg.Dir, c.id, c.name)}
	err := datadir.CreateTopic(b.cfg.FS, t.dir, c.settings, func() error { return b.openTopic(t, c.settings) })
	if err == nil || errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	return errors.Join(err, b.discard(datadir.UnfinishedTopic(t.dir)))
}

// topicAltered gives a topic new settings, and any partitions that the settings add.
type topicAltered struct {
	id       uint64
	settings settings.Topic
}

func (c topicAltered) applyTo(b *Broker) error {
	t, err := b.TopicByID(c.id)
	if err != nil {
		return err
	}
	if err := b.keepStarts(t, c.settings); err != nil {
		return err
	}
	old := t.Partitions()
	var paths []string
	for _, place := range (closedTopic{t, c.settings}).places(len(old)) {
		paths = append(paths, place.dir)
	}
	b.leftovers.forget(paths...)
	added, err := c.store(b, t)
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	if err != nil {
		return errors.Join(err, b.discard(paths...))
	}
	t.state.Store(&topicState{c.settings, slices.Concat(old, added)})
	b.refreshFloors(t)
	for _, p := range t.Partitions() {
		p.Configure(c.settings)
	}
	b.announce(t)
	return nil
}

// store puts the change on the disk, and opens the partitions that it adds. The
// settings come last, so that any failure leaves the topic as it was.
func (c topicAltered) store(b *Broker, t *Topic) ([]*Partition, error) {
	fsys, first := b.cfg.FS, len(t.Partitions())
	if err := datadir.CreatePartitions(fsys, t.dir, first, int(c.settings.Partitions)); err != nil {
		return nil, err
	}
	added, err := b.openPartitions(t, c.settings, first)
	if err != nil {
		return nil, err
	}
	if err := b.reserve.Spend(func() error { return datadir.WriteSettings(fsys, t.dir, c.settings) }); err != nil {
		return nil, errors.Join(err, closeAll(added))
	}
	return added, nil
}

// topicDeleted removes a topic, its records and every group's commits in it.
type topicDeleted struct{ id uint64 }

func (c topicDeleted) applyTo(b *Broker) error {
	t, err := b.TopicByID(c.id)
	if err != nil {
		return err
	}
	// Until the rename is durable the topic may yet survive, so it keeps its
	// name, and its closed partitions tell clients to try again.
	var gone string
	if err = b.closeToDelete(t); err == nil {
		err = b.reserve.Spend(func() (err error) {
			gone, err = datadir.DeleteTopic(b.cfg.FS, t.dir)
			return err
		})
	}
	if err != nil && !errors.Is(err, vfs.ErrUnsure) {
		return errors.Join(err, b.reopenTopic(t))
	}
	b.withdraw(t)
	b.leftovers.noteClosed(t, nil)
	if err != nil {
		return err
	}
	b.forgetInJournal(c.id)
	b.dropCommits(t)
	b.dropTopicFromQueues(t)
	b.scheduled.DropTopic(c.id)
	_ = b.discard(gone) // the topic is deleted even if this fails, and health names the files that are left
	return nil
}

// closeToDelete closes a topic's partitions, and fails only if the disk is in doubt. It ignores a
// checkpoint that cannot be saved: that must not stop a deletion that would make room, and the
// topic does not need the checkpoint if it survives.
func (b *Broker) closeToDelete(t *Topic) error {
	if t.closed {
		return nil
	}
	t.closed = true
	err := closeAll(t.Partitions())
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	if err != nil {
		b.cfg.Logger.Warn("could not close a topic cleanly; deleting it all the same", "topic", t.Name, "error", err)
	}
	return nil
}

// startMoved drops a partition's records before start.
type startMoved struct {
	topic     uint64
	partition int32
	start     int64
}

func (c startMoved) applyTo(b *Broker) error {
	t, err := b.TopicByID(c.topic)
	if err != nil {
		return err
	}
	p, err := t.Partition(c.partition)
	if err != nil {
		return err
	}
	return p.TrimTo(c.start)
}

// apply makes a change take effect. Every change passes through here.
func (b *Broker) apply(c change) error {
	if _, onlyALog := c.(startMoved); onlyALog {
		return c.applyTo(b)
	}
	return b.logs.InSlot(func() error { return c.applyTo(b) })
}
