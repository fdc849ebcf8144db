package sim

import (
	"cmp"
	"context"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

func (w *world) read(_ context.Context, topic int) error {
	return w.checkPartition(pick(w, w.places(topic)...), false)
}

// checkLive reads everything from a broker that is in use.
func (w *world) checkLive() (err error) {
	for topic := range topicNames {
		for _, p := range w.places(topic) {
			err = cmp.Or(err, w.checkPartition(p, false))
		}
	}
	return err
}

// settled asks for a partition's range, which must take in all that has been acknowledged.
func (w *world) settled(ctx context.Context, p place) (start, end int64, err error) {
	if start, end, err = p.log.SyncedRange(ctx); err == nil {
		w.update(func() {
			p.settle()
			p.end = max(p.end, end)
		})
	}
	return start, end, err
}

// commit joins a group, commits somewhere ahead in each partition, and leaves.
func (w *world) commit(ctx context.Context, topic int) error {
	g, places := w.rand.IntN(len(groupNames)), w.places(topic)
	member, err := w.broker.Join(broker.MemberSpec{Group: groupNames[g], Topics: topicNames[topic : topic+1], Session: limits.MaxSession})
	if err != nil {
		return err
	}
	defer member.Leave()
	grants, err := w.assignment(ctx, member, g, places)
	if err != nil {
		return err
	}
	var progress []broker.Progress
	for _, grant := range grants {
		_, end := grant.Partition.Range()
		offset := max(grant.Offset, end-pick[int64](w, 0, 0, 1, 7))
		progress = append(progress, broker.Progress{Partition: grant.Partition, Grant: grant.ID, Commit: ledger.Commit{Offset: offset}})
		w.update(func() { places[grant.Partition.Index].askCommit(g, offset) })
	}
	answer := make(chan error, 1)
	member.Commit(progress, func(errs []error) {
		w.update(func() {
			for i, c := range progress {
				places[c.Partition.Index].commits[g].answer(errs[i])
			}
		})
		answer <- cmp.Or(errs...)
	})
	// An empty Store waits for the commit, and for any snapshot that it sets off.
	err = w.broker.Store(ctx)
	if ctx.Err() != nil {
		return err
	}
	return cmp.Or(<-answer, err, w.broker.Store(ctx))
}

// assignment gets a member's grants, which commits the start of any partition that is new to its group.
func (w *world) assignment(ctx context.Context, member *broker.Member, g int, places []place) ([]broker.Grant, error) {
	for _, p := range places {
		w.checkCommits(p)
		if p.commits[g][0] == noCommit {
			start, _, err := w.settled(ctx, p)
			if err != nil {
				return nil, err
			}
			w.update(func() { p.askCommit(g, start) })
		}
	}
	grants, err := member.Assignment(ctx, settings.Position{Kind: settings.AtStart})
	if err == nil && !w.fault.pending() {
		for _, p := range places {
			w.checkCommits(p)
		}
	}
	return grants, cmp.Or(err, w.broker.Store(ctx))
}

func (w *world) seek(ctx context.Context, topic int) error {
	g, p := w.rand.IntN(len(groupNames)), pick(w, w.places(topic)...)
	start, end, err := w.settled(ctx, p)
	if err != nil {
		return err
	}
	to := pick(w, start, (start+end)/2, end)
	moves, err := w.broker.PlanSeek(ctx, groupNames[g], p.log.Topic, []int32{p.log.Index}, settings.Position{Kind: settings.AtOffset, Value: to})
	if err != nil {
		return err
	}
	w.update(func() { p.askCommit(g, to) })
	err = w.broker.Seek(ctx, groupNames[g], moves)
	w.update(func() { p.commits[g].answer(err) })
	return cmp.Or(err, w.broker.Store(ctx))
}

// purge drops some or all of a partition's records, which moves up each group that is behind.
func (w *world) purge(ctx context.Context, topic int) error {
	p := pick(w, w.places(topic)...)
	start, end, err := w.settled(ctx, p)
	if err != nil {
		return err
	}
	before := pick(w, min(start+1, end), (start+end)/2, end)
	w.checkCommits(p)
	var behind []int
	w.update(func() {
		p.mayPurge = max(p.mayPurge, before)
		for g, c := range p.commits {
			if c[0] != noCommit && c[0] < before && start < before {
				behind = append(behind, g)
				p.askCommit(g, before)
			}
		}
	})
	_, err = w.broker.Purge(ctx, p.log, before)
	if err == nil { // after an error, any part of it may have been done
		w.update(func() {
			p.purged = max(p.purged, before)
			for _, g := range behind {
				p.commits[g].answer(nil)
			}
		})
	}
	return cmp.Or(err, w.broker.Store(ctx))
}

func (w *world) deleteGroup(ctx context.Context, _ int) error {
	g := w.rand.IntN(len(groupNames))
	w.update(func() { w.model.eachPartition(func(p *partition) { p.askCommit(g, noCommit) }) })
	err := w.broker.DeleteGroup(ctx, groupNames[g])
	if errcode.Is(err, errcode.UnknownGroup) {
		err = nil
	}
	w.update(func() { w.model.eachPartition(func(p *partition) { p.commits[g].answer(err) }) })
	return cmp.Or(err, w.broker.Store(ctx))
}
