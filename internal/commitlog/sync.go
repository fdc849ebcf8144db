package commitlog

import (
	"runtime"
	"time"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Group commit. An fsync costs about the same for one batch as for hundreds, so
// all that arrives during one fsync shares the next. No timer gathers a group:
// a lone producer gets an fsync to itself at once, and groups grow by
// themselves as the load rises or the disk slows.
//
// The invariant: synced moves only to a point that was written before the
// fsync began. What is written while it runs may or may not be covered by it.

// syncer is the log's one goroutine. Close stops it.
func (l *Log) syncer() {
	defer close(l.stopped)
	for {
		select {
		case <-l.work:
		case <-l.closing:
			return
		}
		l.awaitInterval()
		l.env.syncs <- struct{}{}
		// The fsync will hold this thread. First let the goroutines that are ready
		// send the last group's replies, and add what they have read to this one.
		runtime.Gosched()
		l.write()
		err := l.sync(false)
		<-l.env.syncs
		if err != nil {
			return
		}
	}
}

// awaitInterval waits for the next tick, in the modes that have one.
func (l *Log) awaitInterval() {
	l.mu.Lock()
	s, idle := l.settings, l.unsynced == 0
	l.mu.Unlock()
	if s.Durability == settings.Sync || idle {
		return
	}
	tick := time.NewTimer(s.SyncInterval() - (l.env.Clock.Mono()-l.opened)%s.SyncInterval())
	defer tick.Stop()
	select {
	case <-tick.C:
	case <-l.urgent:
	case <-l.closing:
	}
}

// sync makes what has been written durable, shows it to consumers and tells
// its producers. With force it syncs even if nothing was written, to make a cut durable.
func (l *Log) sync(force bool) error {
	l.mu.Lock()
	active := l.active
	l.mu.Unlock()
	active.syncMu.Lock()
	defer active.syncMu.Unlock()
	l.mu.Lock()
	target, synced, failed := l.written, l.synced, l.failed
	sealed := l.active != active
	l.mu.Unlock()
	switch {
	case failed:
		return vfs.ErrUnsure
	case sealed: // just now, by a roll, which synced it
		return nil
	case target == synced && !force:
		return nil
	}

	began := time.Now()
	if err := vfs.Unsure(active.file.Sync()); err != nil {
		l.fail(err)
		return err
	}
	l.env.OnSync(time.Since(began))

	l.mu.Lock()
	l.unsynced -= target.Pos - synced.Pos
	l.synced = target
	l.advanceRing()
	l.checkOrder()
	l.scheduleCheckpoint()
	l.drained.Broadcast()
	l.notify()
	l.mu.Unlock()
	l.acknowledge()
	return nil
}

// Hurry starts the next sync now, whatever the interval.
func (l *Log) Hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsynced > 0 {
		signal(l.urgent)
	}
}
