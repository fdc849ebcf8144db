package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// refused checks that an archive is refused, and leaves nothing to start a broker on.
func refused(t *testing.T, archive []byte, why string) {
	t.Helper()
	disk := simfs.New()
	if _, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive)); err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("Restore of %d bytes = %v, want %q", len(archive), err, why)
	}
	if files := disk.Files("/"); len(files) > 0 && !slices.Equal(files, []string{dir + "/lock", dir + "/restoring"}) || disk.OpenFiles() > 0 {
		t.Fatalf("it left %v, with %d open", files, disk.OpenFiles())
	}
}

type entry struct {
	name string
	data []byte
}

func unpack(t testing.TB, archive []byte) (entries []entry) {
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		h, err := r.Next()
		must(t, err)
		if h.Name == endName {
			return entries
		}
		data, err := io.ReadAll(r)
		must(t, err)
		entries = append(entries, entry{h.Name, data})
	}
}

// repack gives altered entries a right checksum, so that the other checks are reached.
func repack(entries []entry) ([]byte, error) {
	var archive bytes.Buffer
	a := newArchiveWriter(&archive)
	for _, e := range entries {
		if err := a.add(e.name, e.data); err != nil {
			return nil, err
		}
	}
	err := a.finish()
	return archive.Bytes(), err
}

func TestEveryCutAndEveryFlipIsRefused(t *testing.T) {
	b := open(t, simfs.New())
	p := create(t, b, "t")[0]
	produce(t, b, p, 2, 1)
	commit(t, b, "g", p, 5)
	archive := write(t, b)
	for i := range archive {
		if testing.Short() && i%13 != 0 {
			continue
		}
		refused(t, archive[:i], "cut short")
		archive[i] ^= 1 << (i % 8)
		refused(t, archive, "")
		archive[i] ^= 1 << (i % 8)
	}
	refused(t, append(archive, archive...), "after its end")
	refused(t, []byte("these are my holiday pictures"), "not an archive")
}

func TestAlteredArchivesAreRefused(t *testing.T) {
	// first, commits, settings, 0/start, two runs of batches, 1/start
	good := slices.DeleteFunc(unpack(t, write(t, small(t))), func(e entry) bool { return e.name == nextIDName })
	renamed := func(i int, name string) []entry {
		return slices.Replace(slices.Clone(good), i, i+1, entry{name, good[i].data})
	}
	without := func(from, to int) []entry { return slices.Delete(slices.Clone(good), from, to) }
	for name, c := range map[string]struct {
		entries []entry
		why     string
	}{
		"parent":            {renamed(2, "../settings"), "outside its directory"},
		"absolute":          {renamed(4, "/data2/0.batches"), "outside its directory"},
		"climbing":          {renamed(4, good[3].name+"/../../../../../0.batches"), "outside its directory"},
		"slash in a name":   {renamed(2, "topics/0000000000000001-a/../b.topic/settings"), "out of place"},
		"stranger":          {append(slices.Clone(good), entry{"notes", nil}), "out of place"},
		"topic twice":       {slices.Concat(good, good[2:]), "out of place"},
		"partition missing": {without(6, 7), "out of place"},
		"batches missing":   {without(4, 5), "offset 0 is due"},
		"batches twice":     {slices.Insert(slices.Clone(good), 4, good[4]), "offset 30 is due"},
		"scheduled, no ids": {slices.Insert(slices.Clone(good), 2, entry{scheduledName, good[1].data}), "out of place"},
		"scheduled commits": {slices.Insert(slices.Clone(good), 2, entry{nextIDName, good[3].data}, entry{scheduledName, good[1].data}), "does not know"},
		"commit past end":   {without(4, 6), "does not hold"},
	} {
		t.Run(name, func(t *testing.T) {
			archive, err := repack(c.entries)
			must(t, err)
			refused(t, archive, c.why)
		})
	}

	var link bytes.Buffer
	a := newArchiveWriter(&link)
	must(t, a.add(good[0].name, good[0].data))
	must(t, a.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "topics", Linkname: "/data2"}))
	must(t, a.finish())
	refused(t, link.Bytes(), "not a plain file")
}

func TestOccupiedDirectoryIsLeftAlone(t *testing.T) {
	archive := write(t, small(t))
	used, foreign := simfs.New(), simfs.New()
	must(t, open(t, used).Close())
	must(t, errors.Join(foreign.Mkdir(dir), vfs.WriteFile(foreign, dir+"/restoring", nil), vfs.WriteFile(foreign, dir+"/notes", nil)))
	for _, disk := range []*simfs.FS{used, foreign} {
		disk.Observe(func(op simfs.Op, _ *simfs.FS) { t.Errorf("it did %v", op) })
		if _, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive)); err == nil || !strings.Contains(err.Error(), "not empty") {
			t.Errorf("Restore = %v", err)
		}
	}
}

// After a crash at any point, or a failure of any operation, the directory is
// either whole, or refused by the broker and mended by a second restore.
func TestRestoreInterrupted(t *testing.T) {
	b := small(t)
	archive, want := write(t, b), describe(t, b)
	check := func(disk *simfs.FS) {
		names, _ := disk.List(dir) // it may not exist yet
		unfinished := slices.Contains(names, datadir.RestoringName)
		if unfinished {
			if _, err := broker.Open(config(disk)); !errors.Is(err, datadir.ErrRestoring) {
				t.Fatalf("Open on %v = %v", names, err)
			}
		}
		if unfinished || !slices.Contains(names, datadir.TopicsName) {
			_, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive))
			must(t, err)
		}
		restored := verified(t, disk)
		if got := describe(t, restored); got != want {
			t.Fatalf("from %v:\n%s\nwant:\n%s", names, got, want)
		}
		must(t, restored.Close())
	}

	disk := simfs.New()
	var states []*simfs.FS
	disk.Observe(func(_ simfs.Op, after *simfs.FS) { states = append(states, after) })
	_, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive))
	must(t, err)
	for i, state := range states {
		for _, seed := range []uint64{0, uint64(2*i + 1), uint64(2*i + 2)} {
			check(state.PowerCut(seed))
		}
		check(state.Kill())
	}

	for n := range disk.Ops() + 1 {
		failing, failed := simfs.New(), false
		failing.Intercept(func(op simfs.Op) error {
			if op.N != n {
				return nil
			}
			failed = true
			return syscall.EIO
		})
		// A failure that goes unreported must have cost nothing.
		if _, err := Restore(t.Context(), failing, dir, bytes.NewReader(archive)); failed && err == nil {
			check(failing.PowerCut(0))
		}
		check(failing.Kill())
	}
}

// FuzzRestore replaces one entry of a sound archive, and also tries the bytes as
// an archive by themselves. Whatever is accepted must verify and be readable.
func FuzzRestore(f *testing.F) {
	archive := write(f, small(f))
	good := unpack(f, archive)
	f.Add(uint8(0), "", archive)
	for i, e := range good {
		f.Add(uint8(i), e.name, e.data)
	}
	f.Fuzz(func(t *testing.T, which uint8, name string, data []byte) {
		entries := slices.Clone(good)
		entries[int(which)%len(entries)] = entry{name, data}
		altered, _ := repack(entries) // tar has no room for some names
		for _, archive := range [][]byte{data, altered} {
			disk := simfs.New()
			_, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive))
			if all := disk.Files("/"); len(all) > 0 && len(all) != len(disk.Files(dir)) {
				t.Fatalf("it wrote outside its directory: %v", all)
			}
			if err == nil {
				describe(t, verified(t, disk))
			}
		}
	})
}
