// Package powercut gives a test a real ext4 or XFS file system whose power it can cut.
//
// A killed process loses nothing that it wrote, because the page cache outlives
// it. A Disk is an image on a loop device. Cut shuts its file system down
// without flushing, so that the next mount finds only what had been synced.
//
// The same call on any other file system would take that disk offline. So this
// package takes no path from its caller, and makes the call in one function,
// on a descriptor just checked to lie on this Disk's own image.
//
// Nothing outlives the process, however it ends: the image has no name, the
// loop device detaches itself with its last user, and a small watcher process
// unmounts the file system if its owner dies without calling Close.
//
// A Disk may also be btrfs, to be filled. Its power is never cut.
//
// It needs Linux, root and the file system's mkfs.
package powercut
