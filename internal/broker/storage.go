package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Storage is an open data directory: its topics, its logs and its room on the disk. It applies
// changes, and decides none. A follower in a cluster has a Storage and no Broker.
type Storage struct {
	cfg        Config
	replicated bool // the directory is a node's
	defaults   settings.Topic
	logs       *commitlog.Scheduler
	internal   []*commitlog.Log // complete once the opening has ended
	lock       vfs.Lock
	watch      watch
	damage     []commitlog.Damage // found on opening, outside any topic
	marked     bool               // the directory has the mark of a running broker
	space      space
	reserve    *reserve
	leftovers  leftovers
	clock      clockWatch
	broker     atomic.Pointer[Broker] // is told when topics change; nil on a follower

	changeMu sync.Mutex   // held to change a topic's files
	topicsMu sync.RWMutex // guards byName, byID, partitions and changed

	byName     map[string]*Topic
	byID       map[uint64]*Topic
	sorted     atomic.Pointer[[]*Topic] // the topics of byName, sorted; set to nil whenever byName changes
	partitions int                      // of all topics
	changed    chan struct{}            // closed and replaced when topics change

	life    context.Context // ends at a stop
	endLife context.CancelFunc
	failure atomic.Pointer[error] // the first; it may come after a clean stop has ended life
	janitor sync.WaitGroup
}

// openStorage locks a data directory, making it if need be, and recovers its topics.
func openStorage(cfg Config, replicated bool) (_ *Storage, err error) {
	cfg.FS, cfg.Clock = cmp.Or(cfg.FS, vfs.OS), cmp.Or(cfg.Clock, commitlog.SystemClock)
	fence := &vfs.Fence{FS: cfg.FS}
	cfg.FS = fence
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.OnSync == nil {
		cfg.OnSync = func(time.Duration) {}
	}
	if cfg.Limits, err = cfg.Limits.WithDefaults(); err != nil {
		return nil, err
	}
	st := &Storage{cfg: cfg, replicated: replicated, byName: map[string]*Topic{}, byID: map[uint64]*Topic{}, changed: make(chan struct{})}
	st.watch.fence, st.watch.settings = fence, map[uint64]string{}
	st.reserve = newReserve(cfg.FS, cfg.Dir, int64(cfg.Limits.ReserveBytes))
	if st.defaults, err = settings.Default().With(cfg.Defaults...); err != nil {
		return nil, err
	}
	if st.lock, err = datadir.Lock(cfg.FS, cfg.Dir); err != nil {
		return nil, err
	}
	st.life, st.endLife = context.WithCancel(context.Background())
	st.reserve.find()
	for _, step := range []func() error{st.refuseNode, st.prepareDir, st.markRunning, st.readDates, st.openJournal, st.refuseNodesJournal, st.openTopics} {
		if err := step(); err != nil {
			st.endLife()
			return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), st.closeFiles(nil))
		}
	}
	return st, nil
}

func (st *Storage) prepareDir() error {
	err := st.reserve.Spend(func() (err error) {
		st.damage, err = datadir.Prepare(st.cfg.FS, st.cfg.Dir)
		return err
	})
	for _, d := range st.damage {
		d.OnNode = st.replicated
		st.cfg.Logger.Error(d.Error())
	}
	return err
}

// StartJanitors starts the background work: checkpoints, compression and watching the files.
func (st *Storage) StartJanitors() {
	st.janitor.Go(st.keepUp)
	st.janitor.Go(st.watchFiles)
	st.janitor.Go(st.keepCompressing)
}

func (st *Storage) stopJanitors() {
	st.stop(nil)
	st.janitor.Wait()
}

// Limits are the broker's limits, with defaults filled in.
func (st *Storage) Limits() limits.Limits { return st.cfg.Limits }

// Done is closed when the storage is closed, or has stopped because its disk failed.
func (st *Storage) Done() <-chan struct{} { return st.life.Done() }

// Err is the failure that stopped the storage or spoilt its clean stop, or nil.
func (st *Storage) Err() error {
	if failure := st.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// stop closes Done. cause is nil for a clean stop.
func (st *Storage) stop(cause error) {
	if cause != nil {
		failure := fmt.Errorf("stopped, since nothing more can be promised of this disk: %w; check it, then start again", cause)
		if st.failure.CompareAndSwap(nil, &failure) {
			st.cfg.Logger.Error("the disk failed, stopping", "error", cause)
		}
	}
	st.endLife()
}

// diskError returns the error that a client gets for a failed file operation. If the failure
// leaves the disk in doubt, diskError also stops the broker.
func (st *Storage) diskError(err error) error {
	if errors.Is(err, vfs.ErrUnsure) {
		st.stop(err)
	}
	return commitlog.WriteError(err)
}

var errStopping = errcode.New(errcode.Unavailable, "the broker is stopping")

// running returns an error if the storage has stopped, so that the caller does not touch the disk.
func (st *Storage) running() error {
	if st.life.Err() != nil {
		return errStopping
	}
	return nil
}

// closeFiles syncs and closes the topics and the journal, and unlocks the directory. err is what
// has failed in the stop so far, and is part of the result.
func (st *Storage) closeFiles(err error) error {
	st.changeMu.Lock()
	defer st.changeMu.Unlock()
	var partitions []*Partition
	for _, t := range st.Topics() {
		if !t.closed.Swap(true) {
			partitions = append(partitions, t.Partitions()...)
		}
	}
	if st.logs != nil {
		err = errors.Join(err, st.closeAll(partitions), st.logs.Close())
	}
	if err == nil {
		err = st.markStopped()
	}
	return errors.Join(err, st.lock.Close())
}

// Damage lists all the damage found so far, the internal logs' included.
func (st *Storage) Damage() (damage []commitlog.Damage) {
	for _, log := range st.internal {
		damage = append(damage, log.Damage()...)
	}
	damage = slices.Concat(damage, st.logs.Damage(), st.damage)
	for _, t := range st.Topics() {
		if t.Damage != nil {
			damage = append(damage, *t.Damage)
		}
		if !st.logs.MetDamage() {
			continue
		}
		for _, p := range t.Partitions() {
			damage = append(damage, p.Damage()...)
		}
	}
	return damage
}

// problems lists what is wrong with the storage, and one more problem unless that is nil.
func (st *Storage) problems(more error) (problems []string) {
	problems = st.misplacedProblems() // first, since a missing directory causes other problems
	for _, err := range []error{st.Err(), st.spaceProblem(), more} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	problems = append(problems, st.leftovers.problems()...)
	for _, d := range st.Damage() {
		problems = append(problems, d.Error())
	}
	return problems
}
