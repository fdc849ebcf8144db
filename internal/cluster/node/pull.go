package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// extractBytes is about how much one answer holds. A pull has one in memory at a time.
const extractBytes = 1 << 20

// A Request asks a peer for a piece of a log.
type Request struct {
	Log    commitlog.LogID
	Offset int64
	Index  uint64 // a peer that has applied this entry should have the offset
}

// A Verdict is how a peer answers a Request.
type Verdict uint8

// The verdicts.
const (
	Has    Verdict = iota + 1
	Behind         // it may get the offset later, or could not read it just now
	Lacks          // it should have the offset, and has lost it
	Gone           // the topic has been deleted
)

// Ask sends a request to a peer, which calls Answer. The extract may use buf's memory.
type Ask func(peer uint64, r Request, buf []byte) (Verdict, commitlog.Extract, error)

var (
	errGone    = errors.New("the topic has been deleted")
	errNowhere = errors.New("no node has an intact copy; purge the partition past the offset, or delete the topic")
)

// Answer serves a peer's request. It never sends a gap in place of damage. The extract uses buf's memory.
func (n *Node) Answer(r Request, buf []byte) (Verdict, commitlog.Extract) {
	n.mu.Lock()
	upToDate := n.applied >= r.Index && n.err == nil
	n.mu.Unlock()
	log := n.Storage.Logs().Log(r.Log)
	if log != nil {
		x, err := log.Extract(r.Offset, extractBytes, buf)
		if err == nil && (len(x.Batches) > 0 || x.Start > r.Offset) {
			return Has, x
		}
		if err != nil && !errors.As(err, new(commitlog.Damage)) {
			return Behind, commitlog.Extract{}
		}
	}
	if !upToDate {
		return Behind, commitlog.Extract{}
	}
	n.applyMu.Lock()
	defer n.applyMu.Unlock()
	if n.contents.Extent(r.Log) == nil { // the entries say so: a missing directory would not
		return Gone, commitlog.Extract{}
	}
	return Lacks, commitlog.Extract{}
}

// pull brings one log up to an extent.
func (n *Node) pull(ask Ask, id commitlog.LogID, want format.Extent, index uint64) error {
	log := n.Storage.Logs().Log(id)
	if log == nil {
		return fmt.Errorf("%s is not open", n.describe(id))
	}
	for {
		start, end := log.Range()
		if end >= want.End && start >= want.Start {
			return nil
		}
		if spent := min(want.Start, end); start < spent { // first, since the rest may need the room
			if err := log.TrimTo(spent); err != nil || end >= want.End {
				return err
			}
		}
		x, err := n.fetch(ask, Request{Log: id, Offset: end, Index: index}, n.mender.extractRoom)
		if err == nil {
			n.mender.extractRoom = x.Batches
			err = n.applyExtract(log, x)
		}
		if err != nil {
			return err
		}
		if _, reached := log.Range(); reached == end {
			return fmt.Errorf("a peer sent nothing that follows offset %d of %s", end, n.describe(id))
		}
	}
}

// applyExtract refuses while the logs hold a leadership's proposals. A peer may have a later leader's
// batches, and a waiter or the table of producers would take those for its own.
func (n *Node) applyExtract(log *commitlog.Log, x commitlog.Extract) error {
	n.applyMu.Lock()
	defer n.applyMu.Unlock()
	n.mu.Lock()
	proposing := n.leadership != nil && !n.leadership.dropped
	n.mu.Unlock()
	if proposing {
		return errors.New("the proposals of this node's leadership have yet to be dropped")
	}
	return log.ApplyExtract(x)
}

// fetch asks the peers in turn. Its error is errNowhere only if every other member has answered that it lacks the offset.
func (n *Node) fetch(ask Ask, r Request, buf []byte) (commitlog.Extract, error) {
	if err := n.Err(); err != nil {
		return commitlog.Extract{}, err
	}
	sources, all := n.sources(r.Index)
	cause := errNowhere
	if !all {
		cause = errors.New("a node that may have it is out of reach")
	}
	for _, id := range sources {
		switch verdict, x, err := ask(id, r, buf); {
		case err != nil:
			cause = err
		case verdict == Has:
			return x, nil
		case verdict == Gone:
			return x, errGone
		case verdict != Lacks:
			cause = errors.New("a node that may get it is behind")
		}
	}
	return commitlog.Extract{}, fmt.Errorf("cannot get offset %d of %s: %w", r.Offset, n.describe(r.Log), cause)
}

// sources lists the peers to ask, and reports whether those are all the members that could have
// anything. Followers that are up to date come first, to spare the leader.
func (n *Node) sources(index uint64) (ids []uint64, all bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	all = true
	var others []uint64
	for _, m := range n.members.Members {
		switch report := n.peer(m.ID).report; {
		case m.ID == n.ID || m.ID == n.leader:
		case !n.reaches(m.ID):
			all = false
		case report.Fit && report.Applied >= index:
			ids = append(ids, m.ID)
		case report.Applied > 0: // otherwise it has just joined, and has only what others gave it
			others = append(others, m.ID)
		}
	}
	if n.leader != n.ID && n.leader != 0 {
		ids = append(ids, n.leader)
	}
	return slices.Concat(ids, others), all
}

func (n *Node) describe(id commitlog.LogID) string {
	if name, internal := datadir.InternalLogName(id); internal {
		return name
	}
	if t, err := n.Storage.TopicByID(id.Topic); err == nil {
		return fmt.Sprintf("partition %d of %q", id.Partition, t.Name)
	}
	return fmt.Sprintf("partition %d of topic %016x", id.Partition, id.Topic)
}
