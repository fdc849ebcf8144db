//go:build unix

package access

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFileIsPrivateAndKeepsItsOwner(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens")
	expect := func(mode os.FileMode, uid int) {
		t.Helper()
		info, err := os.Stat(path)
		must(t, err)
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != mode || owner != uid {
			t.Errorf("mode %v and owner %d, want %v and %d", info.Mode(), owner, mode, uid)
		}
	}
	uid := os.Getuid()
	create(t, path, "a", Admin)
	expect(0o600, uid)

	if uid == 0 { // only root can give a file away
		uid = 4321
		must(t, os.Chown(path, uid, uid))
	}
	must(t, os.Chmod(path, 0o666))
	must(t, Revoke(path, "a"))
	expect(0o640, uid)
}

func TestEditFollowsALink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "tokens"), filepath.Join(t.TempDir(), "link")
	create(t, target, "a", Admin)
	must(t, os.Symlink(target, link))
	must(t, Revoke(link, "a"))
	if tokens, err := List(target); err != nil || len(tokens) != 0 {
		t.Errorf("the link's target holds %v, %v", tokens, err)
	}
}
