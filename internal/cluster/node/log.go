package node

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
)

// cacheBytes bounds the entries that stay in memory for the applier or for a slow follower.
const cacheBytes = 1 << 20

// raftLog is what the journal holds, as raft reads it. It implements raft.Storage. It changes only
// after the journal has synced the change. The node's mu guards it.
type raftLog struct {
	journal commitlog.NodeJournal
	state   hardState

	base, baseTerm uint64     // of the entry before the first; never past saved.Index
	entries        []logEntry // from base+1 on

	cache       []*pb.Entry // the newest entries
	cachedBytes int

	saved     *format.Manifest // the newest in the journal
	savedData []byte
	savedIn   int64 // the file that holds it
	// needsSaveAt is the index of the last change of membership. An older manifest is no use to a
	// member that it does not name.
	needsSaveAt uint64
	wantsSaveAt uint64 // a follower could use a manifest of this index
}

type hardState struct{ term, vote, commit uint64 }

type logEntry struct {
	term  uint64
	kind  commitlog.ItemKind
	place commitlog.Place
}

// A readFailure is the panic by which a failed read leaves raft, which has no error for one.
type readFailure struct{ error }

func (l *raftLog) last() uint64 { return l.base + uint64(len(l.entries)) }

func (l *raftLog) at(index uint64) logEntry { return l.entries[index-l.base-1] }

// InitialState implements raft.Storage. The manifest's entries were committed, even if the commit
// that was saved with the last frame is lower.
func (l *raftLog) InitialState() (*pb.HardState, *pb.ConfState, error) {
	s := l.state
	return &pb.HardState{Term: &s.term, Vote: &s.vote, Commit: new(max(s.commit, l.saved.Index))}, confState(l.saved.Membership), nil
}

// FirstIndex implements raft.Storage.
func (l *raftLog) FirstIndex() (uint64, error) { return l.base + 1, nil }

// LastIndex implements raft.Storage.
func (l *raftLog) LastIndex() (uint64, error) { return l.last(), nil }

// Term implements raft.Storage.
func (l *raftLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base:
		return 0, raft.ErrCompacted
	case index == l.base:
		return l.baseTerm, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.at(index).term, nil
}

// Snapshot implements raft.Storage.
func (l *raftLog) Snapshot() (*pb.Snapshot, error) {
	m := l.saved
	if m.Index < l.needsSaveAt {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return &pb.Snapshot{Data: l.savedData, Metadata: &pb.SnapshotMetadata{Index: &m.Index, Term: &m.Term, ConfState: confState(m.Membership)}}, nil
}

// Entries implements raft.Storage.
func (l *raftLog) Entries(from, to, maxBytes uint64) ([]*pb.Entry, error) {
	entries, err := l.read(from, to, maxBytes)
	if err != nil && from > l.base {
		panic(readFailure{err})
	}
	return entries, err
}

// read returns the entries from..to-1, or as many as fit in maxBytes, but at least one.
func (l *raftLog) read(from, to, maxBytes uint64) (entries []*pb.Entry, err error) {
	if from <= l.base {
		return nil, raft.ErrCompacted
	}
	const overhead = 32 // the most that raft counts for an entry, beyond its data
	end := from + 1
	for size := uint64(l.at(from).place.Size) + overhead; end < to; end++ {
		size += uint64(l.at(end).place.Size) + overhead
		if size > maxBytes {
			break
		}
	}
	firstCached := l.last() + 1 - uint64(len(l.cache))
	for from < min(end, firstCached) {
		inFile, err := l.readFile(from, min(end, firstCached))
		if err != nil {
			return nil, err
		}
		entries, from = append(entries, inFile...), from+uint64(len(inFile))
	}
	if from < end {
		entries = append(entries, l.cache[from-firstCached:end-firstCached]...)
	}
	return entries, nil
}

// readFile reads those of the entries from..to-1 that are in the same file as the first.
func (l *raftLog) readFile(from, to uint64) (entries []*pb.Entry, err error) {
	var places []commitlog.Place
	for i := from; i < to && l.at(i).place.File == l.at(from).place.File; i++ {
		places = append(places, l.at(i).place)
	}
	contents, err := l.journal.Read(places)
	for i, data := range contents {
		index := from + uint64(i)
		e, kind := l.at(index), pb.EntryNormal
		if e.kind == commitlog.ItemMembership {
			kind = pb.EntryConfChangeV2
		}
		entries = append(entries, &pb.Entry{Index: &index, Term: &e.term, Type: &kind, Data: data})
	}
	return entries, err
}

// add notes an entry that the journal has synced. It replaces the entry at its index, and voids all later ones.
func (l *raftLog) add(item commitlog.Item, place commitlog.Place) {
	for len(l.cache) > 0 && l.cache[len(l.cache)-1].GetIndex() >= item.Index {
		l.cachedBytes -= len(l.cache[len(l.cache)-1].GetData())
		l.cache = l.cache[:len(l.cache)-1]
	}
	l.entries = append(l.entries[:item.Index-l.base-1], logEntry{item.Term, item.Kind, place})
}

// remember caches the entry that has just been added.
func (l *raftLog) remember(e *pb.Entry) {
	l.cache = append(l.cache, e)
	l.cachedBytes += len(e.GetData())
}

// forget drops the entries up to an index from the cache, and more if it is too large.
func (l *raftLog) forget(upTo uint64) {
	n := 0
	for ; n < len(l.cache) && (l.cache[n].GetIndex() <= upTo || l.cachedBytes > cacheBytes); n++ {
		l.cachedBytes -= len(l.cache[n].GetData())
	}
	l.cache = slices.Delete(l.cache, 0, n)
}

// noteManifest notes a manifest that the journal has synced.
func (l *raftLog) noteManifest(m *format.Manifest, data []byte, place commitlog.Place) {
	if l.saved == nil || m.Index >= l.saved.Index {
		l.saved, l.savedData, l.savedIn = m, data, place.File
	}
}

// restart voids every entry, and goes on from a manifest.
func (l *raftLog) restart(m *format.Manifest) {
	l.base, l.baseTerm, l.entries, l.cache, l.cachedBytes = m.Index, m.Term, nil, nil, 0
}

// compact forgets the entries up to an index.
func (l *raftLog) compact(upTo uint64) {
	if upTo <= l.base {
		return
	}
	l.forget(upTo)
	term, kept := l.at(upTo).term, slices.Clone(l.entries[upTo-l.base:])
	l.base, l.baseTerm, l.entries = upTo, term, kept
}

// lastBefore is the index of the last entry that lies in a file older than file.
func (l *raftLog) lastBefore(file int64) uint64 {
	n, _ := slices.BinarySearchFunc(l.entries, file, func(e logEntry, file int64) int {
		if e.place.File < file {
			return -1
		}
		return 1
	})
	return l.base + uint64(n)
}
