package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/cluster/node"
)

// Each of the node's workers has a goroutine, so a disk that stalls one holds up neither the
// others nor the heartbeats.

const (
	choresEvery = 200 * time.Millisecond
	// reportedProblems bounds a report. A node's own health lists them all.
	reportedProblems = 10
)

func (m *Member) startWorkers() {
	n := m.node
	m.repeat(node.TickEvery, nil, n.Tick)
	m.repeat(0, n.WriteDue, m.write)
	m.repeat(0, n.ApplyDue, func() {
		for n.Apply() && m.life.Err() == nil {
		}
	})
	m.repeat(choresEvery, n.SaveDue, func() { m.note("save a manifest", n.Save()) })
	m.repeat(choresEvery, n.MendDue, m.mend)
	m.repeat(choresEvery, nil, m.observe)
	m.repeat(time.Second, nil, m.Storage.Maintain)
	m.tasks.Go(func() {
		select {
		case <-m.Storage.Done():
			n.Stop(m.Storage.Err())
		case <-m.life.Done():
		}
	})
}

// repeat calls work at an interval, unless that is 0, and whenever due is signalled.
func (m *Member) repeat(every time.Duration, due <-chan struct{}, work func()) {
	m.tasks.Go(func() {
		var ticks <-chan time.Time
		if every > 0 {
			ticks = time.Tick(every)
		}
		for {
			select {
			case <-ticks:
			case <-due:
			case <-m.life.Done():
				return
			}
			work()
		}
	})
}

// write goes on until nothing is waiting. If the disk is full, it tries again until there is room.
func (m *Member) write() {
	for failed := false; m.life.Err() == nil; {
		m.node.Propose()
		worked, err := m.node.Write()
		if err != nil || failed {
			m.note("write to the journal", err)
		}
		failed = err != nil
		if failed {
			pause(m.life, choresEvery)
		} else if !worked {
			return
		}
	}
}

func (m *Member) mend() {
	p := m.newPuller(m.life)
	defer p.close()
	m.note("get all that it lacks from its peers", m.node.Mend(p.ask))
}

// note logs the first of a worker's failures in a row, and keeps the last for health.
func (m *Member) note(what string, err error) {
	if m.life.Err() != nil || m.node.Err() != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		delete(m.trouble, what)
		return
	}
	if m.trouble[what] == "" {
		m.log.Warn("could not "+what+"; will try again", "error", err)
	}
	m.trouble[what] = fmt.Sprintf("the node cannot %s: %.1000s", what, err)
}

// observe tells the node what to report.
func (m *Member) observe() {
	s := m.cfg.Surroundings()
	spare, err := m.Storage.Spare()
	if err == nil { // otherwise it is one of the storage's problems
		s.Spare = spare
	}
	s.Unwritable, s.Exhausted = m.Storage.Logs().AnyUnwritable(), m.Storage.IsExhausted()
	s.Problems = append(m.ownProblems(), s.Problems...)
	s.Problems = s.Problems[:min(len(s.Problems), reportedProblems)]
	m.node.Observe(s)
}

func (m *Member) ownProblems() []string {
	problems := m.Storage.NodeProblems()
	members := m.node.Members().Members
	m.mu.Lock()
	defer m.mu.Unlock()
	problems = append(problems, slices.Sorted(maps.Values(m.trouble))...)
	for _, member := range members {
		if refusal := m.refusals[member.ID]; refusal != "" {
			problems = append(problems, refusal)
		}
	}
	return problems
}
