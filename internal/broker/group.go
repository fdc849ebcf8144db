package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/ledger"
)

// liveGroup gives the coordinator the time, wakes it at its next deadline, and
// tells members what it decides.
//
// Each group has its own lock, so no group waits for another. A commit is checked against its
// grant and queued under that lock, and a seek voids grants and is queued under the same lock.
// Whichever takes the lock first is also first on the disk.
type liveGroup struct {
	b    *Broker
	name string

	mu         sync.Mutex // guards the rest, and the group's members; release it with unlock
	state      *group.Group
	members    map[group.MemberID]*Member
	topics     map[string]subscription // the coordinator hears of no other topics
	timer      *time.Timer             // nil until the coordinator first has a deadline
	rebalances int64
	shared     *sharedGroup // nil while the group is ordered; a shared group uses none of the five fields above
	// changingKind refuses all callers while the group moves between __offsets and __queues, or
	// is being deleted from __queues.
	changingKind bool
	readings     readings // see missed.go
	departed     bool     // a member has gone, and unlock has yet to forget the topics that only that member read
	disbanded    bool     // the group is to be forgotten, whether or not it has commits
	forgotten    bool     // the group has left the table, so a caller that finds it must look it up again
}

// A subscription is a group's own view of a topic that a member reads. The view changes together
// with the grants, so every grant is for a partition in the view.
type subscription struct {
	partitions []*Partition // none while there is no such topic
	// preexisting counts the partitions that were there before the group began the topic. If such
	// a partition has no commit, it begins where a member asks, for example at the end. The other
	// partitions hold only newer records, so they begin at their start. The count is set by
	// Member.subscribe, can only fall in setTopic, and is read by Member.beginning.
	preexisting int
	// deletion is set if the group was being deleted when it began the topic, and had commits in
	// the topic. If the deletion fails, the commits stand, and preexisting counts as 0.
	deletion *deletion

	// For Kafka's members: see classic_begin.go.
	atJoin   int                  // the partitions that the topic had when the subscription began; it falls as preexisting does
	arrivals map[*Partition]int64 // the arrivals that are not known to be stored; nil until there is an arrival
}

// A deletion is the outcome of deleting a group's commits. A failure is recorded before any later
// commit is durable.
type deletion struct{ failed, succeeded atomic.Bool }

func newLiveGroup(b *Broker, name string) *liveGroup {
	return &liveGroup{b: b, name: name, state: group.New(), members: map[group.MemberID]*Member{}, topics: map[string]subscription{}}
}

// now is the coordinator's time. Nothing that is stored depends on it.
func now() group.Time { return commitlog.SystemClock.Mono() }

func (g *liveGroup) hasMembers() bool { return len(g.members) > 0 }

func (g *liveGroup) exists() bool {
	return g.hasMembers() || g.shared != nil || g.b.offsets.HasCommits(g.name)
}

// carryOut acts on the coordinator's decisions.
func (g *liveGroup) carryOut(d group.Decisions) {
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
	g.setTimer()
}

// setTimer arranges a call of tick at the coordinator's next deadline, if there is a deadline.
func (g *liveGroup) setTimer() {
	deadline, ok := g.state.Deadline()
	switch {
	case ok && g.timer == nil:
		g.timer = time.AfterFunc(deadline-now(), g.tick)
	case ok:
		g.timer.Reset(deadline - now())
	case g.timer != nil:
		g.timer.Stop()
	}
}

func (g *liveGroup) tick() {
	g.mu.Lock()
	defer g.unlock()
	g.carryOut(g.state.Tick(now()))
}

// setTopic gives a subscribed topic its present partitions, or none if the topic is gone.
func (g *liveGroup) setTopic(name string, partitions []*Partition) {
	sub, subscribed := g.topics[name]
	if !subscribed {
		return
	}
	if len(partitions) == 0 {
		g.endReading(sub.partitions)
	} else if known := len(sub.partitions); known < len(partitions) {
		g.beginReading(partitions[known:])
	}
	// If a topic is deleted and made again, all its partitions are new to the group.
	sub.partitions, sub.preexisting, sub.atJoin = partitions, min(sub.preexisting, len(partitions)), min(sub.atJoin, len(partitions))
	if len(partitions) == 0 {
		sub.arrivals = nil
	}
	g.topics[name] = sub
	g.carryOut(g.state.SetTopic(now(), name, int32(len(partitions))))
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
		g.setTopic(name, nil)
		delete(g.topics, name)
		g.unfollow(name)
	}
	if len(unread) > len(g.topics) { // a map never shrinks, and the group may stay for good
		g.topics = maps.Collect(maps.All(g.topics))
	}
}

