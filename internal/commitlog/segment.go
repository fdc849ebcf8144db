package commitlog

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// A segment's file is a header and then batches, back to back. The header is an
// envelope around its first offset and the append time of the batch before it.
// Only the last segment, the active one, is written to. The others are sealed:
// synced in full before their successor was made, and ending where it begins.
const (
	SegmentHeaderSize = envelope.Overhead + 16
	SegmentSuffix     = ".log"
	segmentMagic      = "WLOG"
)

type segment struct {
	base int64
	path string

	// Guarded by the log's mu.
	size        int64  // of the file, once sealed
	first, last moment // when it was written to; zero until needed for an inherited, sealed one

	// Guarded by the cache's mu, except that file does not change while it is in use.
	file      vfs.File
	index     []Mark
	users     int
	forgotten bool
}

// SegmentPath names the segment that begins at base.
func SegmentPath(dir string, base int64) string {
	return filepath.Join(dir, fmt.Sprintf("%020d%s", base, SegmentSuffix))
}

// SegmentBase undoes SegmentPath for a name in a partition's directory.
func SegmentBase(name string) (base int64, ok bool) {
	digits, ok := strings.CutSuffix(name, SegmentSuffix)
	n, err := strconv.ParseUint(digits, 10, 63)
	return int64(n), ok && err == nil && len(digits) == 20
}

// SegmentHeader encodes the header of a segment that begins at the mark.
func SegmentHeader(at Mark) []byte { return envelope.SealInts(segmentMagic, at.Offset, at.Time) }

// ReadSegmentHeader returns the mark at which a segment's batches begin. With
// envelope.ErrDamaged the mark is still right, but for its time.
func ReadSegmentHeader(f io.ReaderAt, base int64) (Mark, error) {
	at := Mark{Offset: base, Pos: SegmentHeaderSize}
	buf := make([]byte, 512) // room for a newer release's header, to be known as such
	n, err := f.ReadAt(buf, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return at, err
	}
	fields, err := envelope.OpenInts(segmentMagic, buf[:n], 2)
	if err != nil {
		return at, err
	}
	if fields[0] != base {
		return at, envelope.ErrDamaged
	}
	at.Time = fields[1]
	return at, nil
}

// segmentBytes is the size at which a segment is sealed. Space is freed a
// segment at a time, so a cap on the topic's size makes them smaller.
func segmentBytes(s settings.Topic) int64 {
	if s.RetentionBytes == 0 {
		return s.SegmentBytes
	}
	return min(s.SegmentBytes, max(4<<10, s.RetentionBytes/s.Partitions/8))
}

// segmentIsFull reports whether a segment that holds this many records must not grow to this size.
func segmentIsFull(s settings.Topic, size, records int64) bool {
	const smallestRing = 64 << 10 // below this, rolling would cost more than the space it frees
	return size > segmentBytes(s) || s.Capacity > 0 && records >= s.Capacity/4 && size > smallestRing
}

// newSegment makes an empty segment, in use by the writer. Its header is on the
// disk before its name is, so a bad header is never the mark of a crash.
func (l *Log) newSegment(at Mark) (*segment, error) {
	fsys, path := l.env.FS, SegmentPath(l.dir, at.Offset)
	temp := path + vfs.TempSuffix
	f, err := fsys.Create(temp)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(SegmentHeader(at), 0); err == nil {
		err = vfs.Unsure(f.Sync())
	}
	if err == nil {
		err = vfs.Publish(fsys, temp, path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), fsys.RemoveAll(temp))
	}
	return &segment{base: at.Offset, path: path, file: f, users: 1, index: []Mark{at}}, nil
}

// roll seals the active segment and starts another at base. The caller holds writeMu.
func (l *Log) roll(base int64) error {
	if err := l.cutAndSync(); err != nil {
		return err
	}
	at := Mark{Offset: base, Pos: SegmentHeaderSize, Time: l.written.Time}
	successor, err := l.newSegment(at)
	if err != nil {
		return err
	}
	l.syncMu.Lock()
	l.mu.Lock()
	sealed := l.active()
	sealed.size = l.written.Pos
	l.segments = append(l.segments, successor)
	l.written, l.synced = at, at
	l.scheduleCheckpoint()
	l.mu.Unlock()
	l.syncMu.Unlock()

	l.saveIndex(sealed, l.env.cache.index(sealed))
	l.warn("close a sealed segment", l.env.cache.release(sealed))
	l.warn("remove old segments", l.TrimTo(0)) // those that a ring has left behind
	return nil
}

// Roll seals the active segment, unless it is empty, so that it can be removed.
func (l *Log) Roll() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	refusal := l.refusal
	l.mu.Unlock()
	if refusal != nil || l.written.Pos == SegmentHeaderSize {
		return refusal
	}
	return l.checked(l.roll(l.written.Offset))
}

// checked stops the log if err leaves the disk in doubt.
func (l *Log) checked(err error) error {
	if errors.Is(err, vfs.ErrUnsure) {
		l.fail(err)
	}
	return err
}

// warn reports a failure that costs no data and that nobody is waiting to hear of.
func (l *Log) warn(what string, err error) {
	if err != nil && !errors.Is(err, errClosed) {
		l.env.Logger.Warn("could not "+what, "dir", l.dir, "error", err)
	}
}
