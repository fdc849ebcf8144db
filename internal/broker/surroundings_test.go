package broker

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// startAndStop opens /data, makes a topic if there is none, and closes it.
func startAndStop(disk *simfs.FS) error {
	b, err := Open(Config{Dir: "/data", FS: disk, Logger: slog.New(slog.DiscardHandler), AutoCreate: true, Limits: limits.Limits{ReserveBytes: 1}})
	if err != nil {
		return err
	}
	_, err = b.EnsureTopic("t")
	return errors.Join(err, b.Close())
}

func TestTheDataDirectoryMayBeMountedOnAReadOnlyRoot(t *testing.T) {
	for _, mounted := range []bool{true, false} {
		disk := simfs.New()
		if mounted {
			if err := disk.Mkdir("/data"); err != nil {
				t.Fatal(err)
			}
		}
		disk.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.SyncDir && filepath.ToSlash(op.Path) == "/" {
				return syscall.EINVAL // as on squashfs
			}
			return nil
		})
		// A directory that the broker has just made still needs its parent synced.
		if err := startAndStop(disk); mounted && err != nil || !mounted && !errors.Is(err, vfs.ErrUnsure) {
			t.Errorf("mounted is %v: %v", mounted, err)
		}
	}
}

func TestSettingsThatMayNotBeReadAreNotDamage(t *testing.T) {
	disk := simfs.New()
	if err := startAndStop(disk); err != nil {
		t.Fatal(err)
	}
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Open && filepath.Base(op.Path) == datadir.SettingsName {
			return fs.ErrPermission
		}
		return nil
	})
	err := startAndStop(disk)
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), datadir.SettingsName) || strings.Contains(err.Error(), "repair") {
		t.Errorf("got %v", err)
	}
}
