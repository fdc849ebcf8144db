package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// Move is a change of a group's commit in one partition.
type Move struct {
	Partition *Partition
	From, To  int64 // From is -1 if nothing is committed
}

// PlanSeek says what a seek would do to these partitions of a topic. If indexes is empty, it
// covers all the partitions.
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
// or leases first, so that no commit still in flight can undo it.
func (b *Broker) Seek(ctx context.Context, name string, moves []Move) error {
	return b.seek(ctx, name, moves, seekTerms{})
}

// ErrHasMembers refuses a change that is only for a group with no members.
var ErrHasMembers = errors.New("the group has members")

// SeekIdle is Seek for an ordered group with no members. It may return ErrHasMembers.
// If the client may be a consumer that commits without joining, consumer is its ReaderName.
func (b *Broker) SeekIdle(ctx context.Context, name string, moves []Move, consumer string) error {
	return b.seek(ctx, name, moves, seekTerms{onlyIdle: true, consumer: consumer})
}

// seekTerms say on what terms a group is moved. The zero value is an operator's seek.
type seekTerms struct {
	onlyIdle    bool   // only if the group has no members
	consumer    string // the ReaderName of the client, if the seek may be that client's commit; or ""
	onlyForward bool   // never back, even from a commit that is still on its way to the disk
}

func (b *Broker) seek(ctx context.Context, name string, moves []Move, terms seekTerms) error {
	for _, m := range moves {
		if start, end := m.Partition.Range(); m.To < 0 || m.To > end {
			return m.Partition.outOfRange(m.To, start, end)
		}
	}
	shared := false
	err := await(ctx, func(done func(error)) {
		g := b.lockGroup(name)
		defer g.unlock()
		err := g.checkSeek(terms.onlyIdle)
		shared = g.shared != nil
		switch {
		case err != nil:
			done(err)
		case shared:
			done(g.shared.seek(moves))
		default:
			g.seekOrdered(moves, terms, done)
		}
	})
	if !shared {
		b.lockGroup(name).unlock() // unlock forgets the seek's readings
		return err
	}
	if err != nil {
		return err
	}
	return b.SyncQueues(ctx)
}

// seekOrdered queues the moves' commits, unless one of their topics has been deleted.
func (g *liveGroup) seekOrdered(moves []Move, terms seekTerms, done func(error)) {
	b := g.b
	// A deletion withdraws its topic under topicsMu, and then drops the topic's commits, after
	// all the commits that are queued.
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	for _, m := range moves {
		if t := m.Partition.Topic; b.byID[t.ID] == nil {
			done(errcode.New(errcode.UnknownTopic, "topic %q has just been deleted", t.Name))
			return
		}
	}
	entries, voided := make([]ledger.Entry, len(moves)), make([]group.Partition, len(moves))
	for i, m := range moves {
		g.readOnce(m.Partition, terms.consumer)
		entries[i] = m.Partition.entry(ledger.EntryCommit, g.name, ledger.Commit{Offset: m.To})
		entries[i].OnlyForward = terms.onlyForward
		voided[i] = m.Partition.key()
	}
	g.carryOut(g.state.Void(now(), voided...))
	g.submit(entries, done)
}

func (g *liveGroup) checkSeek(onlyIdle bool) error {
	switch {
	case g.changingKind:
		return g.changingKindError()
	case onlyIdle && g.shared != nil:
		return g.wrongKind()
	case onlyIdle && g.hasMembers():
		return ErrHasMembers
	}
	return g.admit(false)
}
