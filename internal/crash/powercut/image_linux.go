package powercut

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"
)

const loopControl = "/dev/loop-control"

func (fs FileSystem) findMkfs() (string, error) {
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err := exec.LookPath(dir + "mkfs." + fs.name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("power cuts need mkfs.%s: install %s", fs.name, fs.provider)
}

// format makes the file system. mkfs gets the image's descriptor, so there is
// no name that could lead it elsewhere.
func (fs FileSystem) format(image *os.File, size int64) error {
	mkfs, err := fs.findMkfs()
	if err != nil {
		return err
	}
	if err := image.Truncate(size); err != nil {
		return err
	}
	cmd := exec.Command(mkfs, slices.Concat(fs.mkfs, []string{"/proc/self/fd/3"})...)
	cmd.ExtraFiles = []*os.File{image}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mkfs.%s: %w: %s", fs.name, err, bytes.TrimSpace(out))
	}
	return nil
}

// attach puts the image on a free loop device, which detaches itself once it is
// neither open nor mounted.
func attach(image *os.File) (*os.File, error) {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for range 1000 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a free loop device: %w", err)
		}
		loop, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if errors.Is(err, unix.ENXIO) { // another user took it and is already letting it go
			continue
		} else if err != nil {
			return nil, err
		}
		err = unix.IoctlLoopConfigure(int(loop.Fd()), &config)
		if err == nil {
			return loop, nil
		}
		if taken := errors.Is(err, unix.EBUSY); loop.Close() != nil || !taken {
			return nil, fmt.Errorf("attach %s (this needs Linux 5.8): %w", loop.Name(), err)
		}
	}
	return nil, errors.New("attach a loop device: others took each free one first")
}
