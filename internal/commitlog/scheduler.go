package commitlog

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
)

// Scheduler runs the syncs of all of a broker's logs, in rounds. A round takes the
// logs that have asked for a sync since the last one, and gives each a turn:
//
//	a heavy log, or one that is alone    syncs its own segment, beside the round
//	all the others                       share one write and one fsync of the journal
//
// So the number of fsyncs does not grow with the number of partitions, and a large batch is
// written only once. A log has no goroutine or timer of its own. The scheduler's owner calls
// Upkeep for the work that is not urgent.
type Scheduler struct {
	env     *Env
	journal *journal
	began   time.Duration // monotonic; intervals tick from here, so logs with the same interval share a round
	tails   atomic.Int64  // how many logs have batches in memory
	failed  atomic.Bool   // some log or the journal has met vfs.ErrUnsure
	runners runners

	producers allProducers
	proposer  atomic.Pointer[Proposer] // set while this node leads its cluster

	upkeepMu sync.Mutex // held to drop the journal's files, or to replay them

	uninspected []*Log // the logs that await their turns in CheckFiles; only CheckFiles uses this

	// Only the round under way uses these.
	taken, sharing []*Log
	previous       *Log // the first log of the last round
	sharedLately   int  // how many more rounds a log must have to itself to count as alone

	mu      sync.Mutex // guards the rest; nests inside a log's mu
	logs    map[LogID]*Log
	due     []*Log // await the next round
	inRound bool
	ownTurn []*Log // await a worker, to sync their own segments
	owing   []*Log // await Acknowledge
	workers int
	ticks   map[time.Duration]*tick
}

// A tick is the next end of one sync interval, and the logs that await it.
type tick struct {
	timer *time.Timer
	logs  []*Log
}

// aloneAfter is how many rounds in a row a log must have to itself before it leaves the journal.
// Under keyed load a log sometimes has a round to itself by chance.
const aloneAfter = 4

// NewScheduler recovers the journal in journalDir. The logs are opened next, and then given to Replay.
func NewScheduler(env *Env, journalDir string) (*Scheduler, error) {
	env.slots = make(chan struct{}, limits.Syncs-1)
	j, err := openJournal(env, journalDir)
	if err != nil {
		return nil, err
	}
	return &Scheduler{
		env: env, journal: j, began: env.Clock.Mono(), logs: map[LogID]*Log{}, ticks: map[time.Duration]*tick{},
		runners: runners{tasks: make(chan func()), closing: make(chan struct{})},
	}, nil
}

// InSlot runs work that syncs files other than the logs', one file at a time. The work counts
// against the bound on fsyncs. It may also use logs, which take slots of their own, so only a few
// callers may be in InSlot at once.
func (s *Scheduler) InSlot(work func() error) error { return s.env.inSlot(work) }

func (s *Scheduler) add(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[l.id] = l
}

func (s *Scheduler) remove(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l.id)
}

// enqueue gives a log a turn in the next round.
func (s *Scheduler) enqueue(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = append(s.due, l)
	if !s.inRound {
		s.inRound = true
		s.runners.run(s.runRounds)
	}
}

// runRounds runs one round after another, for as long as any log is due.
func (s *Scheduler) runRounds() {
	for {
		// The fsync will hold this thread. First let the goroutines that are ready send the last
		// round's replies, and add the batches that they have received to this round.
		runtime.Gosched()
		logs := s.takeDue()
		if s.isAlone(logs) {
			l := logs[0]
			s.endRounds()
			l.takeOwnTurn() // on this goroutine, which spares a lone producer a wake-up
			return
		}
		s.shareJournal(logs)
		if s.endRoundsIfIdle() {
			return
		}
	}
}

// takeDue returns the logs of the next round.
func (s *Scheduler) takeDue() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken, s.due = s.due, s.taken[:0]
	return s.taken
}

