package commitlog

import (
	"time"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Group commit. An fsync costs about the same for one batch as for hundreds, so all the batches
// that arrive during one fsync share the next fsync. No timer gathers a group: a lone producer
// gets an fsync to itself at once, and groups grow by themselves as the load rises or the disk
// slows.
//
// A log asks for a sync, and the scheduler (scheduler.go) gives it a turn. In its
// turn the log either syncs its own segment, or gives its batches to the journal.
//
// The invariant: synced moves only to a point that was written before the fsync began. An fsync
// may or may not cover what is written while it runs.

// heavyBytes is how much a log must have unsynced to deserve an fsync of its own.
// Writing that much twice would cost about as much as the fsync.
const heavyBytes = 64 << 10

// turns is the state of a log's turns with the scheduler. The log's mu guards it.
type turns struct {
	wanted    bool          // a sync has been asked for since the last turn began
	scheduled bool          // the log is waiting for a turn, or having one
	tick      time.Duration // the interval whose next tick the log awaits, or 0
	awaited   bool          // WhenSynced has been called since the last turn began
	// syncsOften says that the last turn synced the segment for a waiting caller, so padding the
	// file with zeros is worth its cost.
	syncsOften bool
	// cannotCheckpoint says that the last checkpoint could not be saved. The log then syncs its
	// own segment, since the journal could never drop the log's batches.
	cannotCheckpoint bool
}

// scheduleSync asks for a sync, at the time that the log's durability mode sets. The caller holds mu.
func (l *Log) scheduleSync() {
	if l.settings.Durability == settings.Sync {
		l.requestSync()
		return
	}
	if interval := l.settings.SyncInterval(); l.tick != interval {
		l.tick = interval
		l.scheduler.awaitTick(l, interval)
	}
}

// requestSync asks for a sync as soon as possible. The caller holds mu.
func (l *Log) requestSync() {
	if l.unsynced() == 0 || l.failed {
		return
	}
	l.wanted = true
	if !l.scheduled {
		l.scheduled = true
		l.scheduler.enqueue(l)
	}
}

// Hurry starts the next sync now, whatever the interval.
func (l *Log) Hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requestSync()
}

// onTick is called when an interval that the log awaits has passed.
func (l *Log) onTick(interval time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tick == interval {
		l.tick = 0
		l.requestSync()
	}
}

// endTurn asks for another turn if a sync was wanted during this one.
func (l *Log) endTurn() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scheduled = false
	if l.wanted {
		l.requestSync()
	}
	l.drained.Broadcast()
}

// takeOwnTurn writes and syncs the log's own segment.
func (l *Log) takeOwnTurn() {
	l.mu.Lock()
	l.syncsOften = l.settings.Durability == settings.Sync || l.awaited
	l.wanted, l.awaited = false, false
	l.mu.Unlock()
	l.write()
	_ = l.sync(false) // after an error the log has failed, and has told every waiter
	l.endTurn()
}

// sync makes the written batches durable in the segment, shows them to consumers and acknowledges
// them. With force it syncs even if nothing was written, to make a truncation durable.
func (l *Log) sync(force bool) error {
	l.mu.Lock()
	active := l.active
	l.mu.Unlock()
	active.syncMu.Lock()
	defer active.syncMu.Unlock()
	l.mu.Lock()
	target, stored, failed := l.written, l.stored, l.failed
	sealed, closed := l.active != active, l.closed
	l.mu.Unlock()
	switch {
	case failed:
		return vfs.ErrUnsure
	case sealed || closed: // the segment has just been sealed or closed, which synced it
		return nil
	case target == stored && !force:
		return nil
	}

	if err := l.env.syncFile(active.file); err != nil {
		l.fail(err)
		return err
	}
	l.mu.Lock()
	l.stored = target
	l.markSynced(target)
	l.mu.Unlock()
	l.acknowledge()
	return nil
}

// markSynced lets consumers read up to a mark, which must be on the disk. The caller holds mu.
func (l *Log) markSynced(to Mark) {
	l.synced = later(l.synced, to)
	l.journalled = later(l.journalled, to)
	l.advanceRing()
	l.checkOrder()
	l.trimTail()
	l.drained.Broadcast()
	l.notify()
}

// giveToJournal begins the log's turn in a journal round, by adding its unsynced
// batches to the frame. It reports false if the log must sync its own segment instead.
func (l *Log) giveToJournal(f *frameBuilder) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := l.unsynced()
	needsRoll := l.rolling || !l.allFits()
	if size == 0 || size >= heavyBytes || size > l.tail.size || needsRoll || l.failed || l.cannotCheckpoint {
		return false
	}
	l.tail.read(f.add(l.id, l.next.Offset, int(size)), size)
	l.journalled = l.next
	l.wanted, l.awaited, l.syncsOften = false, false, false
	return true
}

// journalSynced ends the log's turn in a journal round that has reached the disk.
func (l *Log) journalSynced() {
	l.mu.Lock()
	l.markSynced(l.journalled)
	l.mu.Unlock()
	l.acknowledge()
	l.endTurn()
}

// takeBackFromJournal is called after a write to the journal has failed and been cut off.
func (l *Log) takeBackFromJournal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.journalled = l.synced
	if l.placed() == l.written {
		l.unwritable = nil
	}
}
