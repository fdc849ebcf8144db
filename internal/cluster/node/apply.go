package node

import (
	"encoding/json"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/vfs"
)

// The applier gives each committed entry to the node's contents, which are exact, and then to its
// storage, which may differ from them in two ways:
//
//   - After a restart or a catch-up the storage may be ahead. Applying an entry again then changes
//     nothing, or changes what a later entry changes back.
//   - After damage or on a full disk the storage may lack something. The applier goes on, and Mend
//     makes up the difference.

// applier is the state of Apply. The node's mu guards it.
type applier struct {
	queue []applyTask
	progress
}

// An applyTask is committed entries, or else a leader's manifest that the journal has accepted.
type applyTask struct {
	message  *pb.Message
	snapshot *format.Manifest
}

func (n *Node) queueApply(task applyTask) {
	n.applier.queue = append(n.applier.queue, task)
	signal(n.ApplyDue)
}

// Apply carries out one task, and reports whether there was one. It also begins and ends leaderships.
func (n *Node) Apply() (worked bool) {
	n.applyMu.Lock()
	defer n.applyMu.Unlock()
	task, found, deposed := n.takeApplyTask()
	if deposed != nil {
		n.dropProposals(deposed)
	}
	if !found {
		return n.beginLeadership() || deposed != nil
	}
	var err error
	if task.snapshot != nil {
		n.applySnapshot(task.snapshot)
	}
	for _, e := range task.message.GetEntries() {
		if err = n.applyEntry(e); err != nil {
			err = fmt.Errorf("cannot apply entry %d: %w", e.GetIndex(), err)
			break
		}
	}
	n.Storage.Logs().Acknowledge()
	n.finishApplyTask(task, err)
	return true
}

// takeApplyTask also returns a leadership that has ended, if its proposals have yet to be dropped.
// One lock covers both, so no entry of the next leader is applied before that is done.
func (n *Node) takeApplyTask() (task applyTask, found bool, deposed *Leadership) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.leadership; l != nil && l.hasEnded() && !l.dropped {
		deposed = l
	}
	a := &n.applier
	if n.err != nil || len(a.queue) == 0 {
		return task, false, deposed
	}
	task, a.queue[0] = a.queue[0], applyTask{}
	a.queue, a.busy = a.queue[1:], true
	return task, true, deposed
}

func (n *Node) finishApplyTask(task applyTask, err error) {
	if !n.lock() {
		return
	}
	defer n.unlock()
	if err != nil {
		n.stop(err)
		return
	}
	n.applier.progress = progress{}
	if entries := task.message.GetEntries(); len(entries) > 0 {
		last := entries[len(entries)-1]
		n.applied, n.appliedTerm = last.GetIndex(), last.GetTerm()
	}
	for _, response := range task.message.GetResponses() {
		n.deliver(response)
	}
	n.trimCache()
	if n.log.needsSaveAt > n.log.saved.Index {
		signal(n.SaveDue)
	}
}

func (n *Node) applySnapshot(m *format.Manifest) {
	n.Logger.Info("caught up", "to", m.Index)
	n.contents = m.Clone()
	lacking := !n.holds(n.contents) // a topic that has been deleted since was not pulled
	n.mu.Lock()
	defer n.mu.Unlock()
	n.applied, n.appliedTerm = m.Index, m.Term
	n.shortfall.lacking, n.shortfall.hasStrays = lacking, false
	n.setMembers(m.Membership)
}

// applyEntry fails only if the entry cannot be understood.
func (n *Node) applyEntry(e *pb.Entry) error {
	if e.GetType() != pb.EntryNormal {
		return n.applyMembership(e)
	}
	return n.applyData(e.GetData())
}

