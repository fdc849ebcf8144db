package simfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Kill returns the file system as the next process would find it if this one
// were killed now: all that was written can be read, and what was unsynced still
// is. The receiver is unaffected and can be used on, so Kill is also a snapshot.
func (f *FS) Kill() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fork()
}

// fork shares every node, and from then on either side copies before it writes.
func (f *FS) fork() *FS {
	f.owner = new(owner)
	return &FS{owner: new(owner), nodes: slices.Clone(f.nodes), clock: f.clock, capacity: f.capacity, lasting: f.lasting}
}

// PowerCut returns the file system as it could be after a power cut now: all
// that was synced, and a choice of the rest that depends only on seed. Seed 0
// keeps nothing of the rest. The receiver is unaffected.
func (f *FS) PowerCut(seed uint64) *FS {
	after := f.Kill()
	cut := cut{Rand: rand.New(rand.NewPCG(seed, 0))}
	if seed != 0 {
		cut.keep = []float64{0.2, 0.5, 0.8, 0.95}[cut.IntN(4)]
		cut.tear = []float64{0, 0.1, 0.5}[cut.IntN(3)]
	}
	for id, old := range after.nodes {
		if len(old.changes) == 0 && old.cached.size == old.stored.size && sameSectors(&old.cached, &old.stored) {
			continue
		}
		n := after.edit(id)
		if n.isDir {
			cut.directory(n)
		} else {
			cut.file(n)
		}
		n.changes = nil
	}
	return after
}

func sameSectors(a, b *content) bool {
	for i := range max(len(a.sectors), len(b.sectors)) {
		if x, y := a.get(i), b.get(i); x != y && *x != *y {
			return false
		}
	}
	return true
}

// A cut decides the fate of each unsynced change.
type cut struct {
	*rand.Rand
	keep float64 // the chance that a change reached the disk
	tear float64 // the chance that a sector was being written at that moment
}

func (c cut) chance(p float64) bool { return p > 0 && c.Float64() < p }

// directory keeps any subset of the changes, but those to one name in order.
func (c cut) directory(n *node) {
	behind := map[string]bool{}
	for i := range n.changes {
		ch := &n.changes[i]
		if behind[ch.remove] || behind[ch.add] || !c.chance(c.keep) {
			behind[ch.remove], behind[ch.add] = true, true
			delete(behind, "")
			continue
		}
		ch.applyToNames(n.storedNames)
	}
	n.cachedNames = maps.Clone(n.storedNames)
}

// file keeps any subset of the sectors and, apart from those, any of the sizes.
func (c cut) file(n *node) {
	disk := &n.stored
	syncedSize := disk.size
	for _, ch := range n.changes {
		if ch.truncate {
			if c.chance(c.keep) {
				disk.truncate(ch.size)
			}
			continue
		}
		for i, s := range ch.sectors {
			at := ch.first + i
			switch {
			case c.chance(c.tear):
				disk.set(at, c.torn(disk.get(at), s, syncedSize-int64(at)*sectorSize))
			case c.chance(c.keep):
				disk.set(at, s)
			}
		}
		if ch.size > disk.size && c.chance(c.keep) {
			if c.chance(c.tear) {
				disk.size += c.Int64N(ch.size - disk.size)
			} else {
				disk.size = ch.size
			}
		}
	}
	disk.truncate(disk.size)
	n.cached = disk.clone()
}

// torn is a sector whose write was interrupted. Only bytes whose value was
// changing are harmed: those that differ, and those past the first existing
// bytes, which had no value before.
func (c cut) torn(before, after *sector, existing int64) *sector {
	s := *after
	harm := c.IntN(3)
	for i := c.IntN(2) * c.IntN(sectorSize); i < sectorSize; i++ {
		if before[i] == after[i] && int64(i) < existing {
			continue
		}
		switch harm {
		case 0:
			s[i] = before[i]
		case 1:
			s[i] = 0
		default:
			s[i] = byte(c.Uint32())
		}
	}
	return &s
}
