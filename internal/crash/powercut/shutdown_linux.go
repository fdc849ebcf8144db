package powercut

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

var errForeign = errors.New("refused: not on this process's own disk image")

// shutDown is the only place that makes the shutdown call. The descriptor that
// is checked is the one that is used, so no later mount can come between them.
func (d *Disk) shutDown() error {
	// FS_IOC_SHUTDOWN is _IOR('X', 125, __u32). The bits for "read" differ
	// between architectures, so they are taken from another _IOR request.
	const request = unix.FS_IOC_GETFLAGS&0xe0000000 | 4<<16 | 'X'<<8 | 125

	root, err := os.OpenFile(d.dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := d.owns(root); err != nil {
		return err
	}
	return os.NewSyscallError("shutdown", unix.IoctlSetPointerInt(int(root.Fd()), request, unix.FS_SHUTDOWN_FLAGS_NOLOGFLUSH))
}

// owns returns nil only if f lies on d's loop device and the kernel says that
// the device is backed by d's image.
func (d *Disk) owns(f *os.File) error {
	var file, loop, image unix.Stat_t
	backing, err := unix.IoctlLoopGetStatus64(int(d.loop.Fd()))
	if err := errors.Join(err, unix.Fstat(int(f.Fd()), &file), unix.Fstat(int(d.loop.Fd()), &loop), unix.Fstat(int(d.image.Fd()), &image)); err != nil {
		return fmt.Errorf("%s: %w: %w", f.Name(), errForeign, err)
	}
	//nolint:unconvert // Dev has 32 bits on some architectures
	if file.Dev != loop.Rdev || backing.Device != uint64(image.Dev) || backing.Inode != image.Ino {
		return fmt.Errorf("%s: %w", f.Name(), errForeign)
	}
	return nil
}