func (s *Scheduler) isAlone(logs []*Log) bool {
	if len(logs) == 1 && (logs[0] == s.previous || s.previous == nil) {
		s.sharedLately = max(0, s.sharedLately-1)
	} else {
		s.sharedLately = aloneAfter
	}
	s.previous = logs[0]
	return s.sharedLately == 0
}

// endRounds leaves the next round to another goroutine.
func (s *Scheduler) endRounds() {
	if !s.endRoundsIfIdle() {
		s.runners.run(s.runRounds)
	}
}

func (s *Scheduler) endRoundsIfIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inRound = len(s.due) > 0
	return !s.inRound
}

// shareJournal gives the logs their turns, as many to a frame as it has room for.
func (s *Scheduler) shareJournal(logs []*Log) {
	for len(logs) > 0 {
		frame := s.journal.beginFrame()
		s.sharing = s.sharing[:0]
		for len(logs) > 0 && (frame == nil || frame.hasRoom()) {
			if l := logs[0]; frame != nil && l.giveToJournal(frame) {
				s.sharing = append(s.sharing, l)
			} else {
				s.giveOwnTurn(l)
			}
			logs = logs[1:]
		}
		if frame != nil {
			s.finishTurns(s.journal.endFrame())
		}
	}
}

// finishTurns tells the logs that shared a frame whether the frame reached the disk.
func (s *Scheduler) finishTurns(err error) {
	for _, l := range s.sharing {
		switch {
		case err == nil:
			l.journalSynced()
		case errors.Is(err, vfs.ErrUnsure):
			l.fail(err)
			l.endTurn()
		default: // the frame is gone for good, and the segments may yet have room
			l.takeBackFromJournal()
			s.giveOwnTurn(l)
		}
	}
}

// giveOwnTurn has a worker sync the log's segment. While a log waits for a worker, more batches
// join its next fsync.
func (s *Scheduler) giveOwnTurn(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ownTurn = append(s.ownTurn, l)
	if s.workers < cap(s.env.slots) {
		s.workers++
		s.runners.run(s.work)
	}
}

func (s *Scheduler) work() {
	for {
		s.mu.Lock()
		if len(s.ownTurn) == 0 {
			s.workers--
			s.mu.Unlock()
			return
		}
		l := s.ownTurn[0]
		s.ownTurn = slices.Delete(s.ownTurn, 0, 1)
		s.mu.Unlock()
		l.takeOwnTurn()
	}
}

// awaitTick calls the log's onTick at the next end of the interval.
func (s *Scheduler) awaitTick(l *Log, interval time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.ticks[interval]
	if t == nil {
		wait := interval - (s.env.Clock.Mono()-s.began)%interval
		t = &tick{timer: time.AfterFunc(wait, func() { s.onTick(interval) })}
		s.ticks[interval] = t
	}
	t.logs = append(t.logs, l)
}

func (s *Scheduler) onTick(interval time.Duration) {
	s.mu.Lock()
	t := s.ticks[interval]
	delete(s.ticks, interval)
	s.mu.Unlock()
	for _, l := range t.logs {
		l.onTick(interval)
	}
}

// fail stops the broker. Nothing is dropped from the journal after that.
func (s *Scheduler) fail(cause error) {
	s.failed.Store(true)
	s.env.OnFail(cause)
}

// Close is called after every log has been closed. It drops from the journal all the batches that
// their segments hold.
func (s *Scheduler) Close() error {
	s.mu.Lock()
	for _, t := range s.ticks {
		t.timer.Stop()
	}
	s.mu.Unlock()
	s.runners.close()
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	err := s.journal.seal()
	if err != nil || s.failed.Load() {
		return err
	}
	err = s.env.withReserve(func() error { return errors.Join(s.journal.dropUnneeded(), s.journal.saveCheckpoint()) })
	if lackedRoom(err) { // the next start replays the files that are left
		s.journal.warn("empty the journal", err)
		err = nil
	}
	return errors.Join(err, s.journal.removeSpareIfIdle())
}
