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
// The type holds all the state of that file. A roll replaces the whole value, so nothing about
// one file can be carried over to the next.
type activeSegment struct {
	*segment
	cache *cache

	// syncMu is held from before an fsync until its outcome is recorded. If two fsyncs of one
	// file ran at once, the kernel might report a failure to only one of them.
	syncMu sync.Mutex

	// Guarded by the log's writeMu.
	padded paddedFile
	end    Mark // after the last batch in the file

	// Guarded by the log's mu.
	first moment // when its first batch was appended; zero while it has none
}

// activate makes a segment the active one, and takes over its open file. Both the last batch and
// the file end at end.
func activate(c *cache, s *segment, file vfs.File, index []Mark, end Mark) *activeSegment {
	s.file, s.index = file, index
	s.users = 1 // the writer, until the segment is sealed or the log closed
	return &activeSegment{segment: s, cache: c, padded: paddedFile{file, end.Pos}, end: end}
}

// createSegment makes an empty segment that begins at the mark. The header is synced before the
// file gets its name, so a crash never leaves a bad header.
func createSegment(env *Env, dir string, at Mark) (*activeSegment, error) {
	path := SegmentPath(dir, at.Offset)
	temp := path + vfs.TempSuffix
	f, err := env.FS.Create(temp)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(SegmentHeader(at), 0); err == nil {
		err = env.inSlot(func() error {
			if err := f.Sync(); err != nil {
				return vfs.Unsure(err)
			}
			return vfs.Publish(env.FS, temp, path)
		})
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), env.FS.RemoveAll(temp))
	}
	return activate(&env.cache, &segment{base: at.Offset, path: path}, f, []Mark{at}, at), nil
}

func (a *activeSegment) hasZerosAhead() bool { return a.padded.allocated > a.end.Pos }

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

// write adds whole batches to the file and to the index, and may pad the file with zeros up to
// zerosLimit. After an error the end has not moved, but the file may hold some of the bytes: see
// truncate.
func (a *activeSegment) write(data []byte, zerosLimit int64) error {
	if err := a.padded.writeAt(data, a.end.Pos, zerosLimit); err != nil {
		return err
	}
	for len(data) > 0 {
		// Only the writer changes this index, so the writer may read it without the cache's lock.
		if longer := extend(a.index, a.end); len(longer) > len(a.index) {
			a.cache.setIndex(a.segment, longer)
		}
		b := record.Batch(data)
		a.end = a.end.after(b)
		data = data[b.Size():]
	}
	return nil
}

// truncate cuts off all that follows the last batch: zeros, or a part of a failed write.
func (a *activeSegment) truncate() error { return a.padded.cutTo(a.end.Pos) }
