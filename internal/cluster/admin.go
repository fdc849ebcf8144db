package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/roster"
)

// What an operator asks of a cluster.

// View implements roster.Cluster.
func (m *Member) View() roster.View {
	view := m.node.View()
	view.Cluster = m.cluster.String()
	return view
}

// Problems lists what keeps this node from doing its part. It leaves out what is wrong with
// another node, so that a load balancer goes on using this one.
func (m *Member) Problems() (problems []string) {
	view := m.View()
	if view.Leader == 0 {
		problems = append(problems, m.NoLeader().Error())
	}
	for _, n := range view.Nodes {
		if n.ID == view.Self {
			problems = append(problems, n.Problems...)
		} else if slices.Contains(n.Problems, node.TokensDiffer) {
			problems = append(problems, "node "+n.Name+": "+node.TokensDiffer)
		}
	}
	return problems
}

// NoLeader is what a client is told while this node can reach no leader.
func (m *Member) NoLeader() error {
	view := m.View()
	var silent []string
	voters := 0
	for _, n := range view.Nodes {
		if n.Role != roster.Learner {
			voters++
			if !n.Reachable {
				silent = append(silent, n.Name)
			}
		}
	}
	switch {
	case view.Leader != 0:
		return errcode.New(errcode.Unavailable, "node %s knows of a leader, which is not serving yet", m.self.Name)
	case len(silent) > 0:
		return errcode.New(errcode.Unavailable, "node %s knows of no leader: of the %d voters it cannot reach %s, and a majority must be running",
			m.self.Name, voters, strings.Join(silent, ", "))
	}
	return errcode.New(errcode.Unavailable, "node %s knows of no leader yet", m.self.Name)
}

// untilApplied asks for a change again and again, until it has been applied or this node no longer leads.
func (m *Member) untilApplied(ctx context.Context, ask func() error) error {
	for {
		changed := m.node.Changed()
		err := ask()
		if !errors.Is(err, node.ErrPending) || m.node.Leader() != m.self.ID {
			return err
		}
		select {
		case <-changed:
		case <-time.After(node.TickEvery):
		case <-ctx.Done():
			return &errcode.Error{Code: errcode.Unavailable, Class: errcode.Unknown, Message: "the cluster has not made the change yet, and may still make it"}
		}
	}
}

// Remove implements roster.Cluster.
func (m *Member) Remove(ctx context.Context, name string) error {
	member, err := m.node.Named(name)
	if err != nil {
		return err
	}
	if member.ID != m.self.ID {
		return m.untilApplied(ctx, func() error { return m.node.Remove(member.ID) })
	}
	if err := m.node.Remove(member.ID); !errors.Is(err, node.ErrPending) {
		return err
	}
	if _, err := m.Handover(""); err != nil {
		return err
	}
	return errcode.New(errcode.Unavailable, "node %s is handing over, so that the next leader can remove it", name)
}

// Handover implements roster.Cluster.
func (m *Member) Handover(name string) (string, error) {
	heir, err := m.node.Heir(name)
	if err == nil && heir.ID != m.self.ID {
		select {
		case m.handovers <- heir.ID:
		default: // one is under way
		}
	}
	return heir.Name, err
}

// Handovers gives the heir of each handover that has been asked for. The receiver closes its
// broker, and then calls HandOver.
func (m *Member) Handovers() <-chan uint64 { return m.handovers }

// HandOver ends the leadership, and passes the lead to a node.
func (m *Member) HandOver(heir uint64) { m.node.HandOver(heir) }

// Key implements roster.Cluster.
func (m *Member) Key(ctx context.Context, rotate bool) (string, error) {
	if rotate {
		secret := rand.Text()
		if err := m.untilApplied(ctx, func() error { return m.node.SetSecret(secret) }); err != nil {
			return "", err
		}
	}
	return JoinKey{m.cluster, m.node.Members().Secret}.text(), nil
}

// A finding is a roster.Finding on a link.
type finding struct {
	Node    string   `json:"-"`
	Records int64    `json:"records"`
	Damage  []string `json:"damage"`
	Left    []string `json:"left"`
	Failure string   `json:"failure"`
}

// Verify implements roster.Cluster.
func (m *Member) Verify(ctx context.Context) ([]roster.Finding, error) {
	members := m.node.Members().Members
	findings := make([]roster.Finding, len(members))
	var asked sync.WaitGroup
	for i, member := range members {
		asked.Go(func() {
			findings[i] = m.verifyMember(ctx, member.ID)
			findings[i].Node = member.Name
		})
	}
	asked.Wait()
	return findings, ctx.Err()
}

func (m *Member) verifyMember(ctx context.Context, id uint64) roster.Finding {
	if id == m.self.ID {
		return m.verifyOwn(ctx)
	}
	l, w, err := m.open(ctx, id, greeting{For: forVerify})
	if err != nil {
		return roster.Finding{Failure: fmt.Sprintf("it did not answer: %v", err)}
	}
	l.hangUp()
	if w.Finding == nil {
		return roster.Finding{Failure: errMalformed.Error()}
	}
	return roster.Finding(*w.Finding)
}

func (m *Member) verifyOwn(ctx context.Context) roster.Finding {
	p := m.newPuller(ctx)
	defer p.close()
	return m.node.Verify(p.ask, ctx.Err)
}

// serveVerify checks this node's records for the leader, unless the leader hangs up first.
func (m *Member) serveVerify(l *link) error {
	if err := l.bePatient(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(m.life)
	defer cancel()
	m.tasks.Go(func() {
		_, _ = l.Read(make([]byte, 1)) // nothing more is sent, so this ends with the link
		cancel()
	})
	return writeJSON(l, welcome{Finding: new(finding(m.verifyOwn(ctx)))})
}
