package vfs_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func diskWith(t *testing.T, data []byte) *simfs.FS {
	t.Helper()
	disk := simfs.New()
	if err := vfs.WriteFile(disk, "f", data); err != nil {
		t.Fatal(err)
	}
	return disk
}

func TestAllButAnUnreadableSectorIsRead(t *testing.T) {
	data := bytes.Repeat([]byte("weir"), 500)
	disk := diskWith(t, data)
	if err := disk.SetUnreadable("f", 600, 1); err != nil {
		t.Fatal(err)
	}
	got, err := vfs.ReadFile(disk, "f")
	want := slices.Concat(data[:512], bytes.Repeat([]byte{0xff}, 512), data[1024:])
	if !errors.Is(err, vfs.ErrUnreadable) || !errors.Is(err, syscall.EIO) || !bytes.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyALastingFailureOfTheDiskIsUnreadable(t *testing.T) {
	for _, c := range []struct {
		failures   int
		with, want error
	}{{1, syscall.EIO, nil}, {1 << 30, syscall.ENOMEM, syscall.ENOMEM}, {1 << 30, syscall.EIO, syscall.EIO}} {
		disk := diskWith(t, []byte("weir"))
		disk.Intercept(func(op simfs.Op) error {
			if op.Kind != simfs.Read || c.failures == 0 {
				return nil
			}
			c.failures--
			return c.with
		})
		got, err := vfs.ReadFile(disk, "f")
		if !errors.Is(err, c.want) || errors.Is(err, vfs.ErrUnreadable) || err == nil && string(got) != "weir" {
			t.Errorf("%v: got %.20q, %v", c.with, got, err)
		}
	}
}

func TestLockKnowsWhenItHasLostItsName(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	path := filepath.Join(dir, "lock")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	lock, err := vfs.OS.Lock(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		name   string
		change func() error
		want   bool
	}{
		{"untouched", func() error { return nil }, true},
		{"removed", func() error { return os.Remove(path) }, false},
		{"replaced", func() error { return os.WriteFile(path, nil, 0o600) }, false},
		{"under a file", func() error { return errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)) }, false},
	} {
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		if got, err := lock.IsAt(path); got != step.want || err != nil {
			t.Errorf("%s: got %v, %v", step.name, got, err)
		}
	}
	if err := lock.Close(); err != nil {
		t.Error(err)
	}
}
