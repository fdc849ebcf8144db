package node

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/vfs"
)

// How entries leave the journal. When a file is full, the node flushes every log, and then writes
// a manifest of what it had applied before the flush. A start replays only the entries after that
// manifest, so older files may go. They stay a while for a peer that still needs them, which is
// cheaper than a catch-up.
const (
	filesForSlowPeer   = 8 // how many full files may be kept for a peer that is running
	filesForAbsentPeer = 1
)

// Save saves a manifest if one is due, and drops the files that are no longer needed.
func (n *Node) Save() error {
	err := errors.Join(n.saveManifest(false), n.dropFiles())
	if errors.Is(err, vfs.ErrUnsure) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.fail(err)
	}
	return err
}

// SaveNow makes a manifest of all that has been applied, so that the next start has nothing to
// replay. The next Write stores it.
func (n *Node) SaveNow() error { return n.saveManifest(true) }

func (n *Node) saveManifest(now bool) error {
	if !n.manifestIsDue(now) {
		return nil
	}
	n.applyMu.Lock()
	n.mu.Lock()
	m := &format.Manifest{Index: n.applied, Term: n.appliedTerm, Membership: n.members}
	// What the storage lacks may be only in the entries that this manifest would let go.
	whole := !n.shortfall.lacking && n.err == nil
	n.mu.Unlock()
	m.Contents = n.contents.Clone()
	n.applyMu.Unlock()
	if !whole {
		return nil
	}
	if err := n.Storage.Logs().FlushAll(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.writer.unsaved = m
	signal(n.WriteDue)
	return nil
}

func (n *Node) manifestIsDue(now bool) bool {
	files := n.log.journal.Files()
	n.mu.Lock()
	defer n.mu.Unlock()
	saved := n.log.saved.Index
	if n.err != nil || n.shortfall.lacking || n.writer.unsaved != nil || n.applied <= saved {
		return false
	}
	newest := files[len(files)-1]
	inFullFiles := n.log.lastBefore(newest)
	freesAFile := slices.ContainsFunc(files, func(file int64) bool {
		last := n.log.lastBefore(file)
		return saved < last && last <= n.applied
	})
	return now || saved < max(n.log.needsSaveAt, n.log.wantsSaveAt) || freesAFile || n.applied >= inFullFiles && n.log.savedIn < newest
}

func (n *Node) dropFiles() error {
	files := n.log.journal.Files()
	if !n.lock() {
		return nil
	}
	kept := 0
	for kept+1 < len(files) && n.mayDrop(files[kept+1], len(files)-1-kept) {
		kept++
	}
	n.log.compact(n.log.lastBefore(files[kept]))
	n.mu.Unlock()
	if kept == 0 {
		return nil
	}
	return n.log.journal.DropBefore(files[kept])
}

// mayDrop reports whether the files before a file may go. There are fullFiles full files until they do.
func (n *Node) mayDrop(before int64, fullFiles int) bool {
	last := n.log.lastBefore(before)
	if last > n.log.saved.Index || before > n.log.savedIn {
		return false
	}
	if s := n.peers.surroundings; s != nil && s.Spare < int64(n.Storage.Limits().JournalBytes) {
		return true
	}
	for _, m := range n.members.Members {
		has, limit := n.log.base, filesForAbsentPeer
		if report := n.peer(m.ID).report; report != nil {
			has = max(report.Applied, report.Pulling)
		}
		if n.reaches(m.ID) {
			limit = filesForSlowPeer
		}
		if m.ID != n.ID && n.log.base <= has && has < last && fullFiles <= limit {
			return false
		}
	}
	return true
}
