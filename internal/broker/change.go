package broker

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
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
// been applied: the topic's settings, the log's end and the groups' commits. Only in a
// cluster is it decided too, since a follower knows nothing of the groups.

// A Change is a decision about a topic or a start. A change to a topic is decided and applied under adminMu.
type Change interface {
	applyTo(st *Storage) error
}

// TopicCreated makes a topic.
type TopicCreated struct {
	ID       uint64
	Name     string
	Settings settings.Topic
}

func (c TopicCreated) applyTo(st *Storage) error {
	t := &Topic{ID: c.ID, Name: c.Name, dir: datadir.TopicPath(st.cfg.Dir, c.ID, c.Name)}
	err := datadir.CreateTopic(st.cfg.FS, t.dir, c.Settings, func() error { return st.openTopic(t, c.Settings) })
	if err == nil || errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	return errors.Join(err, st.discard(datadir.UnfinishedTopic(t.dir)))
}

// TopicAltered gives a topic new settings, and any partitions that the settings add.
type TopicAltered struct {
	ID       uint64
	Settings settings.Topic
}

func (c TopicAltered) applyTo(st *Storage) error {
	t, err := st.TopicByID(c.ID)
	if err != nil {
		return err
	}
	if err := st.keepStarts(t, c.Settings); err != nil {
		return err
	}
	old := t.Partitions()
	var paths []string
	for _, place := range (closedTopic{t, c.Settings}).places(len(old)) {
		paths = append(paths, place.dir)
	}
	st.leftovers.forget(paths...)
	added, err := c.store(st, t)
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	if err != nil {
		return errors.Join(err, st.discard(paths...))
	}
	t.state.Store(&topicState{c.Settings, slices.Concat(old, added)})
	st.floorsMayHaveMoved(t)
	for _, p := range t.Partitions() {
		p.Configure(c.Settings)
	}
	st.announce(t)
	return nil
}

// store puts the change on the disk, and opens the partitions that it adds. The
// settings come last, so that any failure leaves the topic as it was.
func (c TopicAltered) store(st *Storage, t *Topic) ([]*Partition, error) {
	fsys, first := st.cfg.FS, len(t.Partitions())
	if err := datadir.CreatePartitions(fsys, t.dir, first, int(c.Settings.Partitions)); err != nil {
		return nil, err
	}
	added, err := st.openPartitions(t, c.Settings, first)
	if err != nil {
		return nil, err
	}
	if err := st.reserve.Spend(func() error { return datadir.WriteSettings(fsys, t.dir, c.Settings) }); err != nil {
		return nil, errors.Join(err, st.closeAll(added))
	}
	return added, nil
}

// TopicDeleted removes a topic and its records. What groups have stored about it is ignored from then on.
type TopicDeleted struct{ ID uint64 }

func (c TopicDeleted) applyTo(st *Storage) error {
	t, err := st.TopicByID(c.ID)
	if err != nil {
		return err
	}
	// Until the rename is durable the topic may yet survive, so it keeps its
	// name, and its closed partitions tell clients to try again.
	var gone string
	if err = st.closeToDelete(t); err == nil {
		err = st.reserve.Spend(func() (err error) {
			gone, err = datadir.DeleteTopic(st.cfg.FS, t.dir)
			return err
		})
	}
	if err != nil && !errors.Is(err, vfs.ErrUnsure) {
		return errors.Join(err, st.reopenTopic(t))
	}
	st.withdraw(t)
	st.leftovers.noteClosed(t, nil)
	if err != nil {
		return err
	}
	st.forgetInJournal(c.ID)
	_ = st.discard(gone) // the topic is deleted even if this fails, and health names the files that are left
	return nil
}

// closeToDelete closes a topic's partitions, and fails only if the disk is in doubt. It ignores a
// checkpoint that cannot be saved: that must not stop a deletion that would make room, and the
// topic does not need the checkpoint if it survives.
func (st *Storage) closeToDelete(t *Topic) error {
	if t.closed.Swap(true) {
		return nil
	}
	err := st.closeAll(t.Partitions())
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	if err != nil {
		st.cfg.Logger.Warn("could not close a topic cleanly; deleting it all the same", "topic", t.Name, "error", err)
	}
	return nil
}

// StartMoved drops a partition's records before start.
type StartMoved struct {
	Log   commitlog.LogID
	Start int64
}

func (c StartMoved) applyTo(st *Storage) error {
	log := st.logs.Log(c.Log)
	if log == nil {
		return errTopicClosed
	}
	return log.TrimTo(c.Start)
}

// apply makes a change take effect, in a cluster on every node. Every change passes through here.
func (b *Broker) apply(c Change) error {
	if b.leadership != nil {
		return b.leadership.Change(c)
	}
	return b.Apply(c)
}

// Apply carries out a change that has been decided, and in a cluster committed.
func (st *Storage) Apply(c Change) error {
	if _, onlyALog := c.(StartMoved); onlyALog {
		return c.applyTo(st)
	}
	st.changeMu.Lock()
	defer st.changeMu.Unlock()
	return st.logs.InSlot(func() error { return c.applyTo(st) })
}
