package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// groupTable finds groups by name. Its lock is held only for a look-up or a
// count, and never while waiting for a group's lock.
type groupTable struct {
	joins         atomic.Uint64 // how many members have ever joined
	subscriptions atomic.Int64  // how many topics the present members name between them

	mu        sync.Mutex
	live      map[string]*liveGroup // at most one for a name, so that all changes to a group share one lock
	occupied  map[string]bool       // the groups that have members, or are shared
	followers map[string]followers  // by the name of a topic, which need not exist
	deletions map[string]*deletion  // by group; the deletions that are on their way to the disk
}

func (table *groupTable) init() {
	table.live, table.occupied = map[string]*liveGroup{}, map[string]bool{}
	table.followers, table.deletions = map[string]followers{}, map[string]*deletion{}
}

// lockGroup returns a group with its lock held. If the group does not exist, lockGroup makes a
// temporary group, which unlock forgets again.
func (b *Broker) lockGroup(name string) *liveGroup {
	for {
		b.groups.mu.Lock()
		g := b.groups.live[name]
		if g == nil {
			g = newLiveGroup(b, name)
			b.groups.live[name] = g
		}
		b.groups.mu.Unlock()

		g.mu.Lock()
		if !g.forgotten {
			return g
		}
		g.mu.Unlock()
	}
}

// unlock releases the group's lock, and first tells the table if no member is
// left. A group with commits stays in the table if it has counts that only the table keeps.
func (g *liveGroup) unlock() {
	defer g.mu.Unlock()
	if g.departed {
		g.departed = false
		g.forgetUnreadTopics()
	}
	g.tidyReadings()
	if g.shared != nil && g.shared.isEmpty() {
		g.shared.dissolve(errStopping) // it has no workers to tell
	}
	if g.hasMembers() || g.shared != nil || g.changingKind || g.forgotten {
		return
	}
	g.forgotten = g.disbanded || g.rebalances == 0 && len(g.readings.byPartition) == 0 || !g.existsOrSoonWill()
	table := &g.b.groups
	table.mu.Lock()
	defer table.mu.Unlock()
	delete(table.occupied, g.name)
	if g.forgotten {
		delete(table.live, g.name)
	}
}

// eachGroup calls f on every live group in turn, with that group's lock held.
func (b *Broker) eachGroup(f func(*liveGroup)) {
	b.groups.mu.Lock()
	groups := slices.Collect(maps.Values(b.groups.live))
	b.groups.mu.Unlock()
	lockInTurn(groups, f)
}

// eachFollower is eachGroup for the groups that follow a topic.
func (b *Broker) eachFollower(topic string, f func(*liveGroup)) {
	b.groups.mu.Lock()
	groups := b.groups.followers[topic].list()
	b.groups.mu.Unlock()
	lockInTurn(groups, f)
}

func lockInTurn(groups []*liveGroup, f func(*liveGroup)) {
	for _, g := range groups {
		g.mu.Lock()
		if !g.forgotten {
			f(g)
		}
		g.unlock()
	}
}

// follow subscribes the group to changes of these topics. Call it before looking the topics up.
func (g *liveGroup) follow(topics ...string) { g.addReasons(topics, 1) }

// unfollow undoes one call of follow.
func (g *liveGroup) unfollow(topics ...string) { g.addReasons(topics, -1) }

func (g *liveGroup) addReasons(topics []string, reasons int) {
	table := &g.b.groups
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, topic := range topics {
		f := table.followers[topic]
		f.add(g, reasons)
		if f.isEmpty() {
			delete(table.followers, topic)
		} else {
			table.followers[topic] = f
		}
	}
}

// tellGroups tells a topic's followers that the topic has changed. A group that subscribes
// meanwhile finds the change by itself, and telling it as well does no harm.
func (b *Broker) tellGroups(topic string, partitions []*Partition) {
	b.eachFollower(topic, func(g *liveGroup) {
		g.setTopic(topic, partitions)
		if g.shared != nil && len(partitions) > 0 {
			g.shared.setTopic(partitions[0].Topic)
		}
	})
}

// dropCommits drops the commits in a deleted topic. unlock then forgets each group that had no other commits.
func (b *Broker) dropCommits(t *Topic) {
	for _, name := range b.offsets.DropTopic(t.ID) {
		g := b.lockGroup(name)
		g.forgetReadings(t.Partitions())
		g.unlock()
	}
}

func (b *Broker) endMembers() { b.eachGroup(func(g *liveGroup) { g.disband(errStopping) }) }

// occupy makes a group count as existing. That lasts until the group is unlocked with nothing left to keep it.
func (g *liveGroup) occupy() {
	g.b.groups.mu.Lock()
	defer g.b.groups.mu.Unlock()
	g.b.groups.occupied[g.name] = true
}

// Groups names the groups that have members, commits or queues.
func (b *Broker) Groups() []string {
	b.groups.mu.Lock()
	names := slices.AppendSeq(b.offsets.Groups(), maps.Keys(b.groups.occupied))
	b.groups.mu.Unlock()
	slices.Sort(names)
	return slices.Compact(names)
}

// hasMaxGroups reports whether the broker has reached max-groups. The caller holds the table's lock.
func (b *Broker) hasMaxGroups() bool {
	count := b.offsets.GroupCount()
	if count+len(b.groups.occupied) < b.cfg.Limits.Groups { // the sum may count a group twice, so it is an upper bound
		return false
	}
	for name := range b.groups.occupied {
		if !b.offsets.HasCommits(name) {
			count++
		}
	}
	return count >= b.cfg.Limits.Groups
}

// admit returns an error unless the group exists or may be made. If a member is joining, the
// group counts towards max-groups from then on, so two groups cannot both take the last place.
func (g *liveGroup) admit(joining bool) error {
	b := g.b
	if err := settings.CheckGroupName(g.name); err != nil {
		return err
	}
	b.groups.mu.Lock()
	defer b.groups.mu.Unlock()
	if !g.exists() && b.hasMaxGroups() {
		return errcode.New(errcode.Limit, "the broker has its max-groups of %d: delete a group, or raise the limit", b.cfg.Limits.Groups)
	}
	if err := b.running(); err != nil {
		return err
	}
	if joining {
		b.groups.occupied[g.name] = true
	}
	return nil
}
