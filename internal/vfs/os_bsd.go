//go:build unix && !linux

package vfs

import "golang.org/x/sys/unix"

// available counts in f_bsize, which is the size of a block outside Linux.
func available(st *unix.Statfs_t) int64 { return int64(st.Bavail) * int64(st.Bsize) }
