package backup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/schedule"
)

const (
	nextIDName    = "scheduled/next"
	scheduledName = "scheduled/records"

	// idLeap is how far a restored broker's ids start beyond the backup's. The old
	// broker went on giving out ids, and a cancel with one must not hit another record.
	idLeap = 1 << 32
)

// writeScheduled comes before the topics. A record that falls due meanwhile is
// then in this part of the archive, or in its topic's, or in both.
func writeScheduled(ctx context.Context, a *archiveWriter, b *broker.Broker) ([]commitlog.Damage, error) {
	start := func(nextID int64) error { return a.add(nextIDName, envelope.SealInts(startMagic, nextID)) }
	return b.ExportScheduled(start, func(batch record.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return a.add(scheduledName, batch)
	})
}

// restoreScheduled makes __scheduled, with the topics' new identities. The broker
// passes over the records of a topic that the rest of the archive turns out to lack.
func (r *restorer) restoreScheduled() (err error) {
	a := r.archive
	if a.name != nextIDName { // an archive of format 1
		return nil
	}
	nextID, _, err := r.readStart()
	if err := r.advance(err); err != nil {
		return err
	}
	log, err := commitlog.Import(r.fsys, filepath.Join(r.dir, datadir.ScheduledName), schedule.LogSettings(), nextID+idLeap)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	add := func(b record.Batch) error {
		renamed, err := r.renameScheduled(b, nextID)
		if err != nil {
			return err
		}
		renamed.Stamp(log.End(), a.taken.UnixMilli())
		return log.Add(renamed)
	}
	for a.name == scheduledName {
		if err := r.advance(a.batches(add)); err != nil {
			return err
		}
	}
	return log.Finish()
}

// renameScheduled checks a batch of entries, and gives them their topics' new identities.
func (r *restorer) renameScheduled(b record.Batch, nextID int64) (record.Batch, error) {
	if b.IsGap() {
		return nil, errors.New("it is damaged: it has a gap")
	}
	var renamed schedule.Builder
	err := schedule.Entries(b, func(_ int64, e schedule.Entry) error {
		if e.Kind == schedule.EntryBehind {
			renamed.Add(e)
			return nil
		}
		if e.Kind != schedule.EntryMoved || e.ID >= nextID {
			return fmt.Errorf("it is damaged: no backup holds such an entry as that of scheduled record %d", e.ID)
		}
		r.scheduled[e.Topic]++
		e.Topic = r.newID(e.Topic)
		renamed.Add(e)
		return record.Decode(e.Record, new(record.Record))
	})
	if err != nil {
		return nil, err
	}
	return renamed.Seal(), nil
}

// newID is the identity that a topic of the archive gets. It is chosen at the first mention.
func (r *restorer) newID(old uint64) uint64 {
	if _, chosen := r.newIDs[old]; !chosen {
		r.newIDs[old] = rand.Uint64()
	}
	return r.newIDs[old]
}
