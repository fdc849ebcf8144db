package simfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withFile returns a disk that durably holds the file "f", and that file open.
func withFile(t *testing.T, text string) (*simfs.FS, vfs.File) {
	t.Helper()
	disk := simfs.New()
	check(t, vfs.Replace(disk, "f", []byte(text)))
	f, err := disk.Edit("f")
	check(t, err)
	return disk, f
}

func write(t *testing.T, f vfs.File, text string, off int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), off)
	check(t, err)
}

func read(t *testing.T, disk vfs.FS, name string) string {
	t.Helper()
	data, err := vfs.ReadFile(disk, name)
	check(t, err)
	return string(data)
}

func TestBehavesLikeTheRealFileSystem(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("simfs follows the rules of Unix")
	}
	names := []string{"a", "b", "d", "d/a", "d/b"}
	step := func(fsys vfs.FS, root string, seed uint64) (string, error) {
		r := rand.New(rand.NewPCG(seed, 0))
		name := filepath.Join(root, names[r.IntN(len(names))])
		switch r.IntN(10) {
		case 0:
			return "", fsys.Mkdir(filepath.Join(root, "d"))
		case 1:
			return "", fsys.RemoveAll(name)
		case 2:
			return "", fsys.Rename(name, filepath.Join(filepath.Dir(name), "b"))
		case 3:
			list, err := fsys.List(name)
			return strings.Join(list, " "), err
		case 4:
			return "", vfs.WriteFile(fsys, name, []byte("fresh"))
		}
		f, err := fsys.Edit(name)
		if err != nil {
			return "", err
		}
		if r.IntN(3) == 0 {
			err = f.Truncate(r.Int64N(6000))
		} else {
			_, err = f.WriteAt(bytes.Repeat([]byte{byte(r.IntN(3))}, r.IntN(5000)), r.Int64N(3000))
		}
		check(t, errors.Join(err, f.Close()))
		return read(t, fsys, name), nil
	}
	disk, dir := simfs.New(), t.TempDir()
	for seed := range uint64(1000) {
		if seed%3 == 0 {
			disk = disk.Kill()
		}
		want, wantErr := step(vfs.OS, dir, seed)
		got, err := step(disk, "/", seed)
		if errors.Is(wantErr, syscall.ENOTDIR) {
			continue // "d" is a file, and nothing changed
		}
		if got != want || (err == nil) != (wantErr == nil) || errors.Is(err, fs.ErrNotExist) != errors.Is(wantErr, fs.ErrNotExist) {
			t.Fatalf("step %d: got %d bytes and %v, want %d bytes and %v", seed, len(got), err, len(want), wantErr)
		}
	}
}

func TestPowerCutHarmsOnlyBytesThatWereChanging(t *testing.T) {
	synced := strings.Repeat("s", 700) + strings.Repeat("\x00", 1348)
	disk, f := withFile(t, synced)
	write(t, f, strings.Repeat("s", 100)+strings.Repeat("n", 1000), 600)
	write(t, f, "tail", 2048)

	seen := map[string]bool{}
	for seed := range uint64(300) {
		got := read(t, disk.PowerCut(seed), "f")
		if got != read(t, disk.PowerCut(seed), "f") {
			t.Fatalf("seed %d gives two different disks", seed)
		}
		if len(got) < 2048 || got[:700] != synced[:700] || got[1700:2048] != synced[1700:] {
			t.Fatalf("seed %d harms bytes that were not changing: %q", seed, got)
		}
		for what, happened := range map[string]bool{
			"nothing kept":      got == synced,
			"all kept":          got == read(t, disk, "f"),
			"out of order":      got[700] == 0 && got[1600] == 'n',
			"garbage":           strings.Trim(got[700:1700], "n\x00") != "",
			"size without data": got[2048:] == "\x00\x00\x00\x00",
			"cut short":         len(got) == 2050,
		} {
			seen[what] = seen[what] || happened
		}
	}
	for what, happened := range seen {
		if !happened {
			t.Errorf("no seed gave this outcome: %s", what)
		}
	}
}

