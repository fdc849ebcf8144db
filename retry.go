package weir

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// A retrier paces the attempts of one task while the broker is away.
type retrier struct {
	client   *Client
	patience time.Duration
	quiet    bool

	failures int       // in a row
	since    time.Time // when the trouble began: a first attempt that hangs counts too
	last     error
	said     bool
}

func (c *Client) retrier(patience time.Duration) *retrier {
	return &retrier{client: c, patience: patience, since: time.Now()}
}

// wait follows a failed attempt. It returns nil when it is time for the next,
// or the error with which to give up.
func (r *retrier) wait(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		// A first attempt that hung until the deadline is all there is to tell.
		if r.last == nil && transient(err) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			r.last = err
		}
		return interrupted(ctx, r.last)
	}
	if !transient(err) {
		return err
	}
	if r.failures++; r.since.IsZero() {
		r.since = time.Now()
	}
	r.last = err
	away := time.Since(r.since)
	if away >= r.patience {
		return err
	}
	// A quick restart is not worth a warning.
	if !r.said && !r.quiet && away > 300*time.Millisecond {
		r.said = true
		r.client.log.Warn("waiting for the broker", "error", err)
	}
	timer := time.NewTimer(min(backoff(5*time.Millisecond, 500*time.Millisecond, r.failures), r.patience-away))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, err)
	}
}

func (r *retrier) succeeded() {
	if r.said {
		r.client.log.Info("the broker is back", "broker", r.client.addr)
	}
	r.failures, r.since, r.last, r.said = 0, time.Time{}, nil, false
}

// backoff is the pause after the nth failure in a row. It doubles from first up
// to most, less up to a fifth, so that clients that failed together drift apart.
func backoff(first, most time.Duration, n int) time.Duration {
	d := first
	for ; n > 1 && d < most; n-- {
		d += min(d, most-d)
	}
	return d - rand.N(d/5+1) //nolint:gosec // jitter needs no secrecy
}
