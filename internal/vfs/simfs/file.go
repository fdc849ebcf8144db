package simfs

import (
	"cmp"
	"io"
	"io/fs"
	"syscall"

	"github.com/weirmq/weir/internal/vfs"
)

type file struct {
	fs       *FS
	id       int
	name     string
	writable bool
}

// Create implements vfs.FS.
func (f *FS) Create(name string) (vfs.File, error) { return f.open(Create, name, true) }

// Open implements vfs.FS.
func (f *FS) Open(name string) (vfs.File, error) { return f.open(Open, name, false) }

// Edit implements vfs.FS.
func (f *FS) Edit(name string) (vfs.File, error) { return f.open(Open, name, true) }

func (f *FS) open(kind Kind, name string, writable bool) (vfs.File, error) {
	h := &file{fs: f, name: name, writable: writable}
	err := f.try(kind, name, func(op Op) (err error) {
		if kind == Create {
			h.id, err = f.findOrCreate(op)
		} else {
			h.id, err = f.lookup(name)
		}
		if err != nil {
			return err
		}
		if f.nodes[h.id].isDir {
			return syscall.EISDIR
		}
		if kind == Create {
			h.truncate(op, 0)
		}
		f.hold(h)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// check reports why a handle cannot be used at a position.
func (h *file) check(write bool, off int64) error {
	switch {
	case !h.fs.handles[h]:
		return fs.ErrClosed
	case write && !h.writable:
		return syscall.EBADF
	case off < 0:
		return syscall.EINVAL
	}
	return nil
}

func (h *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = h.fs.try(Read, h.name, func(Op) error {
		if err := h.check(false, off); err != nil {
			return err
		}
		n, err = h.fs.readable(h.id, off, h.fs.nodes[h.id].cached.read(p, off))
		if err != nil {
			clear(p[n:]) // so that a caller that overlooks the error does not get the bytes
		}
		return err
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (h *file) WriteAt(p []byte, off int64) (n int, err error) {
	err = h.fs.do(Write, h.name, func(op Op, failure error) error {
		if err := h.check(true, off); err != nil {
			return err
		}
		n = len(p)
		if failure != nil {
			n /= 2
		}
		var full error
		n, full = h.fs.fitting(h.id, off, n)
		// The kernel checks for a fatal signal between pages.
		head := min(n, pageSize-int(off%pageSize))
		h.write(op, p[:head], off)
		h.write(op, p[head:n], off+int64(head))
		return cmp.Or(failure, full)
	})
	return n, err
}

func (h *file) write(op Op, p []byte, off int64) {
	if len(p) > 0 {
		n := h.fs.edit(h.id)
		sectors := n.cached.write(p, off)
		h.fs.record(op, n, change{size: n.cached.size, first: int(off / sectorSize), sectors: sectors})
	}
}

func (h *file) Truncate(size int64) error {
	return h.fs.try(Truncate, h.name, func(op Op) error {
		err := h.check(true, size)
		if err == nil {
			h.truncate(op, size)
		}
		return err
	})
}

func (h *file) truncate(op Op, size int64) {
	if size != h.fs.nodes[h.id].cached.size {
		n := h.fs.edit(h.id)
		n.cached.truncate(size)
		h.fs.giveUpSectors(h.id, size)
		h.fs.record(op, n, change{truncate: true, size: size})
	}
}

func (h *file) Sync() error {
	began := h.fs.now()
	return h.fs.do(Sync, h.name, func(op Op, failure error) error {
		if err := h.check(false, 0); err != nil {
			return err
		}
		if failure == nil {
			h.fs.sync(op, h.id, began)
			return nil
		}
		h.fs.edit(h.id).markClean(began)
		h.fs.notify(op)
		return failure
	})
}

// IsAt counts as an operation of the kind Size.
func (h *file) IsAt(name string) (same bool, err error) {
	err = h.fs.try(Size, name, func(Op) error {
		id, lookupErr := h.fs.lookup(name)
		same = lookupErr == nil && id == h.id
		return h.check(false, 0)
	})
	return same, err
}

func (h *file) Close() error {
	return h.fs.do(Close, h.name, func(_ Op, failure error) error {
		err := h.check(false, 0)
		delete(h.fs.handles, h)
		return cmp.Or(err, failure)
	})
}
