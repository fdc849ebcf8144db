package client

// Finding a live node among several addresses.
//
// A machine that has lost its power answers nothing, not even with a refusal. So no address
// waits for another: the next is dialed as soon as one fails, or has taken times.stagger. While
// any address has yet to give its first answer, those that have failed are dialed again.

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// A dialResult is the outcome of one attempt at one address.
type dialResult struct {
	addr string
	conn *conn
	err  error
}

// search returns a connection to the first address that welcomes the client.
// It fails once every address has failed.
func (c *Client) search(ctx context.Context) (*conn, error) {
	addrs := c.addresses.candidates()
	if len(addrs) == 1 {
		return c.greet(ctx, addrs[0], nil)
	}
	var dialers sync.WaitGroup
	defer dialers.Wait()
	searching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	results := make(chan dialResult)
	failures := map[string]error{} // each address's latest

	for started := 0; len(failures) < len(addrs); {
		var impatience <-chan time.Time
		if started < len(addrs) {
			addr := addrs[started]
			dialers.Go(func() { c.keepDialing(searching, addr, results) })
			started++
			impatience = time.After(c.addresses.times.stagger)
		}
		select {
		case <-impatience:
		case <-ctx.Done():
			return nil, c.searchError(addrs, failures)
		case r := <-results:
			// The leader checks the token whichever node relays it, so no other address would do better.
			badToken := CodeOf(r.err) == errcode.Unauthenticated && c.addresses.isSeed(r.addr)
			if r.err == nil || badToken {
				return r.conn, r.err
			}
			failures[r.addr] = r.err
		}
	}
	return nil, c.searchError(addrs, failures)
}

// keepDialing reports each attempt at addr, until one succeeds or fails for good, or ctx ends.
func (c *Client) keepDialing(ctx context.Context, addr string, results chan<- dialResult) {
	for attempts := 1; ctx.Err() == nil; attempts++ {
		cn, err := c.greet(ctx, addr, nil)
		if err == nil && c.addresses.doubts(cn.limits) {
			pause(ctx, c.addresses.times.doubt) // so that the cluster wins, if it is at another address
		}
		select {
		case results <- dialResult{addr, cn, err}:
		case <-ctx.Done():
			if err == nil {
				cn.closeSocket()
			}
		}
		if !transient(err) {
			return
		}
		pause(ctx, backoff(10*time.Millisecond, 250*time.Millisecond, attempts))
	}
}

// pause sleeps for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// searchError explains a failed search. It is transient unless every seed has failed for good.
func (c *Client) searchError(addrs []string, failures map[string]error) error {
	var reasons []string
	final := true
	for _, addr := range addrs {
		err := failures[addr]
		if err == nil {
			err = errcode.New(errcode.Unavailable, "no answer")
		}
		if c.addresses.isSeed(addr) && transient(err) {
			final = false
		}
		reason := err.Error()
		if !strings.Contains(reason, addr) {
			reason = addr + ": " + reason
		}
		reasons = append(reasons, reason)
	}
	if final {
		return failures[c.addresses.seeds[0]]
	}
	return errcode.New(errcode.Unavailable, "no address serves the client: %s", strings.Join(reasons, "; "))
}
