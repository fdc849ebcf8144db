//go:build unix

package bounds

import (
	"syscall"
	"time"
)

// processorTime is how long this process's threads have run, in it and in the kernel.
func processorTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // only bad arguments can cause it
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
