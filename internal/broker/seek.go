package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/group"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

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
// or leases first, so that no commit still in flight can undo it.
func (b *Broker) Seek(ctx context.Context, name string, moves []Move) error {
	return b.seek(ctx, name, moves, false)
}

// ErrHasMembers refuses a change that is only for a group with none.
var ErrHasMembers = errors.New("the group has members")

// SeekIdle is Seek for an ordered group with no members. It may return ErrHasMembers.
func (b *Broker) SeekIdle(ctx context.Context, name string, moves []Move) error {
	return b.seek(ctx, name, moves, true)
}

func (b *Broker) seek(ctx context.Context, name string, moves []Move, onlyIdle bool) error {
	var entries []ledger.Entry
	var voided []group.Partition
	for _, m := range moves {
		p, c := m.Partition, ledger.Commit{Offset: m.To}
		start, end := p.Range()
		if m.To < 0 || m.To > end {
			return p.outOfRange(m.To, start, end)
		}
		if m.From >= 0 {
			c.Missed = max(0, min(start, m.To)-m.From)
		}
		entries = append(entries, p.entry(ledger.EntryCommit, name, c))
		voided = append(voided, p.key())
	}
	shared := false
	err := await(ctx, func(done func(error)) {
		g := b.lockGroup(name)
		defer g.unlock()
		err := g.checkSeek(onlyIdle)
		shared = g.shared != nil
		switch {
		case err != nil:
			done(err)
		case shared:
			done(g.shared.seek(moves))
		default:
			g.carryOut(g.state.Void(now(), voided...))
			b.offsets.Submit(entries, done)
		}
	})
	if err != nil || !shared {
		return err
	}
	return b.SyncQueues(ctx)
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
