package limits

import "time"

// Bounds of the HTTP listener.
const (
	HTTPRecords = 1_000_000   // in one request's body, or in one reply
	HTTPIdle    = time.Minute // that a connection is kept between requests
)

// HTTPBodyBytes is the largest body of several records, before and after it is
// inflated. It has room for the largest record in base64.
func (l Limits) HTTPBodyBytes() int { return max(8<<20, 2*l.FrameBytes()) }
