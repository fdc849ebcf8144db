package broker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/queuelog"
	"github.com/weirmq/weir/internal/vfs"
)

// A node of a cluster keeps one Storage open for as long as it runs, and applies to it what the
// cluster commits. Each time that it is elected, it opens a Broker on that storage. One machine is
// the same, with one leadership that never ends and applies its decisions at once.

// A Leadership is how a broker's decisions reach its cluster. Batches go there by way of the logs.
type Leadership interface {
	// Change returns once a change has been committed, and applied to this node's storage.
	Change(Change) error
	// Confirm returns once a majority has agreed, after the call began, that this node still leads.
	Confirm() error
	// Spare is how many more bytes the fullest follower may take, and that follower's name.
	Spare() (bytes int64, node string)
	// Context ends with the leadership, before anything fails because of that.
	Context() context.Context
}

// OpenNode opens the storage of a node. The caller replays the journal, and calls Maintain.
func OpenNode(cfg Config) (*Storage, error) {
	st, err := openStorage(cfg, true)
	if err != nil {
		return nil, err
	}
	for _, name := range datadir.InternalLogs {
		if _, err = st.internalLog(name); err != nil {
			break
		}
	}
	if err == nil && len(st.damage) > 0 { // only the format file can be bad here, and no repair runs on a node
		err = vfs.Replace(st.cfg.FS, filepath.Join(cfg.Dir, datadir.FormatName), datadir.FormatFile())
		st.damage = nil
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), st.CloseNode())
	}
	st.resizeReserve(st.reserve.wanted.Load())
	return st, nil
}

// refuseNode keeps one machine from serving a node's directory, whose newest records may be only in its journal.
func (st *Storage) refuseNode() error {
	if !st.replicated && datadir.IsANode(st.cfg.FS, st.cfg.Dir) {
		return errors.New("it belongs to a node of a cluster, and cannot be opened as one machine's")
	}
	return nil
}

// ErrNodesJournal refuses a directory that has a node's journal, and not its identity.
var ErrNodesJournal = fmt.Errorf("its journal is that of a cluster's node, but its file %q is missing: put that file back; "+
	"or empty the directory and join again; or run `weir cluster init` to begin a new cluster from it", datadir.NodeName)

func (st *Storage) refuseNodesJournal() error {
	if !st.replicated && st.logs.IsANodes() {
		return ErrNodesJournal
	}
	return nil
}

// Logs is the storage's logs and its journal.
func (st *Storage) Logs() *commitlog.Scheduler { return st.logs }

// Maintain does the part of a broker's sweep that decides nothing, so that a follower frees the
// room that its leader has freed. Call it once a second.
func (st *Storage) Maintain() {
	st.retryLeftovers()
	for _, log := range st.internal {
		if err := log.RollIfSpent(emptySegmentBytes); err != nil {
			st.cfg.Logger.Warn("could not seal a segment; will try again", "error", err)
		}
	}
	for _, t := range st.Topics() {
		for _, p := range t.Partitions() {
			st.warnRetention(t, errors.Join(p.RollIfOld(), p.RollIfSpent(min(emptySegmentBytes, t.Settings().SegmentBytes/2)), p.Prune()))
		}
	}
	st.resizeReserve(st.reserve.wanted.Load())
}

// Spare is how many bytes the disk has beyond min-free, which may be negative.
func (st *Storage) Spare() (int64, error) {
	free, err := st.Free()
	return free - st.cfg.Limits.MinFree - st.reserve.missing(), err
}

// IsExhausted reports whether the disk is full, and has little left beyond the last part of its reserve.
func (st *Storage) IsExhausted() bool {
	free, err := st.Free()
	return err == nil && free+st.reserve.held.Load() < 3*st.reserve.lastPart()
}

// NodeProblems lists what is wrong with a node's storage, and with its broker if it has one.
func (st *Storage) NodeProblems() []string {
	if b := st.broker.Load(); b != nil && b.queues.loaded.Load() {
		return b.Problems()
	}
	return st.problems(nil)
}

// RestoreSettings gives a topic whose settings file is damaged the settings that its cluster has, and opens it.
func (st *Storage) RestoreSettings(damaged *Topic, c TopicCreated) error {
	st.changeMu.Lock()
	defer st.changeMu.Unlock()
	if err := st.reserve.Spend(func() error { return datadir.WriteSettings(st.cfg.FS, damaged.dir, c.Settings) }); err != nil {
		return err
	}
	return st.openTopic(&Topic{ID: c.ID, Name: c.Name, dir: damaged.dir}, c.Settings)
}

// KeepOffsetsUsed moves each partition's end up to the furthest offset that a group has reached, as
// one machine's start does. A node that begins a new cluster has no peer from which to pull those records.
func (st *Storage) KeepOffsetsUsed() error {
	var commits ledger.Ledger
	if _, err := st.logs.Log(datadir.InternalLogID(datadir.OffsetsName)).Walk(commits.ApplyBatch); err != nil {
		return err
	}
	queues, _, err := queuelog.Replay(st.logs.Log(datadir.InternalLogID(datadir.QueuesName)))
	if err != nil {
		return err
	}
	leased := queues.Furthest()
	for _, t := range st.Topics() {
		for _, p := range t.Partitions() {
			if err := p.Forfeit(max(commits.Furthest(t.ID, p.Index), leased[t.ID][p.Index])); err != nil {
				return err
			}
		}
	}
	return nil
}

// Fail stops the storage, because its disk is in doubt.
func (st *Storage) Fail(cause error) { st.stop(cause) }

// CloseNode syncs everything and unlocks the directory. Any broker must be closed first.
func (st *Storage) CloseNode() (err error) {
	st.stopJanitors()
	st.checkLock()
	st.logs.EndLeadership()
	for _, log := range st.internal {
		err = errors.Join(err, log.Close())
	}
	return st.closeFiles(err)
}

// Lead opens the broker of a leadership that has just begun. The caller must close the broker.
func (st *Storage) Lead(leadership Leadership) (*Broker, error) { return st.openBroker(leadership) }

// Deposed reports whether the broker's leadership has ended. From then on its clients must be
// told nothing: an error would claim to know an outcome that the next leader decides.
func (b *Broker) Deposed() bool { return b.leadership != nil && b.leadership.Context().Err() != nil }

// Confirm returns nil if what the broker has seen so far was not out of date. In a cluster that
// takes a round of heartbeats, since a leader that was paused or cut off may have a successor.
func (b *Broker) Confirm() error {
	if b.leadership == nil {
		return nil
	}
	return b.leadership.Confirm()
}
