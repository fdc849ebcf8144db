package client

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

// markDue asks for a claim's progress to be committed, and for the claim to be
// released if it is revoked. m.mu is held.
func (m *member) markDue(cl *claim) {
	if !cl.due && !cl.ended {
		cl.due = true
		m.due = append(m.due, cl)
	}
	signal(m.wakeCommitter)
}

// markAllDue asks for the progress of every claim to be committed.
func (m *member) markAllDue() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cl := range m.claims {
		if cl.handled.Load() > cl.sent {
			m.markDue(cl)
		}
	}
}

// commitLoop sends commits as they fall due, until the workers have ended.
func (m *member) commitLoop(workersDone <-chan struct{}, retry *retrier) {
	var tick <-chan time.Time
	if m.opts.CommitEvery > 0 {
		ticker := time.NewTicker(m.opts.CommitEvery)
		defer ticker.Stop()
		tick = ticker.C
	}
	for {
		select {
		case <-m.wakeCommitter:
			if m.sendDue() {
				retry.succeeded()
			}
		case <-tick:
			m.markAllDue()
		case <-workersDone:
			return
		}
	}
}

// commitLast returns nil once all that was handled is committed.
func (m *member) commitLast() error {
	m.markAllDue()
	timeout := time.After(lastCommitWait)
	for {
		m.sendDue()
		m.mu.Lock()
		uncommitted, lostErr := m.hasUncommitted(), m.lostErr
		m.mu.Unlock()
		if !uncommitted {
			return nil
		}
		if lostErr != nil {
			return lostErr
		}
		select {
		case <-m.wakeCommitter:
		case <-timeout:
			return m.conn.lostError(fmt.Errorf("no answer to a commit for %v", lastCommitWait), errcode.Unknown)
		}
	}
}

// hasUncommitted reports whether a handled record awaits its commit. m.mu is held.
func (m *member) hasUncommitted() bool {
	for _, cl := range m.claims {
		if cl.committed < cl.handled.Load() && !cl.ended {
			return true
		}
	}
	// The last commit of a released claim may still be in flight.
	return m.inFlight > 0 && m.lostErr == nil
}

// sendDue sends the commits and releases that are due, as far as there is room
// in flight. It reports whether the member is in the group.
func (m *member) sendDue() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.due) > 0 && m.lostErr == nil && m.inFlight < min(commitsInFlight, m.conn.inFlightShare(4)) {
		commit, claims, release := m.takeDue()
		if len(commit.Offsets) > 0 {
			reply := new(wire.Committed)
			m.send(wire.TypeCommit, commit, reply, func() { m.handleCommitted(commit, claims, reply) })
		}
		if len(release.Grants) > 0 {
			m.send(wire.TypeRelease, release, &wire.Empty{}, func() {})
		}
		m.progress.Broadcast()
	}
	return m.joined && m.lostErr == nil
}

// takeDue builds the requests for the first claims of m.due. claims has the claim
// of each offset in commit. m.mu is held.
func (m *member) takeDue() (commit *wire.Commit, claims []*claim, release *wire.Release) {
	commit, release = new(wire.Commit), new(wire.Release)
	n := min(len(m.due), commitsPerRequest)
	for _, cl := range m.due[:n] {
		cl.due = false
		if cl.ended {
			continue
		}
		if handled := cl.handled.Load(); handled > cl.sent {
			commit.Offsets = append(commit.Offsets, wire.CommitOffset{Held: cl.held, Offset: handled, Missed: cl.missed})
			claims = append(claims, cl)
			cl.sent = handled
			cl.missed = 0
		}
		if cl.revoked && !cl.busy {
			release.Grants = append(release.Grants, cl.held)
			m.endClaim(cl)
		}
	}
	m.due = slices.Delete(m.due, 0, n)
	return commit, claims, release
}

// confirmGrant reports whether the broker still honours a claim, by committing what it has handled.
// A purge voids the grant before it moves the start, but a fetch can bring the gap before that news.
func (m *member) confirmGrant(cl *claim) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	commit := &wire.Commit{Offsets: []wire.CommitOffset{{Held: cl.held, Offset: cl.handled.Load(), Missed: cl.missed}}}
	cl.sent, cl.missed = commit.Offsets[0].Offset, 0
	reply, answered := new(wire.Committed), false
	m.send(wire.TypeCommit, commit, reply, func() {
		answered = true
		m.handleCommitted(commit, []*claim{cl}, reply)
	})
	for !answered && !cl.halted.Load() && m.lostErr == nil {
		m.progress.Wait()
	}
	return !cl.halted.Load() && m.lostErr == nil
}

// send makes a request on the member's connection. m.mu is held, but is released
// during the write. onSuccess runs with m.mu held.
func (m *member) send(t wire.Type, request, reply wire.Message, onSuccess func()) {
	onDone := func(err error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.inFlight--
		if err != nil {
			m.commitFailed(err)
		} else {
			onSuccess()
		}
		m.progress.Broadcast()
		if len(m.due) > 0 || m.halted {
			signal(m.wakeCommitter)
		}
	}
	m.inFlight++
	m.mu.Unlock()
	defer m.mu.Lock()
	if err := m.conn.send(t, request, &exchange{reply: reply, onDone: onDone}); err != nil {
		onDone(err)
	}
}

// handleCommitted acts on the broker's answer to a commit. m.mu is held.
func (m *member) handleCommitted(commit *wire.Commit, claims []*claim, reply *wire.Committed) {
	if len(reply.Errs) != len(claims) {
		m.commitFailed(errcode.New(errcode.Malformed, "the broker answered %d commits with %d results", len(claims), len(reply.Errs)))
		return
	}
	for i, cl := range claims {
		err := reply.Errs[i]
		switch {
		case err == nil && cl.ended: // a later claim may have the partition by now
		case err == nil:
			m.noteCommitted(cl, commit.Offsets[i].Offset)
		case err.Code == errcode.Fenced || err.Code == errcode.UnknownTopic:
			m.endClaim(cl) // an assignment will say what became of the partition
		default:
			m.commitFailed(err)
		}
	}
	m.stopIfAtEnd()
}

// commitFailed gives up the membership, since the member no longer knows what the
// group has committed. m.mu is held.
func (m *member) commitFailed(err error) {
	// If the member is fenced, the answer to its join will end it and say why.
	if CodeOf(err) != errcode.Fenced {
		m.loseLocked(err)
	}
}
