//go:build unix

package vfs

import (
	"errors"
	"syscall"
)

// isMediumError reports whether a read failed in the disk, or in a checksum that the file system keeps.
func isMediumError(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EBADMSG) || errors.Is(err, syscall.EILSEQ)
}
