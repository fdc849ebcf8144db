package broker

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/schedule"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Every log of the broker, internal or not, is opened here. All share one scheduler and its journal.

// openJournal must be called before any log is opened.
func (st *Storage) openJournal() error {
	return st.reserve.Spend(func() (err error) {
		st.logs, err = commitlog.NewScheduler(&commitlog.Env{
			FS: st.cfg.FS, Logger: st.cfg.Logger, Clock: st.cfg.Clock, OnSync: st.cfg.OnSync, OnFail: st.stop,
			UnsyncedBytes: st.cfg.Limits.UnsyncedBytes, JournalBytes: st.cfg.Limits.JournalBytes, Reserve: st.reserve,
			Replicated: st.replicated, MendWait: st.cfg.MendWait, InOrder: st.cfg.InOrder,
		}, datadir.JournalPath(st.cfg.Dir))
		return err
	})
}

// settleJournal tells the journal which logs exist, once the topics are open. A topic
// whose settings are damaged exists, though it has no open log.
func (st *Storage) settleJournal() {
	st.logs.Forget(func(id commitlog.LogID) bool { return id.Partition >= 0 && st.byID[id.Topic] == nil })
	if st.replicated { // the node judges its journal's damage, and nothing may hide it
		return
	}
	names := datadir.InternalLogNames()
	for _, t := range st.Topics() {
		for i := range max(1, len(t.Partitions())) {
			names[commitlog.LogID{Topic: t.ID, Partition: int32(i)}] = t.Name
		}
	}
	st.logs.ReportDamage(names)
}

// forgetInJournal lets the journal drop the batches of a topic whose deletion is durable.
func (st *Storage) forgetInJournal(topic uint64) {
	st.logs.Forget(func(id commitlog.LogID) bool { return id.Partition >= 0 && id.Topic == topic })
}

// A logPlace is all that is needed to open a log.
type logPlace struct {
	id       commitlog.LogID
	dir      string
	settings settings.Topic
}

// internalLog returns one of datadir.InternalLogs, and opens it unless it is open.
func (st *Storage) internalLog(name string) (*commitlog.Log, error) {
	id, s := datadir.InternalLogID(name), settings.Default()
	if log := st.logs.Log(id); log != nil {
		return log, nil
	}
	switch name {
	case datadir.QueuesName:
		s.Durability = settings.Fast // an attempt is written before its lease is sent, and synced later
	case datadir.ScheduledName:
		s = schedule.LogSettings()
	}
	logs, err := st.openLogs([]logPlace{{id, filepath.Join(st.cfg.Dir, name), s}})
	if err != nil {
		return nil, err
	}
	st.internal = append(st.internal, logs[0])
	return logs[0], nil
}

// openLogs opens and replays all the logs, or none. Both steps may need room on the disk: to
// replace a lost segment, or because overwriting takes new blocks.
func (st *Storage) openLogs(places []logPlace) ([]*commitlog.Log, error) {
	logs := make([]*commitlog.Log, len(places))
	err := st.logs.InParallel(len(places), func(i int) error {
		return st.reserve.Spend(func() (err error) {
			logs[i], err = st.logs.Open(places[i].id, places[i].dir, places[i].settings)
			return err
		})
	})
	if err == nil {
		err = st.reserve.Spend(func() error { return st.logs.Replay(logs...) })
	}
	if err == nil {
		for i, l := range logs {
			l.UseDates(st.Dates().Of(places[i].id))
		}
		return logs, nil
	}
	logs = slices.DeleteFunc(logs, func(l *commitlog.Log) bool { return l == nil })
	return nil, errors.Join(err, st.logs.InParallel(len(logs), func(i int) error { return logs[i].Close() }))
}

// keepUp drives the logs' checkpoints, and empties the journal.
func (st *Storage) keepUp() {
	tick := time.NewTicker(commitlog.UpkeepEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-st.logs.NeedsUpkeep():
		case <-st.life.Done():
			return
		}
		st.Upkeep()
	}
}

// Upkeep saves the checkpoints that are due and empties the journal now, as the broker does once a second.
func (st *Storage) Upkeep() {
	st.checkLock() // otherwise the upkeep could write into another directory that now has this directory's name
	if st.watch.fence.Err() == nil {
		st.logs.Upkeep()
	}
}

// keepStarts must be called before a change of capacity. A ring's start follows from its end and
// its capacity, so a crash would bring records back unless the old start is recorded.
func (st *Storage) keepStarts(t *Topic, altered settings.Topic) error {
	if old := t.Settings(); old.Capacity == 0 || old.Capacity == altered.Capacity && old.WhenFull == altered.WhenFull {
		return nil
	}
	partitions := t.Partitions()
	err := st.logs.InParallel(len(partitions), func(i int) error { return st.reserve.Spend(partitions[i].Flush) })
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	st.warnRetention(t, err) // the change may be what makes room
	return nil
}
