package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestFreeSpaceIsCountedInBlocksAndNotInTransfers(t *testing.T) {
	virtiofs := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4 << 10, Bavail: 1000}
	if got := available(&virtiofs); got != 1000<<12 {
		t.Errorf("1,000 blocks of 4 KiB are %d bytes", got)
	}
}
