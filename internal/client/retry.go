package client

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// forever is how long a call retries if only its context can end it.
const forever time.Duration = math.MaxInt64

// A retrier paces the attempts of one task while the broker is away.
type retrier struct {
	client   *Client
	retryFor time.Duration
	quiet    bool // do not log the outage

	failures int       // in a row
	since    time.Time // when the outage began; a first attempt that hangs is part of it
	lastErr  error
	warned   bool // the outage has been logged
}

func (c *Client) newRetrier(retryFor time.Duration) *retrier {
	return &retrier{client: c, retryFor: retryFor, since: time.Now()}
}

// wait follows a failed attempt. It returns nil when it is time for the next
// attempt, or else the error with which to give up.
func (r *retrier) wait(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		// If the first attempt hung until the deadline, report that attempt's error.
		if r.lastErr == nil && transient(err) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			r.lastErr = err
		}
		return interrupted(ctx, r.lastErr)
	}
	if !transient(err) {
		return err
	}
	r.failures++
	r.lastErr = err
	if r.since.IsZero() {
		r.since = time.Now()
	}
	away := time.Since(r.since)
	if away >= r.retryFor {
		return err
	}
	// A quick restart is not worth a warning.
	if !r.warned && !r.quiet && away > 300*time.Millisecond {
		r.warned = true
		r.client.log.Warn("waiting for the broker", "error", err)
	}
	pause := backoff(5*time.Millisecond, 500*time.Millisecond, r.failures)
	timer := time.NewTimer(min(pause, r.retryFor-away))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, err)
	}
}

// succeeded ends the outage, if there is one.
func (r *retrier) succeeded() {
	if r.warned {
		r.client.log.Info("the broker is back", "broker", r.client.config.Addr)
	}
	r.failures = 0
	r.since = time.Time{}
	r.lastErr = nil
	r.warned = false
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
