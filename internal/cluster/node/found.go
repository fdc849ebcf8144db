package node

import (
	"errors"
	"fmt"
	"log/slog"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
)

// A node's journal begins with a manifest. These are the only two ways to write the first one.

// Found makes a storage the only member of a new cluster, with the id 1. If its journal is that of
// an earlier cluster's node, every entry there is applied first, committed or not: the majority
// that has been lost may have acknowledged it.
func Found(storage *broker.Storage, self format.Member, secret string, logger *slog.Logger) error {
	journal := storage.Logs().NodeJournal()
	log, err := loadLog(journal)
	if errors.Is(err, errNoManifest) && !storage.Logs().IsANodes() {
		log, err = &raftLog{journal: journal, saved: &format.Manifest{Contents: format.EmptyContents()}}, nil
	}
	if err != nil {
		return err
	}
	n := newNode(Config{Storage: storage, Logger: logger}, log)
	if err := n.applyWholeJournal(); err != nil {
		return err
	}
	for _, t := range storage.Topics() {
		if t.Damage != nil {
			return fmt.Errorf("%s: %s", t.Damage.File, t.Damage.What)
		}
	}
	if err := storage.KeepOffsetsUsed(); err != nil {
		return err
	}
	self.ID = 1
	m := &format.Manifest{
		Index: log.last() + 1, Term: log.state.term + 1, Contents: n.storedContents(),
		Membership: format.Membership{Members: []format.Member{self}, Voters: []uint64{self.ID}, NextID: self.ID + 1, Secret: secret},
	}
	if err := storage.Logs().FlushAll(); err != nil {
		return err
	}
	return beginJournal(journal, m)
}

// Enlist begins the empty journal of a node that has been admitted. Its log is empty, so its
// leader will offer it a snapshot. Until then it needs to know only where its peers are.
func Enlist(storage *broker.Storage, peers []format.Member) error {
	m := &format.Manifest{Membership: format.Membership{Members: peers}, Contents: format.EmptyContents()}
	return beginJournal(storage.Logs().NodeJournal(), m)
}

func beginJournal(journal commitlog.NodeJournal, m *format.Manifest) error {
	f := framer{journal: journal, state: hardState{term: m.Term, commit: m.Index}}
	f.addManifest(commitlog.ItemSnapshot, m, format.MustJSON(m))
	if err := f.sync(); err != nil {
		return err
	}
	return journal.DropBefore(f.written[0].place.File)
}

// applyWholeJournal applies every entry after the manifest, and gives up the records that the storage then lacks.
func (n *Node) applyWholeJournal() error {
	if err := errors.Join(n.storeTopics(n.contents), n.forfeitAll()); err != nil {
		return err
	}
	for n.applied < n.log.last() {
		entries, err := n.log.read(n.applied+1, n.log.last()+1, applyingBytes)
		for _, e := range entries {
			if err == nil && e.GetType() == pb.EntryNormal {
				err = n.applyData(e.GetData())
			}
			n.applied++
		}
		if err != nil {
			return err
		}
	}
	if !n.holds(n.contents) || n.shortfall.hasStrays {
		return errors.Join(errors.New("the partitions could not take the journal's entries: check the disk's room"), n.err)
	}
	return nil
}

// forfeitAll moves each log's end up to that in the contents. A topic that a later entry deletes
// goes this way too, if it was deleted before the node stopped.
func (n *Node) forfeitAll() error {
	for _, id := range n.contents.Logs() {
		log, want := n.Storage.Logs().Log(id), n.contents.Extent(id)
		if log == nil {
			continue
		}
		if err := errors.Join(log.Forfeit(want.End), log.TrimTo(want.Start)); err != nil {
			return err
		}
	}
	return nil
}

// storedContents describes the storage as it is.
func (n *Node) storedContents() format.Contents {
	c := format.EmptyContents()
	for _, t := range n.Storage.Topics() {
		c.SetTopic(format.TopicDecision{ID: t.ID, Name: t.Name, Settings: format.Settings(t.Settings())})
	}
	for _, id := range c.Logs() {
		if log := n.Storage.Logs().Log(id); log != nil {
			x := c.Extent(id)
			x.Start, x.End = log.Range()
		}
	}
	return c
}
