package broker

import (
	"context"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// Grant is a member's right to consume and commit one partition.
type Grant struct {
	Partition *Partition
	ID        uint64
	Revoked   bool
	Offset    int64 // where to start; set by Assignment
}

// Grants returns the member's grants. If collect is set, the grants count as handed over, and can
// no longer be taken back without a release.
func (m *Member) Grants(collect bool) (grants []Grant, err error) {
	err = m.whileMember(func(g *liveGroup) {
		list := g.state.Grants
		if collect {
			list = g.state.Collect
		}
		for _, held := range list(m.id) {
			p := g.topics[held.Partition.Topic].partitions[held.Partition.Index]
			grants = append(grants, Grant{Partition: p, ID: held.ID, Revoked: held.Revoked})
		}
	})
	return grants, err
}

// Assignment collects the member's grants, each with its starting offset. A new grant waits until
// earlier commits are durable. Otherwise its owner would repeat records that the previous owner
// had finished. If the group has no commit, Assignment commits the position from, so that a
// member that dies before its first commit cannot move the group's beginning. Only one goroutine
// may call it.
func (m *Member) Assignment(ctx context.Context, from settings.Position) ([]Grant, error) {
	b, name := m.g.b, m.g.name
	grants, err := m.Grants(true)
	if err != nil {
		return nil, err
	}
	var fresh []*Grant
	for i := range grants {
		offset, known := m.starting[grants[i].ID]
		grants[i].Offset = offset
		if !known {
			fresh = append(fresh, &grants[i])
		}
	}
	if len(fresh) > 0 {
		if err := b.Store(ctx); err != nil {
			return nil, err
		}
	}
	var begun []Progress
	for _, g := range fresh {
		if c, ok := b.Committed(name, g.Partition); ok {
			g.Offset = c.Offset
			continue
		}
		if g.Offset, err = m.beginning(ctx, g.Partition, from); err != nil {
			return nil, err
		}
		begun = append(begun, Progress{g.Partition, g.ID, ledger.Commit{Offset: g.Offset}})
	}
	if len(begun) > 0 {
		if err := m.storeBeginning(ctx, begun, from); err != nil {
			return nil, err
		}
	}
	m.starting = make(map[uint64]int64, len(grants))
	for _, g := range grants {
		m.starting[g.ID] = g.Offset
	}
	return grants, nil
}

// storeBeginning commits the offsets at which a member begins. A failure is harmless in two
// cases. If the commit is fenced, another assignment follows. If from is the start, the next
// owner would begin there anyway.
func (m *Member) storeBeginning(ctx context.Context, begun []Progress, from settings.Position) error {
	return await(ctx, func(done func(error)) {
		m.store(ledger.EntryBegin, begun, func(errs []error) {
			i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errcode.Is(err, errcode.Fenced) })
			if i < 0 || from.Kind == settings.AtStart {
				done(nil)
			} else {
				done(errcode.New(errcode.Unavailable, "cannot store where group %q begins: %v", m.g.name, errs[i]))
			}
		})
	})
}

// beginning is the offset at which to start a partition that has no commit. A partition made
// since the group began the topic holds only newer records, so it is read from its start even if
// from says "the end".
func (m *Member) beginning(ctx context.Context, p *Partition, from settings.Position) (int64, error) {
	if err := m.whileMember(func(g *liveGroup) {
		sub := g.topics[p.Topic.Name]
		if int(p.Index) >= sub.preexisting || sub.deletion != nil && sub.deletion.failed.Load() {
			from = settings.Position{Kind: settings.AtStart}
		}
	}); err != nil {
		return 0, err
	}
	offset, err := p.Resolve(ctx, from)
	if errcode.Is(err, errcode.OutOfRange) {
		err = nil
	}
	return offset, err
}

var errFenced = errcode.New(errcode.Fenced, "the partition has moved to another member, or the group was sought: this commit does not count")

// Progress is a commit, and the grant that it is made under. Missed counts from the last commit.
type Progress struct {
	Partition *Partition
	Grant     uint64
	ledger.Commit
}

// Commit stores the member's progress. done, which must not block, gets an error for each entry:
// nil once that entry is durable. Commits apply in the order made.
func (m *Member) Commit(progress []Progress, done func([]error)) {
	m.store(ledger.EntryCommit, progress, done)
}

func (m *Member) store(kind ledger.EntryKind, progress []Progress, done func([]error)) {
	errs := make([]error, len(progress))
	finish := func(err error) {
		for i := range errs {
			if errs[i] == nil {
				errs[i] = err
			}
		}
		done(errs)
	}
	gone := m.whileMember(func(g *liveGroup) {
		var entries []ledger.Entry
		for i, c := range progress {
			switch start, end := c.Partition.Range(); {
			case !g.state.Holds(m.id, c.Partition.key(), c.Grant):
				errs[i] = errFenced
			case c.Offset < 0 || c.Offset > end:
				errs[i] = c.Partition.outOfRange(c.Offset, start, end)
			case c.Missed < 0 || c.Missed > c.Offset:
				errs[i] = errcode.New(errcode.Invalid, "%d records cannot have been missed before offset %d", c.Missed, c.Offset)
			default:
				entries = append(entries, c.Partition.entry(kind, g.name, c.Commit))
			}
		}
		g.submit(g.withArrivals(entries, progress), finish)
	})
	if gone != nil {
		finish(errFenced)
	}
}

// Release gives grants back. Grants that the member no longer holds are ignored.
func (m *Member) Release(grants ...Grant) error {
	released := make([]group.Grant, len(grants))
	for i, g := range grants {
		released[i] = group.Grant{Partition: g.Partition.key(), ID: g.ID}
	}
	return m.whileMember(func(g *liveGroup) { g.carryOut(g.state.Release(now(), m.id, released...)) })
}
