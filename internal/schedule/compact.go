package schedule

import (
	"cmp"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// A record that is due in a year must not stop the log from dropping the entries around it. Once
// the log is more than twice the size of the records that wait, the oldest waiting records are
// copied to the log's end, a few at a time, and the log's start moves past the old copies.
//
// A crash between the two steps leaves both copies, and a replay keeps the later copy. An
// appended or cancelled entry comes after every copy of its record, so the entry outlives them
// all.

// movedBatchBytes keeps a batch of moved records small. They fall due one by one,
// and each is read with the whole of its batch.
const movedBatchBytes = 16 << 10

var errShortOfRoom = errcode.New(errcode.DiskFull, "disk full: the room that is left is kept for commits")

// LogSettings are the settings of __scheduled. Compaction frees a segment at a time, so the segments are small.
func LogSettings() settings.Topic {
	s := settings.Default()
	s.SegmentBytes = 4 << 20
	return s
}

// compact moves the log's start by one step if the log is too large, and reports whether it did.
// The caller holds turn.
func (s *Store) compact() (bool, error) {
	if s.log.Bytes() <= 2*s.state.bytes+int64(s.cfg.Limits.SnapshotBytes) {
		return false, nil
	}
	if _, sealed := s.log.Oldest(); !sealed {
		if err := s.log.Roll(); err != nil {
			return false, err
		}
	}
	oldest, sealed := s.log.Oldest()
	if !sealed {
		return false, nil
	}
	start, _ := s.log.Range()
	var moved batcher
	reached, err := s.scan(start, oldest.End, turnBytes, func(b record.Batch) error {
		return Entries(b, func(offset int64, e Entry) error {
			if it, waiting := s.state.get(e.Topic, e.ID); waiting && s.state.offset(it) == offset {
				e.Kind, e.Time = EntryMoved, it.Due
				moved.add(e)
			}
			return nil
		})
	})
	if err != nil {
		return false, err
	}
	if s.state.behind.from != 0 { // the entry that says that the clock is behind may be about to be dropped
		moved.add(s.state.behind.entry())
	}
	// The copies must not use the reserve, which is too small for them and is needed for commits.
	copies := moved.finish()
	if len(copies) > 0 && s.cfg.ShortOfRoom() {
		return false, errShortOfRoom
	}
	for _, o := range s.write(copies...) {
		err = cmp.Or(err, o.err)
	}
	if err == nil {
		err = s.log.DropBefore(reached)
	}
	return err == nil, err
}

// A batcher puts entries into small batches.
type batcher struct {
	open Builder
	full []record.Batch
}

func (b *batcher) add(e Entry) {
	if len(b.open.batch)+len(e.Record) > movedBatchBytes {
		b.finish()
	}
	b.open.Add(e)
}

// finish seals the open batch, and returns all the batches.
func (b *batcher) finish() []record.Batch {
	if b.open.count > 0 {
		b.full = append(b.full, b.open.Seal())
	}
	return b.full
}
