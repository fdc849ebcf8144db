package vfs_test

import (
	"errors"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestRenameThatAFenceRefusesLeavesNothingInDoubt(t *testing.T) {
	fence := &vfs.Fence{FS: simfs.New()}
	if err := vfs.WriteFile(fence, "/from", nil); err != nil {
		t.Fatal(err)
	}
	reason := errors.New("the directory has been moved")
	fence.Shut(reason)
	if err := vfs.Publish(fence, "/from", "/to"); !errors.Is(err, reason) || errors.Is(err, vfs.ErrUnsure) {
		t.Errorf("got %v, and unsure is %v", err, errors.Is(err, vfs.ErrUnsure))
	}
}
