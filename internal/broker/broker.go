// Package broker keeps topics, groups and their committed offsets in one data directory. It has
// no sockets: each listener translates its own protocol into the calls here.
//
// Every change to what is stored is first decided and then applied: see change.go.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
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
	InOrder    bool // see commitlog.Env
	OnSync     func(took time.Duration)
	OnProduce  func(took time.Duration) // from a batch's arrival to its acknowledgement
	MendWait   time.Duration            // on a node: see commitlog.Env
}

// Broker decides what happens to a Storage: it holds the groups, the queues and the scheduled
// records, and runs retention. On one machine it lasts as long as its storage. On a node of a
// cluster it lasts for one leadership. Its methods may be called concurrently.
type Broker struct {
	*Storage
	leadership      Leadership   // nil on one machine
	followersCredit atomic.Int64 // bytes that may be produced before the followers' room is looked at again
	followerIsFull  atomic.Bool

	offsets   *ledger.Store
	scheduled *schedule.Store
	queues    queues
	groups    groupTable

	// The locks nest in this order: adminMu, the storage's changeMu, one group's mu, then floorMu
	// or the group table's mu, then topicsMu. Of these, only the first two are held across I/O.
	adminMu sync.Mutex // held to decide and apply a change to a topic; guards closed
	floorMu sync.Mutex // held to read a partition's floor from the ledger and set it
	closed  bool

	life    context.Context // ends with the storage's, or at Close
	end     context.CancelFunc
	sweeper sync.WaitGroup
}

// Open locks a data directory, making it if need be, and recovers everything in it.
func Open(cfg Config) (*Broker, error) {
	st, err := openStorage(cfg, false)
	if err != nil {
		return nil, err
	}
	b, err := st.openBroker(nil)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.Dir, err)
	}
	st.StartJanitors()
	return b, nil
}

// openBroker replays the internal logs, and starts the work that follows from them.
func (st *Storage) openBroker(leadership Leadership) (*Broker, error) {
	b := &Broker{Storage: st, leadership: leadership}
	b.life, b.end = context.WithCancel(st.life)
	b.groups.init()
	st.broker.Store(b)
	for _, step := range []func() error{b.openOffsets, b.openQueues, b.openScheduled, b.startClockWatch, b.makeReserve, b.Err} {
		if err := step(); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	b.sweeper.Go(b.sweep)
	b.scheduled.Start()
	return b, nil
}

// running returns an error if the broker has stopped, so that the caller changes nothing.
func (b *Broker) running() error {
	if b.life.Err() != nil {
		return errStopping
	}
	return nil
}

// Hurry starts every sync that is waiting for its interval.
func (b *Broker) Hurry() {
	for _, t := range b.Topics() {
		for _, p := range t.Partitions() {
			p.Hurry()
		}
	}
}

// Close stores what the groups have decided, and ends their members. On one machine it then syncs
// everything and unlocks the directory.
func (b *Broker) Close() (err error) {
	b.end()
	if b.leadership == nil {
		b.stopJanitors()
	}
	b.sweeper.Wait()
	clockErr := b.clock.err()
	b.stopQueues() // first, since a dead letter may need adminMu to make its topic
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	if b.leadership == nil {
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
	err = errors.Join(err, clockErr)
	if b.leadership == nil {
		return b.closeFiles(err)
	}
	b.broker.Store(nil)
	return err
}

// Problems lists what makes the broker unhealthy.
func (b *Broker) Problems() []string { return b.problems(b.queuesProblem()) }
