package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// A segment's file is a header and then batches, back to back. The header is an envelope around
// its first offset and the append time of the batch before it. Only the last segment, the active
// one, is written to. The others are sealed. A sealed segment was fully synced before its
// successor was made, and ends where the successor begins.
const (
	SegmentHeaderSize = envelope.Overhead + 16
	SegmentSuffix     = ".log"
	segmentMagic      = "WLOG"
)

type segment struct {
	base int64
	path string

	// Guarded by the log's mu.
	size int64  // of the file, once sealed
	last moment // when its last batch was appended; for an inherited, sealed segment, zero until it is needed

	// Guarded by the log's compressMu.
	plainUntil time.Duration // monotonic; no compression is tried before then

	// Guarded by the cache's mu, except that file does not change while it is in use.
	file      vfs.File
	index     []Mark      // of a plain segment
	table     *BlockTable // of a compressed one
	users     int
	forgotten bool
}

// SegmentPath names the segment that begins at base.
func SegmentPath(dir string, base int64) string {
	return filepath.Join(dir, fmt.Sprintf("%020d%s", base, SegmentSuffix))
}

// SegmentBase undoes SegmentPath for a name in a partition's directory, which may be a compressed segment's.
func SegmentBase(name string) (base int64, ok bool) {
	digits := withSuffix(name, "")
	n, err := strconv.ParseUint(digits, 10, 63)
	isSegment := strings.HasSuffix(name, SegmentSuffix) || IsCompressed(name)
	return int64(n), isSegment && err == nil && len(digits) == 20
}

// withSuffix names another of a segment's files.
func withSuffix(path, suffix string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + suffix
}

// find returns the index in l.segments of the segment that begins at base. The caller holds mu.
func (l *Log) find(base int64) (i int, found bool) {
	return slices.BinarySearchFunc(l.segments, base, func(s *segment, base int64) int { return cmp.Compare(s.base, base) })
}

// has reports whether s is one of the log's segments, and has been neither removed nor replaced. The caller holds mu.
func (l *Log) has(s *segment) bool {
	i, found := l.find(s.base)
	return found && l.segments[i] == s
}

// removeSegment removes the files of a segment that the log no longer has.
func (l *Log) removeSegment(s *segment) error {
	return errors.Join(l.env.cache.forget(s), l.env.FS.RemoveAll(IndexPath(s.path)), l.env.FS.RemoveAll(s.path))
}

// SegmentHeader encodes the header of a segment that begins at the mark.
func SegmentHeader(at Mark) []byte { return envelope.SealInts(segmentMagic, at.Offset, at.Time) }

// ReadSegmentHeader returns the mark at which a segment's batches begin. If the error is
// envelope.ErrDamaged, the mark is still right except for its time. That error may match
// vfs.ErrUnreadable too.
func ReadSegmentHeader(f io.ReaderAt, base int64) (Mark, error) {
	at := Mark{Offset: base, Pos: SegmentHeaderSize}
	buf := make([]byte, 512) // large enough to recognise a newer release's header
	salvager := vfs.Salvager{File: f}
	n, err := salvager.ReadAt(buf, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return at, err
	}
	if err := salvager.Err(); err != nil {
		return at, errors.Join(envelope.ErrDamaged, err)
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

// segmentBytes is the size at which a segment is sealed. Space is freed a segment at a time, so a
// cap on the topic's size makes its segments smaller.
func segmentBytes(s settings.Topic) int64 {
	size := s.SegmentBytes
	if s.RetentionBytes > 0 {
		size = min(size, max(4<<10, s.RetentionBytes/s.Partitions/8))
	}
	if s.Compression != settings.NoCompression {
		size = min(size, compressedSegmentBytes)
	}
	return size
}

// segmentIsFull reports whether a segment that already holds this many records must not grow to this size.
func segmentIsFull(s settings.Topic, size, records int64) bool {
	const smallestRing = 64 << 10 // below this, rolling would cost more than the space it frees
	return size > segmentBytes(s) || s.Capacity > 0 && records >= s.Capacity/4 && size > smallestRing
}
