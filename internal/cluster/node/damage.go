package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/roster"
)

// mendDamage replaces every segment in which damage has been found, if a peer has the batches.
// The caller holds damageMu.
func (n *Node) mendDamage(ask Ask) (err error) {
	n.mu.Lock()
	index := n.applied
	n.mu.Unlock()
	beyondMending, mended := map[commitlog.LogID][]commitlog.Damage{}, 0
	for _, id := range n.storedContents().Logs() {
		log := n.Storage.Logs().Log(id)
		if log == nil || len(log.Damage()) == 0 {
			continue
		}
		var nowhere []int64
		replaced, failure := log.Mend(func(offset int64) (commitlog.Extract, error) {
			x, err := n.fetch(ask, Request{Log: id, Offset: offset, Index: index}, nil)
			if errors.Is(err, errNowhere) {
				nowhere = append(nowhere, offset)
			}
			return x, err
		})
		mended, err = mended+replaced, errors.Join(err, failure)
		beyondMending[id] = damageAt(log.Damage(), nowhere)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shortfall.mended += int64(mended)
	n.shortfall.beyondMending = beyondMending
	return err
}

// damageAt returns the damage that covers one of the offsets, and any other in the same files,
// since a segment is mended whole or not at all.
func damageAt(all []commitlog.Damage, offsets []int64) []commitlog.Damage {
	files := map[string]bool{}
	for _, d := range all {
		if slices.ContainsFunc(offsets, func(offset int64) bool { return d.From <= offset && offset < d.To }) {
			files[d.File] = true
		}
	}
	return slices.DeleteFunc(all, func(d commitlog.Damage) bool { return !files[d.File] })
}

// awaitsMending reports whether a log has damage that a peer may be able to mend.
func (n *Node) awaitsMending(id commitlog.LogID) bool {
	log := n.Storage.Logs().Log(id)
	if log == nil {
		return false
	}
	n.mu.Lock()
	hopeless := n.shortfall.beyondMending[id]
	n.mu.Unlock()
	return slices.ContainsFunc(log.Damage(), func(d commitlog.Damage) bool { return !slices.Contains(hopeless, d) })
}

// endLeadershipIfDamaged keeps a broker from acting on the loss of its own entries, which would
// spread the loss. Its reads wait for the mending meanwhile.
func (n *Node) endLeadershipIfDamaged() {
	for _, name := range datadir.InternalLogs {
		if n.awaitsMending(datadir.InternalLogID(name)) {
			n.mu.Lock()
			n.endLeadership(name + " is damaged")
			n.mu.Unlock()
		}
	}
}

// Verify reads and checks every record that the node holds, and mends what it can. A follower reads
// nothing otherwise, and would find its damage only once it led. Verify stops when proceed fails.
func (n *Node) Verify(ask Ask, proceed func() error) (found roster.Finding) {
	n.mender.damageMu.Lock()
	defer n.mender.damageMu.Unlock()
	for _, id := range n.storedContents().Logs() {
		log := n.Storage.Logs().Log(id)
		if log == nil {
			continue
		}
		intact, err := log.Scrub(proceed)
		if err != nil && n.Storage.Logs().Log(id) == log { // otherwise its topic has been deleted meanwhile
			found.Failure = err.Error()
			return found
		}
		if _, internal := datadir.InternalLogName(id); !internal {
			found.Records += intact
		}
	}
	found.Damage = n.describeDamage()
	if err := n.mendDamage(ask); err != nil {
		n.Logger.Warn("could not mend all damage", "error", err)
	}
	found.Left = n.describeDamage()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.shortfall.lacking || n.shortfall.offer != nil || n.applied == 0 {
		found.Failure = "it lacks records, and is pulling them from its peers"
	}
	return found
}

// describeDamage lists the storage's damage, without advice.
func (n *Node) describeDamage() (all []string) {
	for _, d := range n.Storage.Damage() {
		what := d.File + ": " + d.What
		if d.From < d.To {
			what += fmt.Sprintf(" (offsets %d to %d)", d.From, d.To-1)
		}
		all = append(all, what)
	}
	return all
}