// topicsRead names the topics, damaged ones too, that the group has a member or a commit for.
func (g *liveGroup) topicsRead() []string {
	if g.shared != nil {
		return g.shared.topicsRead()
	}
	read := map[string]bool{}
	for _, m := range g.members {
		for _, name := range m.spec.Topics {
			read[name] = true
		}
	}
	for _, t := range g.b.committedTopics(g.name) {
		read[t.Name] = true
	}
	return slices.Sorted(maps.Keys(read))
}

// disband ends every member, and with them every grant.
func (g *liveGroup) disband(why error) {
	for _, m := range g.members {
		m.end(why)
	}
	g.state = group.New()
	g.setTimer()
	g.disbanded = true
}

// DeleteGroup ends a group's members, and forgets its commits or its queues.
func (b *Broker) DeleteGroup(ctx context.Context, name string) error {
	return b.DeleteGroupIf(ctx, name, func([]string, bool) error { return nil })
}

// DeleteGroupIf is DeleteGroup, unless allow returns an error. allow is told the group's topics.
// No member can join until allow returns, so allow must neither block nor call the broker.
func (b *Broker) DeleteGroupIf(ctx context.Context, name string, allow func(topics []string, hasMembers bool) error) error {
	wasShared := false
	err := await(ctx, func(done func(error)) {
		g := b.lockGroup(name)
		defer g.unlock()
		if err := g.checkDeletion(allow); err != nil {
			done(err)
			return
		}
		b.cfg.Logger.Info("deleting a group", "group", name)
		deleted := errcode.New(errcode.GroupDeleted, "group %q has been deleted", name)
		g.disband(deleted)
		wasShared = g.shared != nil
		if wasShared {
			g.shared.erase(deleted)
		}
		if wasShared && !b.offsets.HasCommits(name) {
			done(nil)
			return
		}
		g.deleteCommits(done)
	})
	if err != nil || !wasShared {
		return err
	}
	return b.SyncQueues(ctx)
}

// deleteCommits deletes the group's commits. It records the deletion while that is under way, for
// any member that joins before the deletion is durable.
func (g *liveGroup) deleteCommits(done func(error)) {
	table, d := &g.b.groups, new(deletion)
	table.mu.Lock()
	table.deletions[g.name] = d
	table.mu.Unlock()
	g.b.offsets.Submit([]ledger.Entry{{Kind: ledger.EntryDeleteGroup, Group: g.name}}, func(err error) {
		d.failed.Store(err != nil)
		d.succeeded.Store(err == nil)
		table.mu.Lock()
		if table.deletions[g.name] == d {
			delete(table.deletions, g.name)
		}
		table.mu.Unlock()
		done(err)
	})
}

// pendingDeletion is the deletion of the group's commits that is on its way to the disk, or nil.
func (g *liveGroup) pendingDeletion() *deletion {
	g.b.groups.mu.Lock()
	defer g.b.groups.mu.Unlock()
	return g.b.groups.deletions[g.name]
}

func (g *liveGroup) checkDeletion(allow func(topics []string, hasMembers bool) error) error {
	switch {
	case !g.exists():
		return unknownGroup(g.name)
	case g.changingKind:
		return g.changingKindError()
	}
	return allow(g.topicsRead(), g.hasMembers() || g.shared != nil && g.shared.state.HasWorkers())
}

func unknownGroup(name string) error {
	return errcode.New(errcode.UnknownGroup, "group %.200q does not exist", name)
}

func (p *Partition) key() group.Partition {
	return group.Partition{Topic: p.Topic.Name, Index: p.Index}
}
