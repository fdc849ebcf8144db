package powercut

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Disk is a mounted image. Its methods must not be called concurrently.
type Disk struct {
	kind    FileSystem
	dir     string
	image   *os.File
	loop    *os.File // held open, so that the device cannot be detached and given to another image
	mounted bool
	watcher *exec.Cmd
}

// Available returns nil if power can be cut here, and otherwise what is missing.
func (fs FileSystem) Available() error {
	if os.Geteuid() != 0 {
		return errors.New("power cuts need root, to mount a disk image")
	}
	if _, err := fs.findMkfs(); err != nil {
		return err
	}
	if err := unix.Access(loopControl, unix.W_OK); err != nil {
		return fmt.Errorf("power cuts need loop devices (a container must be privileged): %s: %w", loopControl, err)
	}
	return nil
}

// New makes a sparse image of size bytes in the temporary directory, and mounts it.
func (fs FileSystem) New(size int64) (*Disk, error) {
	if err := fs.Available(); err != nil {
		return nil, err
	}
	if size < fs.minBytes {
		return nil, fmt.Errorf("a disk of %d bytes is too small for %s; use %d MiB or more", size, fs.name, fs.minBytes>>20)
	}
	d := &Disk{kind: fs}
	if err := d.build(size); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Disk) build(size int64) (err error) {
	if d.dir, err = os.MkdirTemp("", "weir-disk-"); err != nil {
		return err
	}
	if d.watcher, err = watch(d.dir); err != nil {
		return err
	}
	if d.image, err = os.CreateTemp("", "weir-image-"); err != nil {
		return err
	}
	if err := os.Remove(d.image.Name()); err != nil {
		return err
	}
	if err := d.kind.format(d.image, size); err != nil {
		return err
	}
	if d.loop, err = attach(d.image); err != nil {
		return err
	}
	return d.mount()
}

// Dir is where the disk is mounted. It stays the same across cuts.
func (d *Disk) Dir() string { return d.dir }

var errUncut = errors.New("this file system is for kills and full disks only")

// Cut drops all that was not synced and mounts the disk again. Every process
// that uses the disk must have been killed and waited for.
func (d *Disk) Cut() error {
	if !d.mounted {
		return errors.New("cut power: the disk is not mounted")
	}
	if d.kind.uncut {
		return fmt.Errorf("cut power: %w", errUncut)
	}
	if err := d.shutDown(); err != nil {
		return fmt.Errorf("cut power: %w", err)
	}
	if err := d.unmount(); err != nil {
		return err
	}
	return d.mount()
}

// Close unmounts the disk and frees its device and image. It may be called again.
func (d *Disk) Close() error {
	var errs []error
	if d.mounted {
		// Lazily, so that a process left on the disk only delays its release.
		errs = append(errs, os.NewSyscallError("unmount", unix.Unmount(d.dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)))
	}
	for _, f := range []*os.File{d.loop, d.image} {
		if f != nil {
			errs = append(errs, f.Close())
		}
	}
	if d.dir != "" {
		errs = append(errs, os.Remove(d.dir))
	}
	if d.watcher != nil {
		errs = append(errs, d.watcher.Process.Kill())
		_ = d.watcher.Wait() // reports only the kill
	}
	*d = Disk{}
	return errors.Join(errs...)
}

func (d *Disk) mount() error {
	if err := unix.Mount(d.loop.Name(), d.dir, d.kind.name, unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, d.kind.mount); err != nil {
		return fmt.Errorf("mount %s as %s on %s: %w", d.loop.Name(), d.kind.name, d.dir, err)
	}
	d.mounted = true
	return nil
}

// unmount outwaits brief users: a child that any goroutine forks holds copies
// of this process's descriptors until it calls exec.
func (d *Disk) unmount() error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		err := unix.Unmount(d.dir, unix.UMOUNT_NOFOLLOW)
		if err == nil {
			d.mounted = false
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("unmount %s (does a process still use it?): %w", d.dir, err)
		}
	}
}

// watch starts a process that unmounts and removes dir once its input closes,
// which the kernel sees to even when this process dies by SIGKILL. It has a
// session of its own, out of reach of signals sent to our process group.
func watch(dir string) (*exec.Cmd, error) {
	cmd := exec.Command("/bin/sh", "-c", `trap '' HUP INT TERM; read -r _; umount -l "$1"; rmdir "$1"`, "weir-disk-watcher", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := cmd.StdinPipe(); err != nil { // cmd keeps the pipe open until Wait
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return cmd, nil
}
