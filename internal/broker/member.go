package broker

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// MemberSpec is what a member asks for on joining.
type MemberSpec struct {
	Group        string
	Client, Addr string // so that people can recognise the member
	Topics       []string
	Seen         map[string]uint64 // the topics' identities when the consumer started, if the consumer gives them
	Session      time.Duration     // zero: the default
	Release      time.Duration     // zero: the default
}

// Member is one consumer in a group, until it leaves or is dropped.
type Member struct {
	Name string

	g        *liveGroup
	id       group.MemberID
	changed  chan struct{}
	ended    atomic.Bool      // err is set
	starting map[uint64]int64 // the offset that each grant was sent with; only Assignment uses this

	// Guarded by the group's mu.
	spec MemberSpec
	err  error // why it is no longer a member
}

// Join adds a member to a group, making the group if need be. Its topics need not exist yet.
func (b *Broker) Join(spec MemberSpec) (*Member, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	g := b.lockGroup(spec.Group)
	defer g.unlock()
	if err := g.checkOrdered(); err != nil {
		return nil, err
	}
	if err := g.admit(true); err != nil {
		return nil, err
	}
	if err := b.countSubscriptions(len(spec.Topics)); err != nil {
		return nil, err
	}
	id := b.groups.joins.Add(1)
	m := &Member{
		Name: fmt.Sprintf("%s-%d", cmp.Or(spec.Client, "member"), id),
		g:    g, id: group.MemberID(id), changed: make(chan struct{}, 1),
	}
	g.members[m.id] = m
	m.subscribe(spec)
	m.signal()
	b.cfg.Logger.Debug("a member joined", "group", g.name, "member", m.Name)
	return m, nil
}

func (spec *MemberSpec) check() error {
	spec.Session, spec.Release = cmp.Or(spec.Session, limits.DefaultSession), cmp.Or(spec.Release, limits.DefaultRelease)
	if min(spec.Session, spec.Release) < limits.MinSession || max(spec.Session, spec.Release) > limits.MaxSession {
		return errcode.New(errcode.Invalid, "the session timeout (%v) and the time to release (%v) must be from %v to %v",
			spec.Session, spec.Release, limits.MinSession, limits.MaxSession)
	}
	topics := slices.Clone(spec.Topics)
	slices.Sort(topics)
	spec.Topics = slices.Compact(topics)
	for _, topic := range spec.Topics {
		if err := settings.CheckTopicName(topic); err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) subscribe(spec MemberSpec) {
	g := m.g
	g.forgetUnreadTopics()
	m.spec = spec
	m.spec.Seen = nil // Seen is large, and is needed only here
	for _, name := range spec.Topics {
		if _, subscribed := g.topics[name]; !subscribed {
			g.beginTopic(name, spec.Seen)
		}
	}
	g.carryOut(g.state.Join(now(), m.id, group.Spec{Topics: spec.Topics, Session: spec.Session, ReleaseTimeout: spec.Release}))
}

// beginTopic subscribes the group to a topic that none of its members reads.
func (g *liveGroup) beginTopic(name string, seen map[string]uint64) {
	g.follow(name)
	g.topics[name] = subscription{}
	t, err := g.b.Topic(name)
	if err != nil {
		return
	}
	partitions, deletion := t.Partitions(), g.pendingDeletion()
	sub := subscription{atJoin: len(partitions)}
	switch id, said := seen[name]; {
	case said && id != t.ID: // the topic was made while the consumer was away, so it holds only newer records
	case !g.b.offsets.HasCommitsIn(g.name, t.ID):
		sub.preexisting = len(partitions)
	case deletion != nil:
		sub.preexisting, sub.deletion = len(partitions), deletion
	}
	g.topics[name] = sub
	g.setTopic(name, partitions)
}

// whileMember runs f under the group's lock, unless the membership has ended.
func (m *Member) whileMember(f func(g *liveGroup)) error {
	m.g.mu.Lock()
	defer m.g.unlock()
	if m.err != nil {
		return m.err
	}
	f(m.g)
	return nil
}

// Resubscribe changes the member's topics and timeouts. Its group stays the same.
func (m *Member) Resubscribe(spec MemberSpec) error {
	if err := spec.check(); err != nil {
		return err
	}
	var refused error
	gone := m.whileMember(func(g *liveGroup) {
		refused = g.b.countSubscriptions(len(spec.Topics) - len(m.spec.Topics))
		if refused == nil {
			m.subscribe(spec)
		}
	})
	return cmp.Or(gone, refused)
}

// countSubscriptions changes the count of topics that members name by more, which may be
// negative. It returns an error if that would pass the limit.
func (b *Broker) countSubscriptions(more int) error {
	limit := b.cfg.Limits.Subscriptions()
	if b.groups.subscriptions.Add(int64(more)) <= int64(limit) || more <= 0 {
		return nil
	}
	b.groups.subscriptions.Add(int64(-more))
	return errcode.New(errcode.Limit, "the members of all groups may name %d topics between them: raise max-buffer-bytes for more", limit)
}

// Heartbeat keeps the session alive. It never waits for the disk.
func (m *Member) Heartbeat() error {
	return m.whileMember(func(g *liveGroup) { g.state.Heartbeat(now(), m.id) })
}

// Leave hands the member's partitions on at once.
func (m *Member) Leave() {
	_ = m.whileMember(func(g *liveGroup) { // leaving twice is harmless
		m.end(errcode.New(errcode.MemberDropped, "this member has left group %q", g.name))
		g.carryOut(g.state.Leave(now(), m.id))
		g.b.cfg.Logger.Debug("a member left", "group", g.name, "member", m.Name)
	})
}

// Ended reports whether the member has left or been dropped. It does not wait for its group.
func (m *Member) Ended() bool { return m.ended.Load() }

// Changed is signalled on joining, when the member's grants change, and when its membership ends.
func (m *Member) Changed() <-chan struct{} { return m.changed }

func (m *Member) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *Member) end(why error) {
	m.err = why
	m.ended.Store(true)
	m.g.departed = true
	delete(m.g.members, m.id)
	m.g.b.groups.subscriptions.Add(int64(-len(m.spec.Topics)))
	m.signal()
}
