package simfs

import (
	"fmt"
	"sync"
)

// Kind names a kind of operation.
type Kind string

// There is a kind for each method of vfs.FS and vfs.File. Edit counts as Open,
// RemoveAll as one Remove for each name, and SyncDir as OpenDir and then SyncDir.
const (
	Create   Kind = "create"
	Open     Kind = "open"
	Size     Kind = "size"
	Mkdir    Kind = "mkdir"
	List     Kind = "list"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
	OpenDir  Kind = "opendir"
	SyncDir  Kind = "syncdir"
	Lock     Kind = "lock"
	Free     Kind = "free"
	Read     Kind = "read"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Close    Kind = "close"
)

// Op is one operation.
type Op struct {
	N    int // counts from 1, in the order in which operations begin
	Kind Kind
	Path string // for an open file, the name by which it was opened
}

func (op Op) String() string { return fmt.Sprintf("operation %d (%s %s)", op.N, op.Kind, op.Path) }

// Ops is the number of operations begun so far.
func (f *FS) Ops() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ops
}

// Observe has fn called after each operation that changes anything, with a
// snapshot as from Kill. A write that spans pages is also seen half done. Calls
// come one at a time, before the operation returns, and must not use f.
func (f *FS) Observe(fn func(op Op, after *FS)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.observer = fn
}

// Intercept has fn called before each operation, in place of any earlier fn. It
// may block to stall the operation, or return an error to fail it. A failed
// write stores the first half of its bytes, a failed sync marks the file's pages
// clean without storing them, a failed close closes, and all else has no effect.
func (f *FS) Intercept(fn func(Op) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interceptor = fn
}

// StallSyncs holds up every sync, of a file or a directory, until release is
// called. The channel is closed once one is held. It replaces any interceptor.
func (f *FS) StallSyncs() (stalled <-chan struct{}, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(held) })
	f.Intercept(func(op Op) error {
		if op.Kind == Sync || op.Kind == SyncDir {
			announce()
			<-released
		}
		return nil
	})
	return held, sync.OnceFunc(func() { close(released) })
}

// SetCapacity limits the sum of the files' sizes. A write that would pass the
// limit stores what fits and fails with ENOSPC.
func (f *FS) SetCapacity(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.capacity = bytes
}

// Used is the sum of the sizes of all files, including deleted ones still open.
func (f *FS) Used() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.used()
}

func (f *FS) used() int64 {
	live := map[int]bool{}
	for h := range f.handles {
		live[h.id] = true
	}
	f.walk(rootID, "", func(_ string, id int) { live[id] = true })
	var sum int64
	for id := range live {
		sum += f.nodes[id].cached.size
	}
	return sum
}

// OpenFiles is the number of files that were opened and not closed.
func (f *FS) OpenFiles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.handles)
}
