package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/settings"
)

// liveGroup gives the coordinator what it lacks: a clock, a timer, and members
// to tell. It is guarded by the broker's groupsMu. A commit is checked against
// its grant and queued under that one lock, as a seek voids grants and is
// queued, so whichever takes the lock first is also first on the disk.
type liveGroup struct {
	b          *Broker
	name       string
	state      *group.Group
	members    map[group.MemberID]*Member
	topics     map[string]int // those subscribed to (the coordinator hears of no others), with how many partitions begin where a member asks
	timer      *time.Timer
	rebalances int64
}

func now() group.Time { return commitlog.SystemClock.Mono() }

// apply carries out the coordinator's decisions.
func (g *liveGroup) apply(d group.Decisions) {
	for _, drop := range d.Dropped {
		m := g.members[drop.Member]
		g.b.cfg.Logger.Warn("dropped a member", "group", g.name, "member", m.Name, "reason", drop.Reason.String())
		m.end(errcode.New(errcode.MemberDropped, "dropped from group %q: %s", g.name, drop.Reason))
	}
	for _, id := range d.Changed {
		g.members[id].signal()
	}
	if d.Rebalanced {
		g.rebalances++
	}
	if deadline, ok := g.state.Deadline(); ok {
		g.timer.Reset(deadline - now())
	} else {
		g.timer.Stop()
	}
	g.forgetIfEmpty()
}

// forgetIfEmpty spares a group with commits, which keeps its count of rebalances while it has no members.
func (g *liveGroup) forgetIfEmpty() {
	if len(g.members) == 0 && g.b.groups[g.name] == g && !g.b.hasCommits(g.name) {
		delete(g.b.groups, g.name)
	}
}

func (b *Broker) forgetEmptyGroups() {
	b.groupsMu.Lock()
	defer b.groupsMu.Unlock()
	for _, g := range b.groups {
		g.forgetIfEmpty()
	}
}

// forgetUnreadTopics drops the topics whose subscribers have all gone.
func (g *liveGroup) forgetUnreadTopics() {
	unread := maps.Clone(g.topics)
	for _, m := range g.members {
		for _, name := range m.spec.Topics {
			delete(unread, name)
		}
	}
	for name := range unread {
		delete(g.topics, name)
		g.apply(g.state.SetTopic(now(), name, 0))
	}
}

func (g *liveGroup) tick() {
	g.b.groupsMu.Lock()
	defer g.b.groupsMu.Unlock()
	g.apply(g.state.Tick(now()))
}

// disband ends every member, and with them every grant.
func (g *liveGroup) disband(why error) {
	for _, m := range g.members {
		m.end(why)
	}
	g.state = group.New()
	g.timer.Stop()
	delete(g.b.groups, g.name)
}

func (b *Broker) endMembers() {
	b.groupsMu.Lock()
	defer b.groupsMu.Unlock()
	for _, g := range b.groups {
		g.disband(errStopping)
	}
}

func (b *Broker) hasCommits(name string) bool {
	b.offsets.mu.Lock()
	defer b.offsets.mu.Unlock()
	return b.offsets.ledger.Groups[name] != nil
}

func (b *Broker) hasCommitsIn(name string, t *Topic) bool {
	b.offsets.mu.Lock()
	defer b.offsets.mu.Unlock()
	return b.offsets.ledger.Groups[name][t.ID] != nil
}

// Groups names the groups that have members or commits.
func (b *Broker) Groups() []string {
	b.groupsMu.Lock()
	defer b.groupsMu.Unlock()
	return b.groupNames()
}

