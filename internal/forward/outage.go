package forward

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// firstPause is the wait before a second attempt. It doubles up to longestPause.
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// A notifier tells the operator something.
type notifier func(string)

func (n notifier) printf(format string, args ...any) { n(fmt.Sprintf(format, args...)) }

// An outage tells the operator once when a side goes, and once when it returns.
type outage struct {
	role string // "source" or "destination"
	note notifier

	mu      sync.Mutex
	reached bool // the side has answered at some time
	away    bool // the operator has been told that it is away
	suspect bool // and that something other than the broker seems to answer
}

// begin reports a failure of the link.
func (o *outage) begin(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.away {
		o.note.printf("waiting for the %s: %v", o.role, err)
	}
	o.away = true
}

// begun reports whether the operator has been told that the side is away.
func (o *outage) begun() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.away
}

// stranger reports a wrong certificate or protocol. At the start that is a mistake in
// the command, which stranger returns. Later it is more likely to be a network's login
// page, and is waited out.
func (o *outage) stranger(err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.reached {
		return err
	}
	if !o.suspect {
		o.note.printf("waiting for the %s: %v", o.role, err)
	}
	o.away = true
	o.suspect = true
	return nil
}

// end reports that the side has answered.
func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.away {
		o.note.printf("the %s is back", o.role)
	}
	o.reached = true
	o.away = false
	o.suspect = false
}

// A backoff paces attempts that fail. Its zero value is ready for the first failure.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, firstPause), longestPause)
	return b.last
}

func (b *backoff) wait(ctx context.Context) error { return sleep(ctx, b.next()) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// persist calls attempt until it succeeds, or fails in a way that is not temporary.
func persist(ctx context.Context, temporary func(error) bool, attempt func() error) error {
	var pause backoff
	for {
		err := attempt()
		if err == nil || !temporary(err) {
			return err
		}
		if err := pause.wait(ctx); err != nil {
			return err
		}
	}
}
