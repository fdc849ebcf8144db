package client

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// SplitAddrs reads one HOST:PORT, or several with commas between them. An error suggests example.
func SplitAddrs(text, example string) ([]string, error) {
	entries := strings.Split(text, ",")
	var addrs []string
	for _, entry := range entries {
		addr := strings.TrimSpace(entry)
		host, port, err := net.SplitHostPort(addr)
		if len(entries) == 1 && err != nil {
			return nil, errcode.New(errcode.Invalid, "bad broker address %q: use HOST:PORT, such as %s", text, example)
		}
		// A lone address with a bad port fails when it is dialed. In a list, the other addresses would hide it.
		if len(entries) > 1 && (err != nil || strings.ContainsAny(host, "/@ ") || !isPort(port)) {
			return nil, errcode.New(errcode.Invalid, "bad broker address %q in the list %q: use HOST:PORT, such as %s", addr, text, example)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// failoverTimes paces a client's search for a cluster's leader. Only tests change it.
type failoverTimes struct {
	stagger time.Duration // how long an address may take to answer before the next is dialed too
	doubt   time.Duration // how long a doubtful broker waits for the cluster to answer at another address
	hint    time.Duration // how long the hinted leader may take to answer, beyond the network's round trips
	silence time.Duration // how long a cluster may owe an answer, until it has proved to be slow
	memory  time.Duration // how long an unreachable hint, or a slow leader, is remembered
}

// An election takes up to 1.5 s, so a client gains nothing by giving a leader up sooner.
var usualFailover = failoverTimes{
	stagger: 100 * time.Millisecond,
	doubt:   time.Second,
	hint:    100 * time.Millisecond,
	silence: 1600 * time.Millisecond,
	memory:  time.Minute,
}

// An addressBook holds what a client's connections have learnt about where the broker is.
// It does no I/O, and is safe for concurrent use.
type addressBook struct {
	seeds []string // as the user gave them; none is ever forgotten
	times failoverTimes

	mu sync.Mutex
	// order has the seeds, and at most one address that came from a hint. The address that
	// last answered is first, and the address that last went silent is last.
	order []string

	cluster string // the id of the cluster that last answered, or empty
	lone    string // the address of the broker on one machine that last answered, or empty
	term    uint64 // of the cluster's last welcome

	shunned      string // the last hint that could not be followed
	shunnedUntil time.Time

	expired   time.Duration // the limit on silence that has ended a connection since the last welcome, or 0
	slowLimit time.Duration // replaces times.silence until slowUntil
	slowUntil time.Time
}

func newAddressBook(seeds []string) *addressBook {
	return &addressBook{seeds: seeds, times: usualFailover, order: slices.Clone(seeds)}
}

func (b *addressBook) isSeed(addr string) bool { return slices.Contains(b.seeds, addr) }

// candidates returns the addresses to dial, the likeliest first.
func (b *addressBook) candidates() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.order)
}

// admit returns an error if addr has answered as some broker other than the one in use. A
// node that has lost its disk and its flags is such a broker, and would swallow records.
func (b *addressBook) admit(addr string, welcome wire.Welcome) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case len(b.seeds) == 1 && b.isSeed(addr): // the user has named no other
		return nil
	case b.cluster != "" && welcome.Cluster != b.cluster:
		return errcode.New(errcode.Invalid, "%s answers as %s, and this client has been using cluster %q: if that cluster was recovered or replaced, restart the client",
			addr, describeBroker(welcome), b.cluster)
	case b.lone != "" && welcome.Cluster == "" && addr != b.lone:
		return errcode.New(errcode.Invalid, "%s answers as a broker on one machine, and this client has been using the broker at %s: a list must name the nodes of one cluster",
			addr, b.lone)
	}
	return nil
}

func describeBroker(welcome wire.Welcome) string {
	if welcome.Cluster == "" {
		return "a broker on one machine"
	}
	return fmt.Sprintf("cluster %q", welcome.Cluster)
}

// doubts reports whether a broker that was admitted may yet be a node that has lost its disk.
func (b *addressBook) doubts(welcome wire.Welcome) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cluster != "" {
		return welcome.Cluster != b.cluster
	}
	return welcome.Cluster == "" && b.lone == ""
}

// noteWelcome records the broker that a new connection will use.
func (b *addressBook) noteWelcome(addr string, welcome wire.Welcome, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sameCluster := welcome.Cluster == b.cluster
	b.order = slices.DeleteFunc(b.order, func(other string) bool {
		outdatedHint := !b.isSeed(other) && (!b.isSeed(addr) || !sameCluster)
		return other == addr || outdatedHint
	})
	b.order = slices.Insert(b.order, 0, addr)

	switch {
	case !sameCluster || welcome.Term != b.term:
		b.slowUntil = time.Time{}
	case b.expired > 0: // the leader that was given up is still there, so it was only slow
		b.slowLimit = 2 * b.expired
		b.slowUntil = now.Add(b.times.memory)
	}
	b.expired = 0

	b.cluster, b.term, b.lone = welcome.Cluster, welcome.Term, ""
	if welcome.Cluster == "" {
		b.lone = addr
	}
}

// noteSilence records that a connection was given up, after a silence of limit.
func (b *addressBook) noteSilence(addr string, welcome wire.Welcome, limit time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if welcome.Term != b.term { // a newer connection has already found the next leader
		return
	}
	b.expired = max(b.expired, limit)
	if i := slices.Index(b.order, addr); i >= 0 {
		b.order = append(slices.Delete(b.order, i, i+1), addr)
	}
}

// silenceLimit is how long a connection may owe an answer. Against one machine that is
// most. Against a cluster it is shorter, since another node may have taken over.
func (b *addressBook) silenceLimit(welcome wire.Welcome, most time.Duration, now time.Time) time.Duration {
	if welcome.Cluster == "" {
		return most
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Before(b.slowUntil) {
		return min(most, max(b.slowLimit, b.times.silence))
	}
	return min(most, b.times.silence)
}

// shun keeps a hint that could not be followed from delaying the next connections.
func (b *addressBook) shun(hint string, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shunned = hint
	b.shunnedUntil = now.Add(b.times.memory)
}

func (b *addressBook) shuns(hint string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return hint == b.shunned && now.Before(b.shunnedUntil)
}
