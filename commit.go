package weir

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

const (
	// commitsInFlight lets commits be sent while earlier ones wait for the disk.
	// It is far below the broker's limit, so heartbeats are always read.
	commitsInFlight = 8
	// commitsPerRequest keeps a request small enough that the broker reads it
	// even when its buffers are full.
	commitsPerRequest = 256
	// lastCommitWait bounds how long a member that is leaving waits for the disk.
	lastCommitWait = 10 * time.Second
)

// schedule asks for the claim's progress to be committed. m.mu is held.
func (m *member) schedule(cl *claim) {
	if !cl.due && !cl.void {
		cl.due = true
		m.due = append(m.due, cl)
	}
	signal(m.wake)
}

func (m *member) scheduleAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cl := range m.claims {
		if cl.done.Load() > cl.sent {
			m.schedule(cl)
		}
	}
}

// commitUntil sends commits as they fall due, until the workers have ended.
func (m *member) commitUntil(idle <-chan struct{}, retry *retrier) {
	var tick <-chan time.Time
	if m.commitEvery > 0 {
		ticker := time.NewTicker(m.commitEvery)
		defer ticker.Stop()
		tick = ticker.C
	}
	for {
		select {
		case <-m.wake:
			if m.sendDue() {
				retry.succeeded()
			}
		case <-tick:
			m.scheduleAll()
		case <-idle:
			return
		}
	}
}

// commitLast returns nil once all that was handled is committed.
func (m *member) commitLast() error {
	m.scheduleAll()
	timeout := time.After(lastCommitWait)
	for {
		m.sendDue()
		m.mu.Lock()
		behind, lost := false, m.lost
		for _, cl := range m.claims {
			behind = behind || cl.committed < cl.done.Load() && !cl.void
		}
		behind = behind || m.flying > 0 && lost == nil // the last commit of a released claim
		m.mu.Unlock()
		if !behind {
			return nil
		}
		if lost != nil {
			return lost
		}
		select {
		case <-m.wake:
		case <-timeout:
			return m.link.lost(fmt.Errorf("no answer to a commit for %v", lastCommitWait), errcode.Unknown)
		}
	}
}

// sendDue sends the commits and releases that are due, as far as there is room
// in flight. It reports whether the member is in good standing.
func (m *member) sendDue() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.due) > 0 && m.lost == nil && m.flying < min(commitsInFlight, m.link.share(4)) {
		commit, claims, release := m.collect()
		if len(commit.Offsets) > 0 {
			reply := new(wire.Committed)
			m.send(wire.TypeCommit, commit, reply, func() { m.answered(commit, claims, reply) })
		}
		if len(release.Grants) > 0 {
			m.send(wire.TypeRelease, release, &wire.Empty{}, func() {})
		}
		m.progress.Broadcast()
	}
	return m.joined && m.lost == nil
}

func (m *member) collect() (*wire.Commit, []*claim, *wire.Release) {
	commit, release := new(wire.Commit), new(wire.Release)
	var claims []*claim
	n := min(len(m.due), commitsPerRequest)
	for _, cl := range m.due[:n] {
		if cl.due = false; cl.void {
			continue
		}
		if done := cl.done.Load(); done > cl.sent {
			commit.Offsets = append(commit.Offsets, wire.CommitOffset{Held: cl.held, Offset: done, Missed: cl.missed})
			claims = append(claims, cl)
			cl.sent, cl.missed = done, 0
		}
		if cl.revoked && !cl.busy {
			release.Grants = append(release.Grants, cl.held)
			m.void(cl)
		}
	}
	m.due = slices.Delete(m.due, 0, n)
	return commit, claims, release
}

// send makes a request on the member's link. m.mu is held, but let go during the
// write; it is held again when answered runs.
func (m *member) send(t wire.Type, request, reply wire.Message, answered func()) {
	done := func(err error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.flying--; err != nil {
			m.commitFailed(err)
		} else {
			answered()
		}
		m.progress.Broadcast()
		if len(m.due) > 0 || m.stopping {
			signal(m.wake)
		}
	}
	m.flying++
	m.mu.Unlock()
	defer m.mu.Lock()
	if err := m.link.send(t, request, &exchange{reply: reply, done: done}); err != nil {
		done(err)
	}
}

func (m *member) answered(commit *wire.Commit, claims []*claim, reply *wire.Committed) {
	if len(reply.Errs) != len(claims) {
		m.commitFailed(errcode.New(errcode.Malformed, "the broker answered %d commits with %d results", len(claims), len(reply.Errs)))
		return
	}
	for i, cl := range claims {
		switch err := reply.Errs[i]; {
		case err == nil && cl.void: // a later claim may speak for the partition by now
		case err == nil:
			m.noteCommitted(cl, commit.Offsets[i].Offset)
		case err.Code == errcode.Fenced || err.Code == errcode.UnknownTopic:
			m.void(cl) // an assignment will say what became of the partition
		default:
			m.commitFailed(err)
		}
	}
	m.checkEnd()
}

// commitFailed gives up the membership, since the member no longer knows where
// the group stands.
func (m *member) commitFailed(err error) {
	if codeOf(err) != errcode.Fenced { // then the answer to the join says why
		m.loseLocked(err)
	}
}
