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

	mu       sync.Mutex
	live     map[string]*liveGroup // at most one for a name, so that all changes to a group share one lock
	occupied map[string]bool       // the groups that have members, or are shared
}

// lockGroup returns a group with its lock held. A group that does not exist is
// made for the purpose, and unlock forgets it again.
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
// left. A group with commits stays in the table if it has rebalanced, to keep that count.
func (g *liveGroup) unlock() {
	defer g.mu.Unlock()
	if g.shared != nil && g.shared.isEmpty() {
		g.shared.dissolve(errStopping) // it has no workers to tell
	}
	if g.hasMembers() || g.shared != nil || g.changingKind || g.forgotten {
		return
	}
	g.forgotten = g.disbanded || g.rebalances == 0 || !g.exists()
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
	for _, g := range groups {
		g.mu.Lock()
		if !g.forgotten {
			f(g)
		}
		g.unlock()
	}
}

// tellGroups follows a change to a topic. A group that subscribes meanwhile finds
// the change by itself, and is none the worse for being told as well.
func (b *Broker) tellGroups(topic string, partitions []*Partition) {
	b.eachGroup(func(g *liveGroup) {
		g.setTopic(topic, partitions)
		if g.shared != nil && len(partitions) > 0 {
			g.shared.setTopic(partitions[0].Topic)
		}
	})
}

// forgetEmptyGroups follows a loss of commits. unlock does the forgetting.
func (b *Broker) forgetEmptyGroups() { b.eachGroup(func(*liveGroup) {}) }

func (b *Broker) endMembers() { b.eachGroup(func(g *liveGroup) { g.disband(errStopping) }) }

// occupy makes a group count as one that exists, until it is unlocked with nothing to keep it.
func (g *liveGroup) occupy() {
	g.b.groups.mu.Lock()
	defer g.b.groups.mu.Unlock()
	g.b.groups.occupied[g.name] = true
}

// Groups names the groups that have members, commits or queues.
func (b *Broker) Groups() []string {
	b.groups.mu.Lock()
	defer b.groups.mu.Unlock()
	return b.groupNames()
}

// groupNames needs the table's lock.
func (b *Broker) groupNames() []string {
	names := slices.AppendSeq(b.offsets.Groups(), maps.Keys(b.groups.occupied))
	slices.Sort(names)
	return slices.Compact(names)
}

// admit reports whether the group exists or may be made. If a member is joining,
// the group counts towards max-groups from then on, so two cannot take the last place.
func (g *liveGroup) admit(joining bool) error {
	b := g.b
	if err := settings.CheckGroupName(g.name); err != nil {
		return err
	}
	b.groups.mu.Lock()
	defer b.groups.mu.Unlock()
	if !g.exists() && len(b.groupNames()) >= b.cfg.Limits.Groups {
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
