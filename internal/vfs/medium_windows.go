package vfs

import (
	"errors"
	"syscall"

	"golang.org/x/sys/windows"
)

// isMediumError reports whether a read failed in the disk, or in a checksum that the file system keeps.
func isMediumError(err error) bool {
	return errors.Is(err, windows.ERROR_CRC) || errors.Is(err, windows.ERROR_SECTOR_NOT_FOUND) || errors.Is(err, windows.ERROR_IO_DEVICE) ||
		errors.Is(err, windows.ERROR_DATA_CHECKSUM_ERROR) || errors.Is(err, syscall.EIO)
}
