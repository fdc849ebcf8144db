package simfs

import (
	"maps"
	"slices"
)

// A node is a file or a directory, twice over: as the page cache has it, and as
// the disk has it. The changes lead from the second to the first.
type node struct {
	owner *owner // the only file system that may change this node in place
	isDir bool

	cached, stored           content        // of a file
	cachedNames, storedNames map[string]int // of a directory
	changes                  []change
}

// An owner is only ever compared. It has a size so that each has an address of its own.
type owner struct{ _ byte }

// A change is something done to a node and not yet synced.
type change struct {
	at int // the file system's count of changes, which a sync uses to tell what it covers

	// Of a file: a truncation, or a write that left the file at this size.
	size     int64
	truncate bool
	first    int
	sectors  []*sector

	// Of a directory: a name removed, a name given to target, or both at once.
	remove, add string
	target      int
}

func newNode(o *owner, isDir bool) *node {
	n := &node{owner: o, isDir: isDir}
	if isDir {
		n.cachedNames, n.storedNames = map[string]int{}, map[string]int{}
	}
	return n
}

func (n *node) clone(o *owner) *node {
	return &node{
		owner: o, isDir: n.isDir,
		cached: n.cached.clone(), stored: n.stored.clone(),
		cachedNames: maps.Clone(n.cachedNames), storedNames: maps.Clone(n.storedNames),
		changes: slices.Clone(n.changes),
	}
}

func (c *change) applyToNames(names map[string]int) {
	delete(names, c.remove)
	if c.add != "" {
		names[c.add] = c.target
	}
}

// sync stores the changes that were made by the time at, when the sync began.
func (n *node) sync(at int) {
	for len(n.changes) > 0 && n.changes[0].at <= at {
		switch c := &n.changes[0]; {
		case n.isDir:
			c.applyToNames(n.storedNames)
		case c.truncate:
			n.stored.truncate(c.size)
		default:
			for i, s := range c.sectors {
				n.stored.set(c.first+i, s)
			}
			n.stored.size = c.size
		}
		n.changes = n.changes[1:]
	}
}

// markClean is what a failed fsync does on Linux: the dirty pages stay readable,
// but no later sync stores them unless they are written again.
func (n *node) markClean(at int) {
	for i := range n.changes {
		if n.changes[i].at <= at {
			n.changes[i].sectors = nil
		}
	}
}
