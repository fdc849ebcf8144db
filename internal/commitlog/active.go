package commitlog

import (
	"errors"
	"sync"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// activeSegment is a log's last segment, the only one that is written to:
//
//	| header | batches | zeros |
//	                   ^ end   ^ allocated
//
// It owns all that is known about its file. A roll replaces the whole value, so
// nothing about one file can be carried over to the next.
//
// A sync that grows a file must store the new size as well as the data, which
// costs a second trip to the disk. So the file is kept ahead of its batches with
// zeros, and most syncs only overwrite. (fallocate is no substitute: the first
// write to each of its blocks still changes metadata.)
type activeSegment struct {
	*segment
	cache *cache

	// syncMu is held from before an fsync until its outcome is recorded. Of two
	// fsyncs of one file at once, only one might hear of a failure.
	syncMu sync.Mutex

	// Guarded by the log's writeMu.
	end       Mark  // after the last batch in the file
	allocated int64 // size of the file

	// Guarded by the log's mu.
	first moment // when its first batch was appended; zero while it has none
}

var zeros [256 << 10]byte

// activate takes over a segment's open file, whose last batch ends the file at end.
func activate(c *cache, s *segment, file vfs.File, index []Mark, end Mark) *activeSegment {
	s.file, s.index = file, index
	s.users = 1 // the writer, until the segment is sealed or the log closed
	return &activeSegment{segment: s, cache: c, end: end, allocated: end.Pos}
}

// createSegment makes an empty segment that begins at the mark. Its header is on
// the disk before its name is, so a bad header is never the trace of a crash.
func createSegment(env *Env, dir string, at Mark) (*activeSegment, error) {
	path := SegmentPath(dir, at.Offset)
	temp := path + vfs.TempSuffix
	f, err := env.FS.Create(temp)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(SegmentHeader(at), 0); err == nil {
		err = vfs.Unsure(f.Sync())
	}
	if err == nil {
		err = vfs.Publish(env.FS, temp, path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), env.FS.RemoveAll(temp))
	}
	return activate(&env.cache, &segment{base: at.Offset, path: path}, f, []Mark{at}, at), nil
}

func (a *activeSegment) isEmpty() bool { return a.end.Pos == SegmentHeaderSize }

func (a *activeSegment) hasZerosAhead() bool { return a.allocated > a.end.Pos }

// fit is the length of the batches at the front of data that belong in this
// segment. An empty segment takes any one batch.
func (a *activeSegment) fit(data []byte, s settings.Topic) (n int64) {
	for n < int64(len(data)) {
		b, pos := record.Batch(data[n:]), a.end.Pos+n
		if pos > SegmentHeaderSize && segmentIsFull(s, pos+b.Size(), b.Offset()-a.base) {
			break
		}
		n += b.Size()
	}
	return n
}

// write adds whole batches to the file and to the index. After an error the end
// has not moved, but the file may hold some of the bytes: see truncate.
func (a *activeSegment) write(data []byte, s settings.Topic) error {
	if _, err := a.file.WriteAt(data, a.end.Pos); err != nil {
		return err
	}
	if err := a.layZeros(int64(len(data)), s); err != nil {
		return err
	}
	for len(data) > 0 {
		// Only the writer changes this index, so it may read it without the cache's lock.
		if longer := extend(a.index, a.end); len(longer) > len(a.index) {
			a.cache.setIndex(a.segment, longer)
		}
		b := record.Batch(data)
		a.end = a.end.after(b)
		data = data[b.Size():]
	}
	return nil
}

// layZeros follows a write of n bytes at the end. If that write used up the zeros, it lays more.
func (a *activeSegment) layZeros(n int64, s settings.Topic) error {
	size := a.end.Pos + n
	if size <= a.allocated {
		return nil
	}
	a.allocated = size
	// A small log stays small, and a large write gains less than its zeros would cost.
	ahead := min(int64(len(zeros)), size/2, segmentBytes(s)-size)
	if s.Durability != settings.Sync || ahead <= 4*n {
		return nil
	}
	if _, err := a.file.WriteAt(zeros[:ahead], size); err != nil {
		return err
	}
	a.allocated += ahead
	return nil
}

// truncate cuts off all that follows the last batch: zeros, or a part of a failed write.
func (a *activeSegment) truncate() error {
	if err := a.file.Truncate(a.end.Pos); err != nil {
		return err
	}
	a.allocated = a.end.Pos
	return nil
}
