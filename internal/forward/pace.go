package forward

import "time"

const (
	// A transfer quicker than quickTransfer was too small to fill the link. One slower
	// than slowTransfer would make a stop slow, and might never fit between two outages.
	quickTransfer = 1500 * time.Millisecond
	slowTransfer  = 3 * time.Second

	leastPace = 16 << 10 // two seconds at 64 kbit/s
	firstPace = 32 << 10
)

// A pace is how many bytes to have on a link at once: about what the link carries in two seconds.
type pace struct{ bytes, most int }

func newPace(most int) pace { return pace{bytes: firstPace, most: most} }

// observe learns from a transfer of n bytes. limited says that more was waiting to go.
func (p *pace) observe(n int, took time.Duration, limited bool) {
	switch {
	case took > slowTransfer:
		p.bytes = max(p.bytes-n/2, leastPace)
	case took < quickTransfer && limited:
		p.bytes = min(p.bytes+n, p.most)
	}
}

// lose follows a transfer of n bytes that failed. The link may come back slower.
func (p *pace) lose(n int) { p.bytes = max(p.bytes-n*3/4, leastPace) }
