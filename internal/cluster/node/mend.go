package node

import (
	"errors"
	"fmt"
	"sync"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/vfs"
)

// The mender gets from the peers whatever the journal cannot give:
//
//	the leader has dropped entries that this node needs    catchUp
//	the storage lacks something that has been applied      makeUp
//	a segment is damaged                                   mendDamage, in damage.go
//
// Every batch in any node's segments is committed, so any peer will do. Each log's end says how
// far a pull has come, so a pull that is interrupted goes on from there.

// shortfall is how the storage falls short of the cluster. The node's mu guards it.
type shortfall struct {
	offer     *pb.Message // the leader's snapshot, which raft has yet to see
	lacking   bool        // the storage may not hold the contents
	hasStrays bool        // it has topics that have been deleted
	unfit     bool        // the last attempt to begin a leadership found something wrong
	mended    int64

	failedOffer uint64 // the index of the last offer with which a catch-up failed

	// replayTo is the commit at the start, or the last snapshot that raft was given. Until it is
	// applied, the contents are older than the storage, which may only seem to lack things.
	replayTo uint64
	// beyondMending is the damage for which, at the last try, no member had the batches.
	beyondMending map[commitlog.LogID][]commitlog.Damage
}

// mender is the state of Mend, which needs no lock.
type mender struct {
	damageMu sync.Mutex // held to mend damage, which Verify does too

	damageDue   int64                     // the tick at which to try again to mend damage
	roomDue     int64                     // and at which to ask again for deleted topics
	lostSince   map[commitlog.LogID]int64 // the tick since which no member has had what a log lacks
	extractRoom []byte
	announced   uint64 // the index of the last catch-up that was logged
}

const (
	retryDamageTicks = 2 * second
	forfeitTicks     = 10 * second // leaves every peer the time to find the records in its own journal
)

func (n *Node) noteLack() {
	n.shortfall.lacking = true
	n.endLeadership("its storage lacks what has been committed")
}

// Mend does all the mending that is due, and returns what it could not do.
func (n *Node) Mend(ask Ask) error {
	if !n.lock() {
		return nil
	}
	s, replayed, ticks := n.shortfall, n.applied >= n.shortfall.replayTo, n.ticks
	full := n.writer.full
	urgent := n.role == raft.StateLeader && s.unfit // the cluster is waiting for this node
	n.mu.Unlock()
	defer func() { n.mender.extractRoom = nil }()
	n.endLeadershipIfDamaged() // first, since a peer may take long to answer
	var err error
	switch {
	case s.offer != nil:
		if err = n.catchUp(s.offer, ask); err != nil {
			n.noteFailedOffer(s.offer)
		}
	case s.lacking && replayed:
		err = n.makeUp(ask)
	}
	if full && ticks >= n.mender.roomDue {
		err, n.mender.roomDue = errors.Join(err, n.deleteGone(ask)), ticks+second
	}
	if (urgent || ticks >= n.mender.damageDue) && n.Storage.Logs().MetDamage() && n.mender.damageMu.TryLock() {
		defer n.mender.damageMu.Unlock()
		if failure := n.mendDamage(ask); failure != nil {
			err, n.mender.damageDue = errors.Join(err, failure), ticks+retryDamageTicks
		}
	}
	if errors.Is(err, vfs.ErrUnsure) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.fail(err)
	}
	return err
}

// catchUp pulls all that a snapshot names, syncs it, and only then shows the snapshot to raft.
func (n *Node) catchUp(offer *pb.Message, ask Ask) error {
	m, err := format.DecodeManifest(offer.GetSnapshot().GetData())
	if err != nil {
		n.settleOffer(offer, false, 0)
		return fmt.Errorf("the leader's manifest: %w", err)
	}
	n.applyMu.Lock()
	n.mu.Lock()
	applied, needed := n.applied, m.Index > n.commit
	n.mu.Unlock()
	if needed {
		err = errors.Join(n.deleteStrays(m.Contents), n.storeTopics(m.Contents))
	}
	n.applyMu.Unlock()
	if !needed { // entries or a later snapshot have overtaken the offer
		n.settleOffer(offer, false, 0)
		return nil
	}
	if err != nil {
		return err
	}
	if n.mender.announced != m.Index {
		n.mender.announced = m.Index
		n.Logger.Info("catching up", "from", applied, "to", m.Index)
	}
	for _, id := range m.Logs() {
		if failure := n.pull(ask, id, *m.Extent(id), m.Index); !errors.Is(failure, errGone) {
			err = errors.Join(err, failure)
		}
	}
	if err == nil {
		err = n.Storage.Logs().FlushAll()
	}
	if err != nil {
		return err
	}
	n.settleOffer(offer, true, applied)
	return nil
}

