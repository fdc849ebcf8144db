package powercut

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needPower(t *testing.T, fs FileSystem) {
	t.Helper()
	if err := fs.Available(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
}

func newDisk(t *testing.T) *Disk {
	t.Helper()
	return newDiskOf(t, Ext4)
}

func newDiskOf(t *testing.T, fs FileSystem) *Disk {
	t.Helper()
	needPower(t, fs)
	d, err := fs.New(2 * fs.minBytes)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func open(t *testing.T, path string) *os.File {
	t.Helper()
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

// The tests of the guard never let the shutdown call near anything but an image
// of their own, even if the guard is broken: this one calls the check alone.
func TestGuardKnowsItsOwnDisk(t *testing.T) {
	d, other := newDisk(t), newDisk(t)
	must(t, d.owns(open(t, d.Dir())))
	for _, dir := range []string{t.TempDir(), other.Dir()} {
		if err := d.owns(open(t, dir)); !errors.Is(err, errForeign) {
			t.Errorf("%s: got %v, want a refusal", dir, err)
		}
	}
	swapped := Disk{loop: other.loop, image: d.image}
	if err := swapped.owns(open(t, other.Dir())); !errors.Is(err, errForeign) {
		t.Errorf("a device backed by another image: got %v, want a refusal", err)
	}
}

func TestCutRefusesWhatIsMountedOverIt(t *testing.T) {
	d, other := newDisk(t), newDisk(t)
	must(t, unix.Mount(other.Dir(), d.Dir(), "", unix.MS_BIND, ""))
	err := d.Cut()
	must(t, unix.Unmount(d.Dir(), unix.MNT_DETACH))
	if !errors.Is(err, errForeign) {
		t.Errorf("got %v, want a refusal", err)
	}
	must(t, os.WriteFile(filepath.Join(other.Dir(), "alive"), []byte("x"), 0o600))
}

func TestCutKeepsOnlyWhatWasSynced(t *testing.T) {
	for name, magic := range map[string]uint32{"ext4": unix.EXT4_SUPER_MAGIC, "xfs": unix.XFS_SUPER_MAGIC} {
		t.Run(name, func(t *testing.T) {
			d := newDiskOf(t, FileSystems[name])
			var st unix.Statfs_t
			must(t, unix.Statfs(d.Dir(), &st))
			if uint32(st.Type) != magic {
				t.Fatalf("the file system's type is %#x", st.Type)
			}
			cutThrice(t, d)
		})
	}
}

func TestBtrfsIsNeverCut(t *testing.T) {
	d := newDiskOf(t, Btrfs)
	var st unix.Statfs_t
	must(t, unix.Statfs(d.Dir(), &st))
	if err := d.Cut(); uint32(st.Type) != unix.BTRFS_SUPER_MAGIC || !errors.Is(err, errUncut) {
		t.Errorf("the file system's type is %#x, and a cut gives %v", st.Type, err)
	}
}

func cutThrice(t *testing.T, d *Disk) {
	path := filepath.Join(d.Dir(), "file")
	for _, synced := range []string{"one", "two", "six"} {
		f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		_, err = f.WriteAt([]byte(synced), 0)
		must(t, errors.Join(err, f.Sync()))
		_, err = f.WriteAt([]byte("never synced"), 0)
		must(t, errors.Join(err, f.Close()))
		must(t, d.Cut())
		if got, err := os.ReadFile(path); string(got) != synced {
			t.Fatalf("read %q, %v; want %q", got, err, synced)
		}
	}
}

// describe names the mount point, and the loop device's backing file as the kernel shows it.
func describe(d *Disk) (dir, sysfs, image string) {
	return d.Dir(), "/sys/block/" + filepath.Base(d.loop.Name()) + "/loop/backing_file", d.image.Name()
}

func awaitRelease(t *testing.T, dir, sysfs, image string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		_, err := os.Stat(dir)
		if errors.Is(err, os.ErrNotExist) && !attached(sysfs, image) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %s (%v), attached: %v", dir, err, attached(sysfs, image))
		}
	}
}

func attached(sysfs, image string) bool {
	backing, _ := os.ReadFile(sysfs)
	return filepath.Base(string(backing)) == filepath.Base(image)+" (deleted)\n"
}

func TestCloseLeavesNothing(t *testing.T) {
	d := newDisk(t)
	dir, sysfs, image := describe(d)
	if !attached(sysfs, image) {
		t.Fatalf("%s does not name %s", sysfs, image)
	}
	must(t, d.Close())
	awaitRelease(t, dir, sysfs, image)
}

func TestDeathLeavesNothing(t *testing.T) {
	if os.Getenv("POWERCUT_TEST_CHILD") != "" {
		dir, sysfs, image := describe(newDisk(t))
		fmt.Printf("%q %q %q\n", dir, sysfs, image)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	needPower(t, Ext4)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		cmd := exec.Command(os.Args[0], "-test.run=^TestDeathLeavesNothing$")
		cmd.Env = append(os.Environ(), "POWERCUT_TEST_CHILD=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		_, err := cmd.StdinPipe()
		must(t, err)
		out, err := cmd.StdoutPipe()
		must(t, errors.Join(err, cmd.Start()))
		var dir, sysfs, image string
		_, err = fmt.Fscanf(bufio.NewReader(out), "%q %q %q", &dir, &sysfs, &image)
		must(t, errors.Join(err, syscall.Kill(-cmd.Process.Pid, signal)))
		if cmd.Wait() == nil {
			t.Fatalf("the child survived %v", signal)
		}
		awaitRelease(t, dir, sysfs, image)
	}
}
