package queuelog

import (
	"context"
	"errors"
	"iter"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/record"
)

// A snapshot restates every group in a new segment, and then drops the segments before it. No
// group stops meanwhile. A group may add entries after the roll and before it is restated. Those
// entries give only part of its state, and the restatement supplies the rest. A crash half way
// leaves entries that only repeat what came before them.

// afterWrite starts a snapshot if the log has grown enough. spent is the batch just written.
func (s *Store) afterWrite(spent record.Batch) {
	room := s.cfg.SnapshotBytes() - s.log.Bytes()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batches.recycle(spent)
	if room+2*s.snapshotBytes >= 0 || s.snapshotting || s.closing.Err() != nil {
		return
	}
	s.snapshotting = true
	s.tasks.Go(func() {
		if err := s.Snapshot(); err != nil && !errors.Is(err, context.Canceled) {
			s.cfg.Logger.Warn("could not snapshot the queues; will try again", "error", err)
		}
	})
}

// LastSnapshotBytes is the size of the last snapshot since the store was opened, or 0.
func (s *Store) LastSnapshotBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshotBytes
}

// Snapshot takes a snapshot now.
func (s *Store) Snapshot() error {
	size, err := s.snapshot()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshotting = false
	if err == nil {
		s.snapshotBytes = size
	}
	return err
}

func (s *Store) snapshot() (size int64, err error) {
	if err := s.log.Roll(); err != nil {
		return 0, err
	}
	_, start := s.log.Range()
	s.cfg.EachGroup(func(group string, entries iter.Seq[dispatch.Entry]) {
		s.mu.Lock()
		defer s.mu.Unlock()
		before := s.batches.added
		s.batches.Add(group, entries)
		size += s.batches.added - before
		s.wakeWriter()
	})
	if err := s.Sync(s.closing); err != nil {
		return 0, err
	}
	return size, s.log.DropBefore(start)
}
