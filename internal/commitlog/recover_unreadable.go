package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/vfs"
)

// A newest segment that lies on an unreadable sector is not written to again: the next
// batch might share that sector. Recovery seals it as it is, and the log goes on in a new one.

// DamagedSuffix ends the name of a file of bytes that have been set aside.
const DamagedSuffix = ".damaged"

// continues reports whether the log goes on in the newest segment that was found.
func (s *Survey) continues() bool { return s.Newest != nil && !s.Newest.unreadable }

// resumesAt is the mark of the log's next batch.
func (s *Survey) resumesAt() Mark {
	at := s.End
	if !s.continues() {
		at.Pos = SegmentHeaderSize
	}
	return at
}

// sealUnreadable seals the last of l.segments. It cuts off a torn tail, but nothing that could not be read.
func (l *Log) sealUnreadable(survey *Survey) (err error) {
	fsys, newest := l.env.FS, l.segments[len(l.segments)-1]
	if newest.base == survey.End.Offset { // the segment has no offsets, so its successor takes its name
		l.segments = l.segments[:len(l.segments)-1]
		if survey.unreadableEnd {
			return vfs.Publish(fsys, newest.path, newest.path+DamagedSuffix)
		}
		return nil
	}
	f, err := fsys.Edit(newest.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if newest.size > survey.End.Pos && !survey.unreadableEnd {
		l.logTornTail(survey)
		if err := f.Truncate(survey.End.Pos); err != nil {
			return err
		}
		newest.size = survey.End.Pos
	}
	return vfs.Unsure(f.Sync())
}
