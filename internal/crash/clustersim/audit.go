package clustersim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/settings"
)

const (
	resumeWithin = 10 * time.Second // from the last fault to a confirmed write
	wholeWithin  = 20 * time.Second // and from then until every machine is a voter that has everything
)

// finish heals the cluster, requires that it recovers by itself, and judges all that has happened.
func (w *world) finish() {
	w.heal()
	w.awaitService()
	w.quiet = true
	w.poll("every producer has its answers", resumeWithin, func() bool {
		waiting := false
		for _, p := range w.producers {
			if len(p.pending) > 0 {
				p.act(false)
				waiting = true
			}
		}
		return !waiting
	})
	w.awaitWhole()
	for _, m := range w.machines {
		m.verify()
	}
	w.readEveryCommit()
	w.awaitWhole()
	w.check()
	for _, m := range w.machines {
		if damage := m.proc.Storage.Damage(); len(damage) > 0 {
			w.failf("%s has not mended %q", m.name, damage)
		}
	}
}

// awaitService waits until a new commit is confirmed.
func (w *world) awaitService() {
	h := &w.history
	first := len(h.Commits)
	w.poll("service resumes", resumeWithin, func() bool {
		if s := w.anySession(); s != nil && !s.isBusy() {
			s.commit("probe", clustercheck.Partition{Topic: "probe"})
		}
		return slices.ContainsFunc(h.Commits[first:], func(c clustercheck.Commit) bool { return c.Outcome == clustercheck.OK })
	})
}

func (w *world) awaitWhole() {
	w.poll("the cluster is whole", wholeWithin, func() bool {
		w.replaceRemoved()
		return w.isWhole()
	})
}

// isWhole reports whether there is one leader, and every machine is a healthy voter that has applied all that the leader has.
func (w *world) isWhole() bool {
	sessions := w.sessions()
	if len(sessions) != 1 {
		return false
	}
	leader := sessions[0].p
	members := leader.Members()
	if len(members.Voters) != len(w.machines) || len(members.Members) != len(w.machines) || len(members.Outgoing) > 0 {
		return false
	}
	for _, m := range w.machines {
		if m.proc == nil || !slices.Contains(members.Voters, m.id) || m.proc.Leader() != leader.ID {
			return false
		}
		if slices.ContainsFunc(m.proc.View().Nodes, func(n roster.Node) bool { return n.Lag > 0 || len(n.Problems) > 0 }) {
			return false
		}
	}
	return true
}

// verify is `weir cluster verify`, which finds the damage that no read has met.
func (m *machine) verify() {
	p := m.proc
	p.as(mender, func() {
		if found := p.Verify(p.ask, p.Err); found.Failure != "" {
			m.w.failf("%s cannot be verified: %s", m.name, found.Failure)
		}
	})
}

// readEveryCommit ends the history of each commit with a read, since the checker cannot see commits in the replicas.
func (w *world) readEveryCommit() {
	h := &w.history
	asked, want := map[cursor]bool{}, len(h.CommitReads)
	s := w.leader().proc.session
	for _, c := range h.Commits {
		if at := (cursor{c.Group, logID(c.Partition)}); !asked[at] {
			asked[at] = true
			s.readCommit(c.Group, c.Partition)
		}
	}
	w.await("the commits have been read", resumeWithin, func() bool { return len(h.CommitReads) >= want+len(asked) })
}

// leader waits until exactly one machine has a session.
func (w *world) leader() *machine {
	w.await("one node leads", resumeWithin, func() bool { return len(w.sessions()) == 1 })
	return w.sessions()[0].p.machine
}

// check gives the history and every replica to the checker, which is not told of settings.
func (w *world) check() {
	first := w.machines[0]
	for _, m := range w.machines {
		w.history.Replicas = append(w.history.Replicas, m.replica())
		if !maps.Equal(m.settings(), first.settings()) {
			w.failf("%s has the topics %v, and %s has %v", m.name, m.settings(), first.name, first.settings())
		}
	}
	result := clustercheck.Check(w.history)
	if err := result.Err(); err != nil {
		w.failf("a promise is broken:\n%v", err)
	}
	w.counts["acknowledged"] += int64(result.Acknowledged)
	w.counts["operations_linearized"] += int64(result.Operations)
}

func (m *machine) settings() map[string]settings.Topic {
	all := map[string]settings.Topic{}
	for _, t := range m.proc.Storage.Topics() {
		all[t.Name] = t.Settings()
	}
	return all
}

func (m *machine) replica() clustercheck.Replica {
	partitions := []clustercheck.Partition{{Topic: datadir.OffsetsName, Life: offsetsLog.Topic, Index: int(offsetsLog.Partition)}}
	for _, t := range m.proc.Storage.Topics() {
		partitions = append(partitions, partitionsOf(t)...)
	}
	r := clustercheck.Replica{Name: m.name, Partitions: map[clustercheck.Partition]clustercheck.Contents{}}
	for _, part := range partitions {
		r.Partitions[part] = m.contents(part)
	}
	return r
}

// contents has the values up to the first that cannot be read. The checker takes the rest for lost.
func (m *machine) contents(part clustercheck.Partition) (c clustercheck.Contents) {
	log := m.proc.log(part)
	c.Start, c.End = log.Range()
	for offset := c.Start; offset < c.End; {
		records, next, err := readRecords(log, part, offset, 1<<20)
		if err != nil {
			m.w.tracef("%s cannot read offset %d of %v: %v", m.name, offset, part, err)
			break
		}
		for _, r := range records {
			c.Values = append(c.Values, r.Value)
		}
		offset = next
	}
	return c
}

// describe says how each machine sees the cluster.
func (w *world) describe() string {
	var lines []string
	for _, m := range w.machines {
		line := fmt.Sprintf("%s (node %d) is down; retired: %v", m.name, m.id, m.retired)
		if p := m.proc; p != nil {
			view := p.View()
			line = fmt.Sprintf("%s (node %d) is in term %d, serving: %t;", m.name, m.id, view.Term, p.session != nil)
			for _, n := range view.Nodes {
				line += fmt.Sprintf(" [%d %v lag %d %q]", n.ID, n.Role, n.Lag, n.Problems)
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
