package queuelog

import (
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

func (s *Store) wakeWriter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// writer is the store's one long-lived goroutine. All the entries that are submitted during one
// write share the next write.
func (s *Store) writer() {
	for {
		select {
		case <-s.wake:
		case <-s.closing.Done():
			return
		}
		s.tellSynced()
		err := s.write()
		if errcode.Is(err, errcode.Unavailable) || errcode.Is(err, errcode.SyncFailed) {
			s.stop(err)
			return
		}
		s.noteStall(err)
		if err == nil {
			continue
		}
		select {
		case <-time.After(retryEvery):
			s.wakeWriter()
		case <-s.closing.Done():
		}
	}
}

// write appends all that has been submitted, and tells the waiters. After an error it keeps what
// is not written, for the next call.
func (s *Store) write() error {
	s.mu.Lock()
	stopped := s.stopped != nil
	s.taken = append(s.taken, s.batches.Take()...)
	s.waiting = append(s.waiting, s.waiters...)
	clear(s.waiters)
	s.waiters = s.waiters[:0]
	s.mu.Unlock()
	if stopped {
		return errClosed
	}

	var last record.Batch
	for len(s.taken) > 0 {
		if err := s.cfg.WithRoom(s.appendFirst); err != nil {
			return err
		}
		last = s.taken[0]
		s.taken[0] = nil
		s.taken = s.taken[1:]
	}
	s.tellWritten()
	if last != nil {
		s.afterWrite(last)
	}
	return nil
}

// appendFirst appends the first batch of taken, and returns once that batch is written to a file.
func (s *Store) appendFirst() error {
	batch := s.taken[0]
	s.log.Append(batch, commitlog.NoOldest, func(offset int64, err error) {
		if err == nil {
			s.end = offset + batch.Count()
		}
		s.appended <- err
	})
	return <-s.appended
}

func (s *Store) tellWritten() {
	urgent := false
	for _, w := range s.waiting {
		urgent = urgent || w.Urgent
		if w.Synced != nil {
			s.unsynced = append(s.unsynced, syncWaiter{s.end, w.Synced})
		}
	}
	if urgent {
		s.log.WhenSynced(s.syncEnded)
	}
	for _, w := range s.waiting {
		if w.Written != nil {
			w.Written(nil)
		}
	}
	clear(s.waiting)
	s.waiting = s.waiting[:0]
	s.tellSynced() // the log may have had nothing more to sync
}

// syncEnded is told how an urgent sync ended. Once a sync has failed, no later sync will succeed.
func (s *Store) syncEnded(_ int64, err error) {
	if err != nil {
		s.mu.Lock()
		s.stopped = err
		s.mu.Unlock()
	}
	s.wakeWriter()
}

func (s *Store) tellSynced() {
	if len(s.unsynced) == 0 {
		return
	}
	_, synced := s.log.Range()
	for len(s.unsynced) > 0 && s.unsynced[0].end <= synced {
		done := s.unsynced[0].done
		s.unsynced[0] = syncWaiter{}
		s.unsynced = s.unsynced[1:]
		done(nil)
	}
}

// noteStall is told how each write ended.
func (s *Store) noteStall(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stalled := s.stall.err() != nil; {
	case err != nil && !stalled:
		s.cfg.Logger.Error("cannot store the queues' state, so shared groups pause until that works again", "error", err)
		s.stall.cause = err
		close(s.stall.begun)
	case err == nil && stalled:
		s.cfg.Logger.Info("the queues' state is stored again")
		s.stall = &stall{begun: make(chan struct{})}
	}
}

// stop fails every present and future waiter. Their entries may or may not be stored.
func (s *Store) stop(cause error) {
	s.mu.Lock()
	if s.stopped != nil {
		cause = s.stopped
	}
	err := *errcode.From(cause)
	err.Class = errcode.Unknown
	s.stopped = &err
	waiting := append(s.waiting, s.waiters...)
	s.waiting, s.waiters = nil, nil
	s.mu.Unlock()

	for _, w := range s.unsynced {
		w.done(&err)
	}
	s.unsynced = nil
	for _, w := range waiting {
		w.fail(&err)
	}
}
