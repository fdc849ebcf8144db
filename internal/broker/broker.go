// Package broker keeps topics, groups and their committed offsets in one data directory. It has
// no sockets: each listener translates its own protocol into the calls here.
//
// Every change to what is stored is first decided and then applied: see change.go.
package broker

import (
	"cmp"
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
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/schedule"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Config says how to open a broker. Only Dir is required.
type Config struct {
	Dir        string
	FS         vfs.FS
	Logger     *slog.Logger
	Clock      commitlog.Clock // for append times, retention and scheduled records; sessions use the machine's clock
	Limits     limits.Limits
	Defaults   []settings.Value // for new topics, over settings.Default
	AutoCreate bool
	OnSync     func(took time.Duration)
	OnProduce  func(took time.Duration) // from a batch's arrival to its acknowledgement
}

// Broker is an open data directory. Its methods may be called concurrently.
type Broker struct {
	cfg       Config
	defaults  settings.Topic
	logs      *commitlog.Scheduler
	lock      vfs.Lock
	watch     watch
	damage    []commitlog.Damage // found on opening, outside any topic
	marked    bool               // the directory has the mark of a running broker
	space     space
	reserve   *reserve
	leftovers leftovers
	offsets   *ledger.Store
	scheduled *schedule.Store
	queues    queues
	clock     clockWatch
	groups    groupTable

	// The locks nest in this order: adminMu, then one group's mu, then floorMu or
	// the group table's mu, then topicsMu. Of these, only adminMu is held across I/O.
	adminMu  sync.Mutex   // held to make, alter or delete a topic; guards closed
	floorMu  sync.Mutex   // held to read a partition's floor from the ledger and set it
	topicsMu sync.RWMutex // guards byName, byID, partitions and changed

	closed     bool
	byName     map[string]*Topic
	byID       map[uint64]*Topic
	sorted     atomic.Pointer[[]*Topic] // the topics of byName, sorted; set to nil whenever byName changes
	partitions int                      // of all topics
	changed    chan struct{}            // closed and replaced when topics change

	stopOnce sync.Once
	done     chan struct{}
	failure  atomic.Pointer[error] // the first; it may come after a clean stop has closed done
	janitor  sync.WaitGroup
}

// Open locks a data directory, making it if need be, and recovers everything in it.
func Open(cfg Config) (_ *Broker, err error) {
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
	b := &Broker{
		cfg: cfg, byName: map[string]*Topic{}, byID: map[uint64]*Topic{},
		changed: make(chan struct{}), done: make(chan struct{}),
	}
	b.watch.fence, b.watch.settings = fence, map[uint64]string{}
	b.groups.init()
	b.reserve = newReserve(cfg.FS, cfg.Dir, int64(cfg.Limits.ReserveBytes))
	if b.defaults, err = settings.Default().With(cfg.Defaults...); err != nil {
		return nil, err
	}
	if b.lock, err = datadir.Lock(cfg.FS, cfg.Dir); err != nil {
		return nil, err
	}
	b.reserve.find()
	steps := []func() error{b.prepareDir, b.markRunning, b.readDates, b.openJournal, b.openTopics, b.openOffsets, b.openQueues, b.openScheduled, b.startClockWatch, b.makeReserve, b.Err}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), b.Close())
		}
	}
	b.janitor.Go(b.sweep)
	b.janitor.Go(b.keepUp)
	b.janitor.Go(b.watchFiles)
	b.janitor.Go(b.keepCompressing)
	b.scheduled.Start()
	return b, nil
}

func (b *Broker) prepareDir() error {
	err := b.reserve.Spend(func() (err error) {
		b.damage, err = datadir.Prepare(b.cfg.FS, b.cfg.Dir)
		return err
	})
	for _, d := range b.damage {
		b.cfg.Logger.Error(d.Error())
	}
	return err
}

// Limits are the broker's limits, with defaults filled in.
func (b *Broker) Limits() limits.Limits { return b.cfg.Limits }

// Done is closed when the broker is closed, or has stopped because its disk failed.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err is the failure that stopped the broker or spoilt its clean stop, or nil.
func (b *Broker) Err() error {
	if failure := b.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// stop closes done. cause is nil for a clean stop.
func (b *Broker) stop(cause error) {
	if cause != nil {
		failure := fmt.Errorf("stopped, since nothing more can be promised of this disk: %w; check it, then start again", cause)
		if b.failure.CompareAndSwap(nil, &failure) {
			b.cfg.Logger.Error("the disk failed, stopping", "error", cause)
		}
	}
	b.stopOnce.Do(func() { close(b.done) })
}

// diskError returns the error that a client gets for a failed file operation. If the failure
// leaves the disk in doubt, diskError also stops the broker.
func (b *Broker) diskError(err error) error {
	if errors.Is(err, vfs.ErrUnsure) {
		b.stop(err)
	}
	return commitlog.WriteError(err)
}

var errStopping = errcode.New(errcode.Unavailable, "the broker is stopping")

// running returns an error if the broker has stopped, so that the caller does not touch the disk.
func (b *Broker) running() error {
	select {
	case <-b.done:
		return errStopping
	default:
		return nil
	}
}

// Hurry starts every sync that is waiting for its interval.
func (b *Broker) Hurry() {
	for _, t := range b.Topics() {
		for _, p := range t.Partitions() {
			p.Hurry()
		}
	}
}

// Close syncs everything and unlocks the directory.
func (b *Broker) Close() (err error) {
	b.stop(nil)
	b.janitor.Wait()
	clockErr := b.clock.err()
	b.stopQueues() // first, since a dead letter may need adminMu to make its topic
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	if b.logs != nil {
		b.checkLock()
	}
	b.endMembers()
	if b.offsets != nil {
		err = b.offsets.Close()
	}
	if b.queues.store != nil {
		err = errors.Join(err, b.queues.store.Close())
	}
	if b.scheduled != nil {
		err = errors.Join(err, b.scheduled.Close())
	}
	var partitions []*Partition
	for _, t := range b.Topics() {
		if !t.closed {
			partitions = append(partitions, t.Partitions()...)
		}
	}
	err = errors.Join(err, clockErr, closeAll(partitions))
	if b.logs != nil {
		err = errors.Join(err, b.logs.Close())
	}
	if err == nil {
		err = b.markStopped()
	}
	return errors.Join(err, b.lock.Close())
}

// Damage lists all the damage found so far, the internal logs' included.
func (b *Broker) Damage() []commitlog.Damage {
	damage := slices.Concat(b.offsets.Damage(), b.queues.store.Damage(), b.scheduled.Damage(), b.logs.Damage(), b.damage)
	for _, t := range b.Topics() {
		if t.Damage != nil {
			damage = append(damage, *t.Damage)
		}
		if !b.logs.MetDamage() {
			continue
		}
		for _, p := range t.Partitions() {
			damage = append(damage, p.Damage()...)
		}
	}
	return damage
}

// Problems lists what makes the broker unhealthy.
func (b *Broker) Problems() (problems []string) {
	problems = b.misplacedProblems() // first, since a missing directory causes other problems
	for _, err := range []error{b.Err(), b.spaceProblem(), b.queuesProblem()} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	problems = append(problems, b.leftovers.problems()...)
	for _, d := range b.Damage() {
		problems = append(problems, d.Error())
	}
	return problems
}
