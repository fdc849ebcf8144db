package broker

import (
	"context"
	"errors"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
)

// Purge drops a partition's records before an offset, durably, and returns the
// partition's start. A purge that is repeated drops nothing more.
//
// The groups move up first. If the start moved first, a crash between the two steps would leave
// the groups behind the start, and the purged records would count as missed.
func (b *Broker) Purge(ctx context.Context, p *Partition, before int64) (start int64, err error) {
	if err := b.running(); err != nil {
		return 0, err
	}
	start, end, err := p.SyncedRange(ctx)
	if err != nil {
		return 0, err
	}
	if before < 0 || before > end {
		return 0, p.outOfRange(before, start, end)
	}
	if before > start {
		if err := errors.Join(b.raiseOrderedGroups(ctx, p, before), b.raiseSharedGroups(ctx, p, before)); err != nil {
			return 0, err
		}
	}
	// Do this even if the start is there already, since an earlier try may have failed to save the start.
	if err := b.dropBefore(p, before); err != nil {
		return 0, b.purgeError(p, err)
	}
	start, _ = p.Range()
	return start, nil
}

// dropBefore moves the start. If that empties the partition, it seals the active segment, which
// is then removed too.
func (b *Broker) dropBefore(p *Partition, offset int64) error {
	if err := b.moveStart(p, offset); err != nil {
		return err
	}
	if start, end := p.Range(); start == end {
		return p.Roll()
	}
	return nil
}

// purgeError is what a client is told when the disk has refused a part of a purge.
func (b *Broker) purgeError(p *Partition, err error) error {
	if errcode.Is(err, errcode.Unavailable) || errcode.Is(err, errcode.UnknownTopic) {
		return err
	}
	code := errcode.From(b.diskError(err)).Code
	return errcode.New(code, "the purge of partition %d of %q is unfinished, and it is safe to run it again: %v", p.Index, p.Topic.Name, err)
}

// raiseOrderedGroups seeks each ordered group that has committed less than offset, and waits for the disk.
func (b *Broker) raiseOrderedGroups(ctx context.Context, p *Partition, offset int64) (err error) {
	names := b.offsets.Behind(p.Topic.ID, p.Index, offset)
	stored := make(chan error, len(names))
	for _, name := range names {
		g := b.lockGroup(name)
		g.raise(p, offset, func(err error) { stored <- err })
		g.unlock()
	}
	for range names {
		select {
		case failure := <-stored:
			if err == nil {
				err = failure
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, name := range names {
		b.lockGroup(name).unlock() // unlock forgets the seek's readings
	}
	return err
}

// raise is a seek that only goes forward, and makes no commit for a group that has no commit in the partition.
func (g *liveGroup) raise(p *Partition, offset int64, done func(error)) {
	var c ledger.Commit
	committed := false
	if g.checkOrdered() == nil && g.pendingDeletion() == nil {
		c, committed = g.b.offsets.Committed(g.name, p.Topic.ID, p.Index)
	}
	if !committed || c.Offset >= offset {
		done(nil)
		return
	}
	g.seekOrdered([]Move{{p, c.Offset, offset}}, seekTerms{onlyForward: true}, done)
}

// raiseSharedGroups finishes the jobs before offset in every shared group, and waits for the disk.
func (b *Broker) raiseSharedGroups(ctx context.Context, p *Partition, offset int64) error {
	found := false
	b.eachFollower(p.Topic.Name, func(g *liveGroup) {
		s := g.shared
		if s == nil || s.queues[p.Topic.ID] == nil {
			return
		}
		found = true
		s.expireIn(p) // records that had expired before the purge still count as missed
		s.state.Purge(p.place(offset))
		s.publish(p.Topic, p.Index)
		s.wakeFeeder()
		s.carryOut()
	})
	if !found {
		return nil
	}
	return b.SyncQueues(ctx)
}
