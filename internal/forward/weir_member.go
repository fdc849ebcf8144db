package forward

import (
	"context"
	"fmt"
	"sync"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

const (
	// commitsPerRequest keeps a request small enough that the broker reads it even when its buffers are full.
	commitsPerRequest = 256
	// quietFailures is how many memberships in a row may fail before the operator is told: about a second's worth.
	quietFailures = 8
)

// A weirMember is one membership of the group. It has a link of its own, so that no
// records hold up its heartbeats.
type weirMember struct {
	link    *client.Link
	backlog *backlog

	// Guarded by the backlog's mutex.
	grants map[*track]wire.Grant
	joined bool
}

func (w *weirSide) consume(ctx context.Context, b *backlog) error {
	ctx, cancel := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	defer fetching.Wait()
	defer cancel()
	fetching.Go(func() {
		if err := w.fetchLoop(ctx, b); ctx.Err() == nil {
			b.fail(fmt.Errorf("the source: %w", err))
		}
	})
	return w.stayInGroup(ctx, b)
}

// stayInGroup joins the group, and joins it again whenever the membership is lost.
func (w *weirSide) stayInGroup(ctx context.Context, b *backlog) error {
	var pause backoff
	failures := 0 // in a row, although the broker can be reached
	for {
		if _, err := w.awaitLink(ctx); err != nil {
			return err
		}
		failures++
		link, err := w.dial(ctx)
		if err == nil { // or else connect is likely to meet the same error, and judges it
			m := &weirMember{link: link, backlog: b, grants: map[*track]wire.Grant{}}
			err = m.run(ctx, w.config)
			if !weirTemporary(err) {
				return err
			}
			if m.joined && errcode.From(err).Class != errcode.Rejected {
				pause = backoff{}
				failures = 0
			}
		}
		if failures == quietFailures {
			b.note.printf("waiting for group %q at the source: %v", w.config.Group, err)
		}
		if err := pause.wait(ctx); err != nil {
			return err
		}
	}
}

// run joins the group and commits, until the membership ends. It returns why that was.
func (m *weirMember) run(ctx context.Context, config *Config) error {
	defer m.releaseAll()
	defer m.link.Close()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	join := wire.Join{Group: config.Group, Topics: config.Topics, SessionMs: uint32(config.Silence.Milliseconds())}
	m.link.Send(wire.TypeJoin, &join, &wire.Empty{}, m.handleAssignment, end)
	end(m.commitLoop(ctx))
	return context.Cause(ctx)
}

func (m *weirMember) releaseAll() {
	m.backlog.update(func() {
		for t := range m.grants {
			m.backlog.release(t)
		}
	})
}

func (m *weirMember) handleAssignment(body []byte) error {
	var assignment wire.Assignment
	if err := wire.Decode(body, &assignment); err != nil {
		return err
	}
	m.backlog.update(func() { m.reconcile(assignment.Grants) })
	return nil
}

// reconcile makes the tracks follow an assignment. The backlog's mutex is held.
func (m *weirMember) reconcile(grants []wire.Grant) {
	b := m.backlog
	m.joined = true
	b.joined = true

	current := map[wire.Held]*track{}
	for _, g := range grants {
		current[heldOf(g)] = nil
	}
	// A grant that has gone was released, or its topic was deleted, or the group was
	// sought. In each case its track is of no more use.
	for t, g := range m.grants {
		if _, kept := current[heldOf(g)]; kept {
			current[heldOf(g)] = t
		} else {
			b.forget(t)
			delete(m.grants, t)
		}
	}
	for _, g := range grants {
		t := current[heldOf(g)]
		if t == nil {
			t = b.hold(partition{g.TopicName, g.Partition}, g.Topic, g.Offset)
		}
		if g.Revoked {
			b.stopReading(t)
		}
		m.grants[t] = g
	}
}

func heldOf(g wire.Grant) wire.Held {
	return wire.Held{Topic: g.Topic, Partition: g.Partition, Grant: g.ID}
}

// commitLoop commits what is safe, and gives back each revoked partition once all
// that was sent of it is committed.
func (m *weirMember) commitLoop(ctx context.Context) error {
	b := m.backlog
	for {
		var commits []commit
		var request wire.Commit
		var release wire.Release
		err := b.await(ctx, func() bool {
			commits = b.dueCommits()
			commits = commits[:min(len(commits), commitsPerRequest)]
			for _, c := range commits {
				request.Offsets = append(request.Offsets, wire.CommitOffset{Held: heldOf(m.grants[c.track]), Offset: c.offset, Missed: c.missed})
			}
			release.Grants = m.takeReleases()
			return len(commits) > 0 || len(release.Grants) > 0
		})
		if err == nil && len(commits) > 0 {
			err = m.commit(ctx, commits, &request)
		}
		if err == nil && len(release.Grants) > 0 {
			err = rejoinIfFenced(m.link.Call(ctx, wire.TypeRelease, &release, &wire.Empty{}))
		}
		if err != nil {
			return err
		}
	}
}

// takeReleases returns the revoked grants that have nothing more to commit. The backlog's mutex is held.
func (m *weirMember) takeReleases() (released []wire.Held) {
	for t, g := range m.grants {
		if g.Revoked && t.held && t.unstored == 0 && t.safe == t.committed {
			m.backlog.release(t)
			released = append(released, heldOf(g))
		}
	}
	return released
}

func (m *weirMember) commit(ctx context.Context, commits []commit, request *wire.Commit) error {
	var reply wire.Committed
	if err := m.link.Call(ctx, wire.TypeCommit, request, &reply); err != nil {
		return rejoinIfFenced(err)
	}
	if len(reply.Errs) != len(commits) {
		return fmt.Errorf("the broker answered %d commits with %d results", len(commits), len(reply.Errs))
	}
	var failure error
	m.backlog.update(func() {
		for i, c := range commits {
			err := reply.Errs[i]
			switch {
			case err == nil:
				m.backlog.markCommitted(c)
			case err.Code == errcode.Fenced || err.Code == errcode.UnknownTopic:
				m.backlog.release(c.track) // an assignment, or the end of the membership, will say why
			default:
				failure = err
			}
		}
	})
	return failure
}

// rejoinIfFenced turns the refusal of a whole request into the loss of the membership that it shows.
func rejoinIfFenced(err error) error {
	if errcode.Is(err, errcode.Fenced) {
		return errcode.New(errcode.MemberDropped, "%v", err)
	}
	return err
}