func (n *Node) applyData(data []byte) error {
	switch {
	case len(data) == 0:
		return nil
	case format.HoldsBatches(data):
		return format.EachBatch(data, n.applyBatch)
	}
	d, err := format.DecodeDecision(data)
	if err != nil {
		return err
	}
	if !d.IsChange() {
		n.applyToMembers(d)
		return nil
	}
	if d.Start == nil {
		n.allowForTopic()
	}
	err = n.applyChange(d)
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case errors.Is(err, vfs.ErrUnsure):
		n.fail(err)
	case err != nil && d.Start == nil: // a start has moved in memory, and the next checkpoint saves it
		n.Logger.Warn("could not change a topic as the cluster has; will try again", "error", err)
		n.shortfall.hasStrays = n.shortfall.hasStrays || d.Deleted != nil
		n.noteLack()
	}
	if l := n.leadership; l != nil && !l.hasEnded() {
		l.changeApplied(err)
	}
	return nil
}

func (n *Node) applyBatch(b format.Batch) error {
	x := n.contents.Extent(b.Log)
	if x == nil { // the topic was deleted after the batch was proposed
		return nil
	}
	x.Start, x.End = max(x.Start, b.Start), b.End()
	n.applierMoved.Store(true)
	if !n.storeBatch(b) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.noteLack()
	}
	return nil
}

// storeBatch reports whether the storage now holds a batch.
func (n *Node) storeBatch(b format.Batch) bool {
	log := n.Storage.Logs().Log(b.Log)
	return log != nil && log.ApplyCommitted(b.Batch, b.Start)
}

func (n *Node) applyChange(d format.Decision) error {
	switch {
	case d.Topic != nil && d.Topic.Name == "" && n.contents.Topics[d.Topic.ID] == nil:
		return nil
	case d.Topic != nil:
		n.contents.SetTopic(*d.Topic)
		return n.storeTopic(d.Topic.ID, n.contents.Topics[d.Topic.ID])
	case d.Deleted != nil:
		delete(n.contents.Topics, *d.Deleted)
		return n.deleteIfStored(*d.Deleted)
	}
	id := commitlog.LogID{Topic: d.Start.Topic, Partition: d.Start.Partition}
	if x := n.contents.Extent(id); x != nil {
		x.Start = max(x.Start, min(d.Start.Start, x.End))
	}
	return n.Storage.Apply(broker.StartMoved{Log: id, Start: d.Start.Start})
}

// deleteIfStored deletes a topic, unless the storage is already without it. The caller holds applyMu.
func (n *Node) deleteIfStored(id uint64) error {
	if _, err := n.Storage.TopicByID(id); err == nil {
		return n.Storage.Apply(broker.TopicDeleted{ID: id})
	}
	return nil
}

func (n *Node) applyToMembers(d format.Decision) {
	n.mu.Lock()
	defer n.mu.Unlock()
	members := n.members
	if d.Secret != "" {
		members.Secret = d.Secret
	}
	if d.Member != nil && !members.HasRemoved(d.Member.ID) {
		members = members.With(*d.Member)
	}
	n.setMembers(members)
}

// applyMembership changes the voters or the learners. A change that admits a node describes it in its context.
func (n *Node) applyMembership(e *pb.Entry) error {
	change, admitted := new(pb.ConfChangeV2), new(format.Member)
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return err
	}
	if len(change.GetContext()) == 0 {
		admitted = nil
	} else if err := json.Unmarshal(change.GetContext(), admitted); err != nil {
		return err
	}
	if !n.lock() {
		return nil
	}
	defer n.unlock()
	members := n.members
	if admitted != nil {
		members = members.With(*admitted)
	}
	n.log.needsSaveAt = e.GetIndex()
	n.setMembers(reconfigured(members, n.raft.ApplyConfChange(change)))
	n.askAgain()
	if len(n.members.Outgoing) == 0 && e.GetIndex() > n.shortfall.replayTo {
		n.Logger.Info("the members have changed", "voters", n.namesOf(n.members.Voters), "learners", n.namesOf(n.members.Learners))
	}
	return nil
}

// setMembers needs both applyMu and mu. A node that has been removed goes on voting until a peer tells it to stop.
func (n *Node) setMembers(m format.Membership) {
	n.members = m
	n.announce()
}
