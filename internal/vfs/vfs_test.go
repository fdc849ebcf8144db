package vfs_test

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestReplaceIsUnsureOnlyIfTheDiskIsInDoubt(t *testing.T) {
	for _, c := range []struct {
		fails  simfs.Kind
		with   error
		unsure bool
	}{
		{simfs.OpenDir, syscall.EMFILE, false},
		{simfs.Rename, fs.ErrPermission, false}, // as on Windows, while another program has the file open
		{simfs.Rename, syscall.ENOSPC, false},
		{simfs.Rename, syscall.EROFS, false},
		{simfs.Rename, syscall.EIO, true},
		{simfs.SyncDir, syscall.ENOSPC, true},
	} {
		disk := simfs.New()
		if err := vfs.Replace(disk, "/file", []byte("old")); err != nil {
			t.Fatal(err)
		}
		disk.Intercept(func(op simfs.Op) error {
			if op.Kind == c.fails {
				return c.with
			}
			return nil
		})
		err := vfs.Replace(disk, "/file", []byte("new"))
		if !errors.Is(err, c.with) || errors.Is(err, vfs.ErrUnsure) != c.unsure || disk.OpenFiles() > 0 {
			t.Errorf("%+v: got %v, with %d files open", c, err, disk.OpenFiles())
		}
		names, listErr := disk.List("/")
		data, readErr := vfs.ReadFile(disk, "/file")
		if !c.unsure && (string(data) != "old" || !slices.Equal(names, []string{"file"})) {
			t.Errorf("%+v: the disk has %v, with %q (%v, %v)", c, names, data, listErr, readErr)
		}
	}
}
