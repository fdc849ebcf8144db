package broker

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Every log of the broker, internal or not, is opened here. All share one scheduler and its journal.

// openJournal must be called before any log is opened.
func (b *Broker) openJournal() error {
	return b.reserve.Spend(func() (err error) {
		b.logs, err = commitlog.NewScheduler(&commitlog.Env{
			FS: b.cfg.FS, Logger: b.cfg.Logger, Clock: b.cfg.Clock, OnSync: b.cfg.OnSync, OnFail: b.stop,
			UnsyncedBytes: b.cfg.Limits.UnsyncedBytes, JournalBytes: b.cfg.Limits.JournalBytes, Reserve: b.reserve,
		}, datadir.JournalPath(b.cfg.Dir))
		return err
	})
}

// settleJournal tells the journal which logs exist, once the topics are open. A topic
// whose settings are damaged exists, though it has no open log.
func (b *Broker) settleJournal() {
	b.logs.Forget(func(id commitlog.LogID) bool { return id.Partition >= 0 && b.byID[id.Topic] == nil })
	names := datadir.InternalLogNames()
	for _, t := range b.Topics() {
		for i := range max(1, len(t.Partitions())) {
			names[commitlog.LogID{Topic: t.ID, Partition: int32(i)}] = t.Name
		}
	}
	b.logs.ReportDamage(names)
}

// forgetInJournal lets the journal drop the batches of a topic whose deletion is durable.
func (b *Broker) forgetInJournal(topic uint64) {
	b.logs.Forget(func(id commitlog.LogID) bool { return id.Partition >= 0 && id.Topic == topic })
}

// A logPlace is all that is needed to open a log.
type logPlace struct {
	id       commitlog.LogID
	dir      string
	settings settings.Topic
}

// openLog opens one of datadir.InternalLogs.
func (b *Broker) openLog(dir string, s settings.Topic) (*commitlog.Log, error) {
	logs, err := b.openLogs([]logPlace{{datadir.InternalLogID(filepath.Base(dir)), dir, s}})
	if err != nil {
		return nil, err
	}
	return logs[0], nil
}

// openLogs opens and replays all the logs, or none. Both steps may need room on the disk: to
// replace a lost segment, or because overwriting takes new blocks.
func (b *Broker) openLogs(places []logPlace) ([]*commitlog.Log, error) {
	logs := make([]*commitlog.Log, len(places))
	err := commitlog.InParallel(len(places), func(i int) error {
		return b.reserve.Spend(func() (err error) {
			logs[i], err = b.logs.Open(places[i].id, places[i].dir, places[i].settings)
			return err
		})
	})
	if err == nil {
		err = b.reserve.Spend(func() error { return b.logs.Replay(logs...) })
	}
	if err == nil {
		for i, l := range logs {
			l.UseDates(b.Dates().Of(places[i].id))
		}
		return logs, nil
	}
	logs = slices.DeleteFunc(logs, func(l *commitlog.Log) bool { return l == nil })
	return nil, errors.Join(err, commitlog.InParallel(len(logs), func(i int) error { return logs[i].Close() }))
}

// keepUp drives the logs' checkpoints, and empties the journal.
func (b *Broker) keepUp() {
	tick := time.NewTicker(commitlog.UpkeepEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-b.logs.NeedsUpkeep():
		case <-b.done:
			return
		}
		b.Upkeep()
	}
}

// Upkeep saves the checkpoints that are due and empties the journal now, as the broker does once a second.
func (b *Broker) Upkeep() {
	b.checkLock() // otherwise the upkeep could write into another directory that now has this directory's name
	if b.watch.fence.Err() == nil {
		b.logs.Upkeep()
	}
}

// keepStarts must be called before a change of capacity. A ring's start follows from its end and
// its capacity, so a crash would bring records back unless the old start is recorded.
func (b *Broker) keepStarts(t *Topic, altered settings.Topic) error {
	if old := t.Settings(); old.Capacity == 0 || old.Capacity == altered.Capacity && old.WhenFull == altered.WhenFull {
		return nil
	}
	partitions := t.Partitions()
	err := commitlog.InParallel(len(partitions), func(i int) error { return b.reserve.Spend(partitions[i].Flush) })
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	b.warnRetention(t, err) // the change may be what makes room
	return nil
}
