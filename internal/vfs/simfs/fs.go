// Package simfs is a file system in memory that can crash, stall, fill and fail.
//
// It promises as little as Weir assumes of a real one. Sync stores what was
// written to a file before the call began, and SyncDir the names in one
// directory. Everything else may or may not survive a power cut: sectors in any
// order, sizes apart from the data, and names apart from what they name. A
// sector caught half written holds zeros or garbage in the bytes that were
// changing. A rename is atomic.
//
// Paths are taken from the root, whether or not they begin with a slash.
package simfs

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/weirmq/weir/internal/vfs"
)

const (
	rootID    = 0
	unlimited = 1 << 50
)

// FS is a simulated file system. It is safe for concurrent use.
type FS struct {
	mu       sync.Mutex // guards all below, and the nodes that this FS owns
	owner    *owner
	nodes    []*node // by inode number
	clock    int     // changes made so far
	capacity int64
	lasting

	// These belong to the process, and do not outlive a crash.
	ops         int
	handles     map[*file]bool
	locks       map[int]bool
	observer    func(Op, *FS)
	interceptor func(Op) error
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty file system.
func New() *FS {
	o := new(owner)
	return &FS{owner: o, nodes: []*node{newNode(o, true)}, capacity: unlimited}
}

// do numbers an operation, lets the interceptor at it, and runs it under the
// lock. Unlike try, it also runs an operation that is to fail.
func (f *FS) do(kind Kind, name string, fn func(op Op, injected error) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ops++
	op := Op{f.ops, kind, name}
	var err error
	if intercept := f.interceptor; intercept != nil {
		func() {
			f.mu.Unlock()
			defer f.mu.Lock()
			err = intercept(op)
		}()
	}
	if err = fn(op, err); err != nil {
		return &fs.PathError{Op: string(kind), Path: name, Err: err}
	}
	return nil
}

func (f *FS) try(kind Kind, name string, fn func(op Op) error) error {
	return f.do(kind, name, func(op Op, injected error) error {
		if injected != nil {
			return injected
		}
		if f.lacksDescriptor(kind) {
			return syscall.EMFILE
		}
		return fn(op)
	})
}

// edit returns a node that may be changed.
func (f *FS) edit(id int) *node {
	if f.nodes[id].owner != f.owner {
		f.nodes[id] = f.nodes[id].clone(f.owner)
	}
	return f.nodes[id]
}

// record notes a change that has been made in the cache.
func (f *FS) record(op Op, n *node, c change) {
	f.clock++
	c.at = f.clock
	n.changes = append(n.changes, c)
	f.notify(op)
}

func (f *FS) notify(op Op) {
	if f.observer != nil {
		f.observer(op, f.fork())
	}
}

func (f *FS) relink(op Op, dir int, c change) {
	n := f.edit(dir)
	c.applyToNames(n.cachedNames)
	f.record(op, n, c)
}

func (f *FS) add(op Op, dir int, base string, isDir bool) int {
	f.nodes = append(f.nodes, newNode(f.owner, isDir))
	id := len(f.nodes) - 1
	f.relink(op, dir, change{add: base, target: id})
	return id
}

func clean(name string) string { return path.Clean("/" + filepath.ToSlash(name)) }

func (f *FS) lookup(name string) (int, error) {
	id := rootID
	for part := range strings.SplitSeq(clean(name), "/") {
		if part == "" {
			continue
		}
		if !f.nodes[id].isDir {
			return 0, syscall.ENOTDIR
		}
		var ok bool
		id, ok = f.nodes[id].cachedNames[part]
		if !ok {
			return 0, fs.ErrNotExist
		}
	}
	return id, nil
}

func (f *FS) lookupDir(name string) (int, error) {
	id, err := f.lookup(name)
	if err == nil && !f.nodes[id].isDir {
		err = syscall.ENOTDIR
	}
	return id, err
}

// parent finds the directory that holds, or would hold, name.
func (f *FS) parent(name string) (dir int, base string, err error) {
	name = clean(name)
	dir, err = f.lookupDir(path.Dir(name))
	return dir, path.Base(name), err
}

func (f *FS) findOrCreate(op Op) (int, error) {
	dir, base, err := f.parent(op.Path)
	if err != nil {
		return 0, err
	}
	if id, ok := f.nodes[dir].cachedNames[base]; ok {
		return id, nil
	}
	return f.add(op, dir, base, false), nil
}

// walk visits all that lies under a node, in order, parents first.
func (f *FS) walk(id int, name string, visit func(name string, id int)) {
	names := f.nodes[id].cachedNames
	for _, base := range slices.Sorted(maps.Keys(names)) {
		child := filepath.Join(name, base)
		visit(child, names[base])
		f.walk(names[base], child, visit)
	}
}

// Size implements vfs.FS.
func (f *FS) Size(name string) (size int64, err error) {
	err = f.try(Size, name, func(Op) error {
		id, err := f.lookup(name)
		size = f.nodes[id].cached.size
		return err
	})
	return size, err
}

// Mkdir implements vfs.FS.
func (f *FS) Mkdir(name string) error {
	return f.try(Mkdir, name, func(op Op) error {
		if _, err := f.lookup(name); err == nil {
			return fs.ErrExist
		}
		dir, base, err := f.parent(name)
		if err == nil {
			f.add(op, dir, base, true)
		}
		return err
	})
}

// List implements vfs.FS.
func (f *FS) List(dir string) (names []string, err error) {
	err = f.try(List, dir, func(Op) error {
		id, err := f.lookupDir(dir)
		if err == nil {
			names = slices.Sorted(maps.Keys(f.nodes[id].cachedNames))
		}
		return err
	})
	return names, err
}

// Rename implements vfs.FS. Like os.Rename, it never replaces a directory.
func (f *FS) Rename(from, to string) error {
	return f.try(Rename, from, func(op Op) error {
		id, err := f.lookup(from)
		if err != nil {
			return err
		}
		dir, base, err := f.parent(to)
		if err != nil {
			return err
		}
		if path.Dir(clean(from)) != path.Dir(clean(to)) {
			return syscall.EXDEV
		}
		if old, ok := f.nodes[dir].cachedNames[base]; ok && (f.nodes[old].isDir || f.nodes[id].isDir) {
			return fs.ErrExist
		}
		f.relink(op, dir, change{remove: path.Base(clean(from)), add: base, target: id})
		return nil
	})
}

// RemoveAll implements vfs.FS. It is many operations, so it can be interrupted.
func (f *FS) RemoveAll(name string) error {
	var names []string
	f.mu.Lock()
	if id, err := f.lookup(name); err == nil {
		names = append(names, name)
		f.walk(id, name, func(child string, _ int) { names = append(names, child) })
	}
	f.mu.Unlock()
	for _, name := range slices.Backward(names) {
		err := f.try(Remove, name, func(op Op) error {
			if dir, base, err := f.parent(name); err == nil {
				f.relink(op, dir, change{remove: base})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SyncDir implements vfs.FS.
func (f *FS) SyncDir(dir string) error { return vfs.SyncDir(f, dir) }

// OpenDir implements vfs.FS.
func (f *FS) OpenDir(dir string) (vfs.Dir, error) {
	h := &file{fs: f, name: dir}
	err := f.try(OpenDir, dir, func(Op) (err error) {
		if h.id, err = f.lookupDir(dir); err == nil {
			f.hold(h)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return directory{h}, nil
}

// hold counts a handle as open.
func (f *FS) hold(h *file) {
	if f.handles == nil {
		f.handles = map[*file]bool{}
	}
	f.handles[h] = true
}

type directory struct{ handle *file }

func (d directory) Sync() error {
	h := d.handle
	began := h.fs.now()
	return h.fs.try(SyncDir, h.name, func(op Op) error {
		err := h.check(false, 0)
		if err == nil {
			h.fs.sync(op, h.id, began)
		}
		return err
	})
}

// Close has nothing to store, so it is not counted as an operation.
func (d directory) Close() error {
	h := d.handle
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	err := h.check(false, 0)
	delete(h.fs.handles, h)
	return err
}

func (f *FS) now() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.clock
}

func (f *FS) sync(op Op, id, began int) {
	if len(f.nodes[id].changes) > 0 {
		f.edit(id).sync(began)
		f.notify(op)
	}
}

// Lock implements vfs.FS.
func (f *FS) Lock(name string) (vfs.Lock, error) {
	var id int
	err := f.try(Lock, name, func(op Op) (err error) {
		if id, err = f.findOrCreate(op); err != nil {
			return err
		}
		if f.locks[id] {
			return vfs.ErrLocked
		}
		if f.locks == nil {
			f.locks = map[int]bool{}
		}
		f.locks[id] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	return lock{f, id}, nil
}

type lock struct {
	fs *FS
	id int
}

// IsAt counts as an operation of the kind Size.
func (l lock) IsAt(name string) (same bool, err error) {
	err = l.fs.try(Size, name, func(Op) error {
		id, lookupErr := l.fs.lookup(name)
		same = lookupErr == nil && id == l.id
		return nil
	})
	return same, err
}

func (l lock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locks, l.id)
	return nil
}

// Free implements vfs.FS.
func (f *FS) Free(dir string) (free int64, err error) {
	err = f.try(Free, dir, func(Op) error {
		_, err := f.lookup(dir)
		free = f.room()
		return err
	})
	return free, err
}

func (f *FS) room() int64 {
	if f.capacity == unlimited {
		return unlimited
	}
	return max(0, f.capacity-f.used())
}
