//go:build !unix

package bounds

import "time"

var began = time.Now()

// processorTime is only elapsed time here: Windows counts the processor's in steps of 16 ms.
func processorTime() time.Duration { return time.Since(began) }
