package simfs

// Faults that last. An interceptor fails one operation, and the next try succeeds.
// These stay until they are undone, and outlive a kill and a power cut.

import (
	"maps"
	"slices"
	"syscall"
)

// lasting is copied to each snapshot. Its map and slices are replaced, and never changed.
type lasting struct {
	unreadable  map[int][]span // by inode
	copyOnWrite bool
	descriptors int // 0: no limit
}

// A span is the bytes of a file from start up to end.
type span struct{ start, end int64 }

// SetUnreadable makes every read of these bytes of a file, and of the rest of their
// sectors, fail with EIO. Such a read still returns the bytes before them. The sectors
// follow the file through a rename, and no write mends them. Truncation gives them up.
func (f *FS) SetUnreadable(name string, off, length int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	id, err := f.lookup(name)
	if err != nil {
		return err
	}
	bad := span{off / sectorSize * sectorSize, (off + length + sectorSize - 1) / sectorSize * sectorSize}
	f.setUnreadable(id, slices.Concat(f.unreadable[id], []span{bad}))
	return nil
}

func (f *FS) setUnreadable(id int, spans []span) {
	all := map[int][]span{}
	maps.Copy(all, f.unreadable)
	all[id] = spans
	f.unreadable = all
}

// readable cuts a read of n bytes short at the first sector that cannot be read.
func (f *FS) readable(id int, off int64, n int) (int, error) {
	var err error
	for _, bad := range f.unreadable[id] {
		if max(off, bad.start) < min(off+int64(n), bad.end) {
			n, err = int(max(0, bad.start-off)), syscall.EIO
		}
	}
	return n, err
}

// giveUpSectors follows a truncation: if the file grows again, it gets other sectors.
func (f *FS) giveUpSectors(id int, size int64) {
	var kept []span
	for _, bad := range f.unreadable[id] {
		if bad.start < size {
			kept = append(kept, span{bad.start, min(bad.end, (size+sectorSize-1)/sectorSize*sectorSize)})
		}
	}
	if len(f.unreadable[id]) > 0 {
		f.setUnreadable(id, kept)
	}
}

// RemoveUnderUser removes a file or a tree as another program would. It is no operation
// of this process: it is not counted, and cannot be intercepted. Files that are open can
// still be read, written and synced, and all of that is lost when they are closed.
func (f *FS) RemoveUnderUser(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err := f.lookup(name); err != nil {
		return err
	}
	dir, base, err := f.parent(name)
	if err == nil {
		f.relink(Op{f.ops, Remove, name}, dir, change{remove: base})
	}
	return err
}

// SetCopyOnWrite makes the disk write every byte to a new place, as btrfs and ZFS do.
// An overwrite then needs room too, though its old place is free again at once.
func (f *FS) SetCopyOnWrite(on bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.copyOnWrite = on
}

// fitting cuts a write of n bytes short where the disk is full.
func (f *FS) fitting(id int, off int64, n int) (int, error) {
	size := f.nodes[id].cached.size
	if f.copyOnWrite {
		size = min(size, off) // none of the bytes written has a place already
	}
	if n == 0 || off+int64(n) <= size {
		return n, nil
	}
	if fits := size + f.room() - off; fits < int64(n) {
		return int(max(0, fits)), syscall.ENOSPC
	}
	return n, nil
}

// SetDescriptors limits the open files and locks to n, or with 0 lifts the limit. At the
// limit, whatever needs a descriptor fails with EMFILE: to open or lock a file, and to
// list or open a directory.
func (f *FS) SetDescriptors(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.descriptors = n
}

// lacksDescriptor reports whether an operation must fail for want of a descriptor.
func (f *FS) lacksDescriptor(kind Kind) bool {
	needsOne := kind == Create || kind == Open || kind == Lock || kind == List || kind == OpenDir
	return needsOne && f.descriptors > 0 && len(f.handles)+len(f.locks) >= f.descriptors
}