func TestNamesNeedTheirDirectorySynced(t *testing.T) {
	disk, _ := withFile(t, "old")
	check(t, vfs.WriteFile(disk, "g", []byte("other")))
	check(t, vfs.WriteFile(disk, "f.new", []byte("new")))
	check(t, disk.Rename("f.new", "f"))
	outcomes := func() []string {
		var all []string
		for seed := range uint64(200) {
			after := disk.PowerCut(seed)
			all = append(all, fmt.Sprint(read(t, after, "f"), after.Files(".")))
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	want := []string{"new[f g]", "new[f]", "old[f f.new g]", "old[f f.new]", "old[f g]", "old[f]"}
	if got := outcomes(); !slices.Equal(got, want) {
		t.Errorf("before the sync: %q, want %q", got, want)
	}
	check(t, disk.SyncDir("."))
	if got := outcomes(); !slices.Equal(got, want[:1]) {
		t.Errorf("after the sync: %q", got)
	}
}

func TestKillKeepsTheCacheUnsyncedAndDropsLocks(t *testing.T) {
	disk, f := withFile(t, "old")
	_, err := disk.Lock("lock")
	check(t, err)
	if _, err := disk.Lock("lock"); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("second lock: %v", err)
	}
	write(t, f, "new", 0)
	killed := disk.Kill()
	write(t, f, "later", 0)
	check(t, f.Sync())
	if cached, stored := read(t, killed, "f"), read(t, killed.PowerCut(0), "f"); cached != "new" || stored != "old" {
		t.Errorf("the cache has %q and the disk %q", cached, stored)
	}
	_, err = killed.Lock("lock")
	check(t, err)
}

func TestFailedSyncForgetsDirtyPages(t *testing.T) {
	disk, f := withFile(t, "old")
	write(t, f, "new", 0)
	disk.Intercept(func(simfs.Op) error { return syscall.EIO })
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("sync: %v", err)
	}
	disk.Intercept(nil)
	check(t, f.Sync())
	if cached, stored := read(t, disk, "f"), read(t, disk.PowerCut(1), "f"); cached != "new" || stored != "old" {
		t.Errorf("after a second sync the cache has %q and the disk %q", cached, stored)
	}
	write(t, f, "new", 0)
	check(t, f.Sync())
	if got := read(t, disk.PowerCut(0), "f"); got != "new" {
		t.Errorf("after writing again the disk has %q", got)
	}
}

func TestSyncCoversOnlyWhatCameBeforeIt(t *testing.T) {
	disk, f := withFile(t, "")
	write(t, f, "before", 0)
	stalled, release := disk.StallSyncs()
	done := make(chan error)
	go func() { done <- f.Sync() }()
	<-stalled
	write(t, f, "during", 6)
	release()
	check(t, <-done)
	if got := read(t, disk.PowerCut(0), "f"); got != "before" {
		t.Errorf("the disk has %q", got)
	}
}

func TestFailedWritesAreShort(t *testing.T) {
	disk, f := withFile(t, "1234")
	disk.SetCapacity(6)
	if n, err := f.WriteAt([]byte("abcdef"), 2); n != 4 || !vfs.IsFull(err) {
		t.Errorf("on a full disk: wrote %d, %v", n, err)
	}
	disk.Intercept(func(simfs.Op) error { return syscall.EIO })
	if n, err := f.WriteAt([]byte("xy"), 0); n != 1 || !errors.Is(err, syscall.EIO) {
		t.Errorf("on a failing disk: wrote %d, %v", n, err)
	}
	disk.Intercept(nil)
	if got := read(t, disk, "f"); got != "x2abcd" {
		t.Errorf("the file has %q", got)
	}
	check(t, disk.RemoveAll("f"))
	whileOpen, _ := disk.Free(".")
	check(t, f.Close())
	if closed, _ := disk.Free("."); whileOpen != 0 || closed != 6 {
		t.Errorf("%d bytes are free while the deleted file is open and %d after", whileOpen, closed)
	}
}

func TestObserveSeesEachChange(t *testing.T) {
	disk := simfs.New()
	var got []string
	disk.Observe(func(op simfs.Op, after *simfs.FS) { got = append(got, fmt.Sprint(op.Kind, " ", after.Used())) })
	check(t, vfs.Replace(disk, "f", make([]byte, 5000)))
	want := []string{"create 0", "write 4096", "write 5000", "sync 5000", "rename 5000", "syncdir 5000"}
	if !slices.Equal(got, want) {
		t.Errorf("saw %q, want %q", got, want)
	}
}

func TestSave(t *testing.T) {
	disk, dir := simfs.New(), t.TempDir()
	check(t, vfs.MkdirAll(disk, "/a/b"))
	check(t, vfs.WriteFile(disk, "/a/b/c", []byte("text")))
	check(t, disk.Save(dir))
	if got, err := os.ReadFile(filepath.Join(dir, "a", "b", "c")); string(got) != "text" {
		t.Errorf("saved %q, %v", got, err)
	}
}
