package broker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// MemberSpec is what a member asks for on joining.
type MemberSpec struct {
	Group        string
	Client, Addr string // for people to recognise it by
	Topics       []string
	Seen         map[string]uint64 // the topics' identities when its consumer started, if it says
	Session      time.Duration     // zero: the default
	Release      time.Duration     // zero: the default
}

// Member is one consumer in a group, until it leaves or is dropped.
type Member struct {
	Name string

	g        *liveGroup
	id       group.MemberID
	changed  chan struct{}
	starting map[uint64]int64 // the offset that each grant was sent with; Assignment's own

	// Guarded by groupsMu.
	spec MemberSpec
	err  error // why it is no longer a member
}

// Join adds a member to a group, making the group if need be. Its topics need not exist yet.
func (b *Broker) Join(spec MemberSpec) (*Member, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	b.groupsMu.Lock()
	defer b.groupsMu.Unlock()
	if err := b.admitGroup(spec.Group); err != nil {
		return nil, err
	}
	g := b.groups[spec.Group]
	if g == nil {
		g = &liveGroup{b: b, name: spec.Group, state: group.New(), members: map[group.MemberID]*Member{}, topics: map[string]int{}}
		g.timer = time.AfterFunc(spec.Session, g.tick)
		b.groups[spec.Group] = g
	}
	b.members++
	m := &Member{
		Name: fmt.Sprintf("%s-%d", cmp.Or(spec.Client, "member"), b.members),
		g:    g, id: group.MemberID(b.members), changed: make(chan struct{}, 1),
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
	spec.Topics = slices.Compact(slices.Sorted(slices.Values(spec.Topics)))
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
	for _, name := range spec.Topics {
		if _, subscribed := g.topics[name]; subscribed {
			continue
		}
		g.topics[name] = 0
		if t, err := g.b.Topic(name); err == nil {
			// A topic that was made while the consumer was away holds only newer records.
			if id, said := spec.Seen[name]; (!said || id == t.ID) && !g.b.hasCommitsIn(g.name, t) {
				g.topics[name] = len(t.Partitions())
			}
			g.apply(g.state.SetTopic(now(), name, int32(len(t.Partitions()))))
		}
	}
	g.apply(g.state.Join(now(), m.id, group.Spec{Topics: spec.Topics, Session: spec.Session, ReleaseTimeout: spec.Release}))
}

// whileMember runs f under groupsMu, unless the membership has ended.
func (m *Member) whileMember(f func(g *liveGroup)) error {
	m.g.b.groupsMu.Lock()
	defer m.g.b.groupsMu.Unlock()
	if m.err == nil {
		f(m.g)
		return nil
	}
	return m.err
}

// Resubscribe changes the member's topics and timeouts. Its group stays the same.
func (m *Member) Resubscribe(spec MemberSpec) error {
	if err := spec.check(); err != nil {
		return err
	}
	return m.whileMember(func(*liveGroup) { m.subscribe(spec) })
}

// Heartbeat keeps the session alive. It never waits for the disk.
func (m *Member) Heartbeat() error {
	return m.whileMember(func(g *liveGroup) { g.state.Heartbeat(now(), m.id) })
}

// Leave hands the member's partitions on at once.
func (m *Member) Leave() {
	_ = m.whileMember(func(g *liveGroup) { // to leave twice is to have left
		m.end(errcode.New(errcode.MemberDropped, "this member has left group %q", g.name))
		g.apply(g.state.Leave(now(), m.id))
		g.b.cfg.Logger.Debug("a member left", "group", g.name, "member", m.Name)
	})
}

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
	delete(m.g.members, m.id)
	m.signal()
}
