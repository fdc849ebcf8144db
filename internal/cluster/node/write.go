package node

import (
	"errors"
	"sync/atomic"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/vfs"
)

// The writer syncs what raft asks for, in order, and only then releases the answers that depend on
// it: a follower's acknowledgement, a vote, and the leader's own part of the quorum. All that
// arrives during one fsync shares the next.

// writer is the state of Write. The node's mu guards it.
type writer struct {
	queue   []*pb.Message
	unsaved *format.Manifest // made by Save
	full    bool             // the last attempt found no room
	progress
}

// progress tells a worker that is busy from one whose disk has stalled.
type progress struct {
	busy     bool
	stuckFor int64 // ticks for which it has had work and finished none
}

func (n *Node) queueWrite(m *pb.Message) {
	if snapshot := m.GetSnapshot(); snapshot != nil {
		n.lastIndex = snapshot.GetMetadata().GetIndex()
	}
	if entries := m.GetEntries(); len(entries) > 0 {
		n.lastIndex = entries[len(entries)-1].GetIndex()
	}
	w, saved := &n.writer, n.log.state
	state := saved.after(m)
	if w.busy || len(w.queue) > 0 || len(m.GetEntries()) > 0 || m.GetSnapshot() != nil || state.term != saved.term || state.vote != saved.vote {
		w.queue = append(w.queue, m)
		signal(n.WriteDue)
		return
	}
	n.log.state = state // a new commit need not be synced, and goes with the next frame
	for _, response := range m.GetResponses() {
		n.deliver(response)
	}
}

// after is the state once one of raft's requests has been carried out.
func (s hardState) after(m *pb.Message) hardState {
	if m.Term == nil {
		return s
	}
	return hardState{m.GetTerm(), m.GetVote(), m.GetCommit()}
}

// Write syncs all that is waiting, and reports whether there was anything. After an error the same
// work is still waiting, unless the node has stopped.
func (n *Node) Write() (worked bool, err error) {
	if !n.lock() {
		return false, nil
	}
	w := &n.writer
	requests, unsaved := w.queue, w.unsaved
	frames := framer{journal: n.log.journal, state: n.log.state, last: n.log.last()}
	if !w.busy { // otherwise this is a retry, which repeats its frames
		frames.moved = &n.writerMoved
	}
	w.busy = len(requests) > 0 || unsaved != nil
	worked = w.busy
	n.mu.Unlock()
	if !worked {
		return false, nil
	}

	err = frames.write(unsaved, requests)

	if !n.lock() {
		return true, nil
	}
	defer n.unlock()
	n.peers.frames = n.log.journal.Frames()
	w.full = vfs.IsFull(err)
	if errors.Is(err, vfs.ErrUnsure) {
		n.fail(err)
	}
	if err != nil {
		return true, err
	}
	w.queue, w.progress = w.queue[len(requests):], progress{}
	if len(w.queue) == 0 {
		w.queue = nil // lets go of the entries
	}
	if w.unsaved == unsaved {
		w.unsaved = nil
	}
	n.noteWritten(&frames)
	for _, m := range requests {
		for _, response := range m.GetResponses() {
			n.deliver(response)
		}
	}
	return true, nil
}

// fail stops the node and its storage, because the disk is in doubt.
func (n *Node) fail(cause error) {
	n.stop(cause)
	n.Storage.Fail(cause)
}

// noteWritten brings the log up to date with the journal.
func (n *Node) noteWritten(f *framer) {
	n.log.state = f.state
	for _, w := range f.written {
		if w.entry != nil {
			n.log.add(w.item, w.place)
			n.log.remember(w.entry)
			continue
		}
		n.log.noteManifest(w.manifest, w.item.Data, w.place)
		if w.item.Kind == commitlog.ItemSnapshot {
			n.log.restart(w.manifest)
			n.queueApply(applyTask{snapshot: w.manifest})
		}
	}
}

// A framer packs items into frames, and syncs each frame.
type framer struct {
	journal commitlog.NodeJournal
	state   hardState
	last    uint64 // the index up to which the journal's entries, with those added, are the leader's

	moved *atomic.Bool // or nil; set when a frame is synced and more are to come

	written []writtenItem
	synced  int // how many of written are in frames
	size    int // of the rest
}

// A writtenItem is an entry or a manifest.
type writtenItem struct {
	item     commitlog.Item
	place    commitlog.Place
	entry    *pb.Entry
	manifest *format.Manifest
}

func (f *framer) write(unsaved *format.Manifest, requests []*pb.Message) error {
	if unsaved != nil {
		f.addManifest(commitlog.ItemManifest, unsaved, format.MustJSON(unsaved))
	}
	for _, m := range requests {
		f.state = f.state.after(m)
		if snapshot := m.GetSnapshot(); snapshot != nil {
			restored, err := format.DecodeManifest(snapshot.GetData())
			if err != nil { // it was decoded once already, to catch up
				return vfs.Unsure(err)
			}
			f.addManifest(commitlog.ItemSnapshot, restored, snapshot.GetData())
		}
		for _, e := range m.GetEntries() {
			if err := f.addEntry(e); err != nil {
				return err
			}
		}
	}
	return f.sync()
}

func (f *framer) addManifest(kind commitlog.ItemKind, m *format.Manifest, data []byte) {
	f.written = append(f.written, writtenItem{item: commitlog.Item{Kind: kind, Term: m.Term, Index: m.Index, Data: data}, manifest: m})
	f.size += len(data)
	if kind == commitlog.ItemSnapshot {
		f.last = m.Index
	}
}

func (f *framer) addEntry(e *pb.Entry) error {
	f.last = min(f.last, e.GetIndex()-1)
	if f.size > 0 && f.size+len(e.GetData()) > commitlog.FullFrame {
		if err := f.sync(); err != nil {
			return err
		}
		if f.moved != nil {
			f.moved.Store(true)
		}
	}
	item := commitlog.Item{Kind: commitlog.ItemEntry, Term: e.GetTerm(), Index: e.GetIndex(), Data: e.GetData()}
	if e.GetType() != pb.EntryNormal {
		item.Kind = commitlog.ItemMembership
	}
	f.written = append(f.written, writtenItem{item: item, entry: e})
	f.last, f.size = e.GetIndex(), f.size+len(item.Data)+1
	return nil
}

// sync writes one frame. Its commit stops at the frame's last entry: the entries after that may be
// a deposed leader's, which a later frame was to replace.
func (f *framer) sync() error {
	pending := f.written[f.synced:]
	items := make([]commitlog.Item, 0, len(pending)+1)
	for _, w := range pending {
		items = append(items, w.item)
	}
	state := f.state
	state.commit = min(state.commit, f.last)
	places, err := f.journal.Append(state.term, append(items, state.item()), nil)
	if err != nil {
		return err
	}
	for i := range pending {
		pending[i].place = places[i]
	}
	f.synced, f.size = len(f.written), 0
	return nil
}
