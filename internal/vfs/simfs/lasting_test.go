package simfs_test

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func TestAnUnreadableSectorStaysSo(t *testing.T) {
	disk, f := withFile(t, strings.Repeat("x", 2048))
	before := disk.Kill()
	check(t, disk.SetUnreadable("f", 600, 1))
	write(t, f, "again", 600)
	check(t, vfs.Publish(disk, "f", "moved"))
	for name, disk := range map[string]*simfs.FS{"now": disk, "after a kill": disk.Kill(), "after a power cut": disk.PowerCut(1)} {
		f, err := disk.Open("moved")
		check(t, err)
		for _, c := range []struct {
			off, length, got int
			err              error
		}{{0, 512, 512, nil}, {1024, 1024, 1024, nil}, {500, 100, 12, syscall.EIO}, {1023, 10, 0, syscall.EIO}} {
			buf := make([]byte, c.length)
			n, err := f.ReadAt(buf, int64(c.off))
			if n != c.got || !errors.Is(err, c.err) || strings.Count(string(buf), "x") != n {
				t.Errorf("%s: %d bytes at %d gave %d, %v", name, c.length, c.off, n, err)
			}
		}
	}
	check(t, f.Truncate(512))
	write(t, f, "new", 600)
	if got := read(t, disk, "moved"); !strings.HasSuffix(got, "new") || len(read(t, before, "f")) != 2048 {
		t.Error("the sector is bad in a file that gave it up, or in an earlier snapshot")
	}
}

func TestAFileRemovedUnderItsUserTakesWritesAndKeepsNone(t *testing.T) {
	disk, f := withFile(t, "old")
	ops := disk.Ops()
	check(t, disk.RemoveUnderUser("f"))
	if disk.Ops() != ops {
		t.Error("the removal was counted as an operation")
	}
	write(t, f, "newer", 0)
	check(t, f.Sync())
	_, err := disk.Kill().Open("f")
	wantError(t, "opening it", err, fs.ErrNotExist)
	wantError(t, "removing it again", disk.RemoveUnderUser("f"), fs.ErrNotExist)
	held := disk.Used()
	check(t, f.Close())
	if held != 5 || disk.Used() != 0 {
		t.Errorf("it took %d bytes while open, and %d after", held, disk.Used())
	}
}

func TestOnAFullCopyOnWriteDiskAnOverwriteNeedsRoom(t *testing.T) {
	disk, f := withFile(t, "0123456789")
	disk.SetCapacity(10)
	write(t, f, "abcdef", 0)
	disk.SetCopyOnWrite(true)
	_, err := f.WriteAt([]byte("X"), 0)
	wantError(t, "with no room", err, syscall.ENOSPC)
	disk.SetCapacity(12)
	write(t, f, "AB", 0)
	_, err = f.WriteAt([]byte("CDE"), 2)
	wantError(t, "with too little", err, syscall.ENOSPC)
	if got := read(t, disk, "f"); got != "ABCDef6789" {
		t.Errorf("the file holds %q", got)
	}
	check(t, f.Truncate(0)) // which frees room, and needs none
}

func TestDescriptorsRunOut(t *testing.T) {
	disk, f := withFile(t, "text")
	disk.SetDescriptors(2)
	_, err := disk.Lock("lock")
	check(t, err)
	errs := map[string]error{"sync a directory": disk.SyncDir("/")}
	_, errs["open"] = disk.Open("f")
	_, errs["create"] = disk.Create("f")
	_, errs["list"] = disk.List("/")
	_, errs["lock"] = disk.Lock("other")
	for what, err := range errs {
		wantError(t, what, err, syscall.EMFILE)
	}
	check(t, errors.Join(f.Sync(), disk.Mkdir("dir"), disk.Rename("f", "g"), f.Close()))
	if got := read(t, disk, "g"); got != "text" {
		t.Errorf("the file holds %q", got)
	}
}