func (b *Broker) groupNames() []string {
	b.offsets.mu.Lock()
	names := slices.Collect(maps.Keys(b.offsets.ledger.Groups))
	b.offsets.mu.Unlock()
	for name, g := range b.groups {
		if len(g.members) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (b *Broker) groupExists(name string) bool {
	return b.hasMembers(name) || b.hasCommits(name)
}

func (b *Broker) hasMembers(name string) bool {
	return b.groups[name] != nil && len(b.groups[name].members) > 0
}

// topicsRead names the topics, damaged ones too, that a group has a member or a
// commit for. It needs groupsMu.
func (b *Broker) topicsRead(name string) (topics []string) {
	if g := b.groups[name]; g != nil {
		for _, m := range g.members {
			topics = append(topics, m.spec.Topics...)
		}
	}
	for _, t := range b.Topics() {
		if b.hasCommitsIn(name, t) {
			topics = append(topics, t.Name)
		}
	}
	return topics
}

// admitGroup reports whether a group exists or may be made. It needs groupsMu.
func (b *Broker) admitGroup(name string) error {
	if err := settings.CheckGroupName(name); err != nil {
		return err
	}
	if !b.groupExists(name) && len(b.groupNames()) >= b.cfg.Limits.Groups {
		return errcode.New(errcode.Limit, "the broker has its max-groups of %d: delete a group, or raise the limit", b.cfg.Limits.Groups)
	}
	return b.running()
}

func unknownGroup(name string) error {
	return errcode.New(errcode.UnknownGroup, "group %.200q does not exist", name)
}

// Move is a change of a group's commit in one partition.
type Move struct {
	Partition *Partition
	From, To  int64 // From is -1 if nothing is committed
}

// PlanSeek says what a seek would do to these partitions of a topic, or with none, to all.
func (b *Broker) PlanSeek(ctx context.Context, name string, t *Topic, indexes []int32, to settings.Position) ([]Move, error) {
	if err := settings.CheckGroupName(name); err != nil {
		return nil, err
	}
	if len(indexes) == 0 {
		for _, p := range t.Partitions() {
			indexes = append(indexes, p.Index)
		}
	}
	var moves []Move
	for _, index := range slices.Compact(slices.Sorted(slices.Values(indexes))) {
		p, err := t.Partition(index)
		if err != nil {
			return nil, err
		}
		move := Move{Partition: p, From: -1}
		if move.To, err = p.Resolve(ctx, to); err != nil {
			return nil, err
		}
		if c, ok := b.Committed(name, p); ok {
			move.From = c.Offset
		}
		moves = append(moves, move)
	}
	return moves, nil
}

// Seek moves a group's commits, all or none. It voids the partitions' grants
// first, so that no commit still in flight can undo it.
func (b *Broker) Seek(ctx context.Context, name string, moves []Move) error {
	return b.seek(ctx, name, moves, false)
}

// ErrHasMembers refuses a change that is only for a group with none.
var ErrHasMembers = errors.New("the group has members")

// SeekIdle is Seek, or ErrHasMembers.
func (b *Broker) SeekIdle(ctx context.Context, name string, moves []Move) error {
	return b.seek(ctx, name, moves, true)
}

func (b *Broker) seek(ctx context.Context, name string, moves []Move, onlyIdle bool) error {
	var entries []Entry
	var voided []group.Partition
	for _, m := range moves {
		p, c := m.Partition, Commit{Offset: m.To}
		start, end := p.Range()
		if m.To < 0 || m.To > end {
			return p.outOfRange(m.To, start, end)
		}
		if m.From >= 0 {
			c.Missed = max(0, min(start, m.To)-m.From)
		}
		entries, voided = append(entries, p.entry(EntryCommit, name, c)), append(voided, p.key())
	}
	return await(ctx, func(done func(error)) {
		b.groupsMu.Lock()
		defer b.groupsMu.Unlock()
		if onlyIdle && b.hasMembers(name) {
			done(ErrHasMembers)
			return
		}
		if err := b.admitGroup(name); err != nil {
			done(err)
			return
		}
		if g := b.groups[name]; g != nil {
			g.apply(g.state.Void(now(), voided...))
		}
		b.offsets.submit(entries, done)
	})
}

// DeleteGroup ends a group's members and forgets its commits.
func (b *Broker) DeleteGroup(ctx context.Context, name string) error {
	return b.DeleteGroupIf(ctx, name, func([]string, bool) error { return nil })
}

// DeleteGroupIf is DeleteGroup, unless allow returns an error. That is told the
// group's topics. No member can join before it returns, so it must neither block
// nor call the broker.
func (b *Broker) DeleteGroupIf(ctx context.Context, name string, allow func(topics []string, hasMembers bool) error) error {
	return await(ctx, func(done func(error)) {
		b.groupsMu.Lock()
		defer b.groupsMu.Unlock()
		if !b.groupExists(name) {
			done(unknownGroup(name))
			return
		}
		if err := allow(b.topicsRead(name), b.hasMembers(name)); err != nil {
			done(err)
			return
		}
		if g := b.groups[name]; g != nil {
			g.disband(errcode.New(errcode.GroupDeleted, "group %q has been deleted", name))
		}
		b.cfg.Logger.Info("deleting a group", "group", name)
		b.offsets.submit([]Entry{{Kind: EntryDeleteGroup, Group: name}}, done)
	})
}

func (p *Partition) key() group.Partition {
	return group.Partition{Topic: p.Topic.Name, Index: p.Index}
}

func (p *Partition) entry(kind EntryKind, name string, c Commit) Entry {
	return Entry{kind, name, p.Topic.ID, p.Index, c}
}