// settleOffer forgets an offer. With accept, raft gets the snapshot, unless an entry has been
// applied since the catch-up began or is about to be: that could undo what was pulled.
func (n *Node) settleOffer(offer *pb.Message, accept bool, applied uint64) {
	if !n.lock() {
		return
	}
	defer n.unlock()
	if n.shortfall.offer == offer {
		n.shortfall.offer = nil
	}
	if accept && n.applied == applied && !n.applier.busy && len(n.applier.queue) == 0 {
		n.shortfall.replayTo = offer.GetSnapshot().GetMetadata().GetIndex()
		n.deliver(offer)
	}
}

// noteFailedOffer asks for a newer offer. It forgets that of a leader that has been succeeded: the next may not need a snapshot.
func (n *Node) noteFailedOffer(offer *pb.Message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shortfall.failedOffer = offer.GetSnapshot().GetMetadata().GetIndex()
	if n.shortfall.offer == offer && offer.GetTerm() < n.term {
		n.shortfall.offer = nil
	}
}

// makeUp brings the storage up to the contents, while entries go on being applied.
func (n *Node) makeUp(ask Ask) error {
	n.applyMu.Lock()
	want, index := n.contents.Clone(), n.applied
	n.mu.Lock()
	strays := n.shortfall.hasStrays
	n.mu.Unlock()
	var err error
	if strays {
		err = n.deleteStrays(want)
	}
	shaped := errors.Join(err, n.storeTopics(want))
	n.applyMu.Unlock()

	err = shaped
	for _, id := range want.Logs() {
		failure := n.pull(ask, id, *want.Extent(id), index)
		if !errors.Is(failure, errGone) { // its deletion will be applied here soon
			err = errors.Join(err, n.forfeitIfLost(id, *want.Extent(id), failure))
		}
	}

	n.applyMu.Lock()
	defer n.applyMu.Unlock()
	if err != nil { // the journal may have what the peers could not give
		index = 0
	}
	if !n.holds(n.contents) {
		err = errors.Join(err, n.applyBatchesAgain(index))
	}
	holds := n.holds(n.contents)
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := &n.shortfall; holds && shaped == nil && s.hasStrays == strays {
		s.lacking, s.hasStrays = false, false
		clear(n.mender.lostSince)
		n.Logger.Info("the node has every topic and record again")
		signal(n.ApplyDue)
		return nil
	}
	return err
}

// applyBatchesAgain gives the logs the journal's batches from after an index, which they may
// have refused while they lacked earlier ones. The caller holds applyMu.
func (n *Node) applyBatchesAgain(after uint64) error {
	for next := after + 1; next <= n.applied; {
		n.mu.Lock()
		next = max(next, n.log.saved.Index+1)
		var entries []*pb.Entry
		var err error
		if next <= n.applied {
			entries, err = n.log.read(next, n.applied+1, applyingBytes)
		}
		n.mu.Unlock()
		for _, e := range entries {
			if err == nil && e.GetType() == pb.EntryNormal {
				err = format.EachBatch(e.GetData(), func(b format.Batch) error {
					n.storeBatch(b)
					return nil
				})
			}
		}
		if err != nil {
			return err
		}
		next += uint64(len(entries))
	}
	return nil
}

// forfeitIfLost gives up a log's missing records once no member has had them for a long time.
// They become damage, as they would on one machine, and the cluster can go on. It returns failure,
// the outcome of pulling them, unless it has given them up.
func (n *Node) forfeitIfLost(id commitlog.LogID, want format.Extent, failure error) error {
	if !errors.Is(failure, errNowhere) {
		delete(n.mender.lostSince, id)
		return failure
	}
	n.mu.Lock()
	ticks, saved := n.ticks, n.log.saved.Extent(id)
	n.mu.Unlock()
	since, known := n.mender.lostSince[id]
	if !known {
		n.mender.lostSince[id] = ticks
	}
	log := n.Storage.Logs().Log(id)
	if !known || ticks-since < forfeitTicks || log == nil {
		return failure
	}
	delete(n.mender.lostSince, id)
	if _, end := log.Range(); saved != nil && end < saved.End { // the journal has the rest
		return log.Forfeit(saved.End)
	}
	return log.Forfeit(want.End)
}
