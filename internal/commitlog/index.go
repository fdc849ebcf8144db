package commitlog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// The index is a mark for about every 32 KiB of a segment. It is only a cache:
// it is written once, when its segment is sealed, never synced, and built again
// from the segment whenever it is missing, stale or wrong.
//
// Its file is an envelope around the segment's size and then each mark's
// offset, position and time.
const (
	IndexSuffix = ".idx"
	indexMagic  = "WIDX"
	indexEvery  = 32 << 10
)

// IndexPath names the index of a segment.
func IndexPath(segmentPath string) string { return withSuffix(segmentPath, IndexSuffix) }

func encodeIndex(size int64, index []Mark) []byte {
	fields := []int64{size}
	for _, m := range index {
		fields = append(fields, m.Offset, m.Pos, m.Time)
	}
	return envelope.SealInts(indexMagic, fields...)
}

// DecodeIndex decodes an index file into its segment's size and its marks. The marks reuse room's
// memory if they fit.
func DecodeIndex(file []byte, room []Mark) (size int64, index []Mark, err error) {
	payload, err := envelope.Open(indexMagic, file)
	if err != nil || len(payload) < 4*8 {
		return 0, nil, cmp.Or(err, envelope.ErrDamaged)
	}
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(payload[8*i:])) }
	n := (len(payload)/8 - 1) / 3
	index = slices.Grow(room[:0], n)[:n]
	for i := range index {
		index[i] = Mark{field(3*i + 1), field(3*i + 2), field(3*i + 3)}
	}
	return field(0), index, nil
}

// extend adds at to an index, if it is far enough from the last entry.
func extend(index []Mark, at Mark) []Mark {
	if at.Pos-index[len(index)-1].Pos < indexEvery {
		return index
	}
	return append(index, at)
}

// saveIndex writes a sealed segment's index, unless the segment has been removed or compressed.
func (l *Log) saveIndex(s *segment, index []Mark) {
	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	l.mu.Lock()
	size, removed := s.size, !l.has(s)
	l.mu.Unlock()
	if removed || l.checkpoint.closed {
		return
	}
	f, err := l.env.FS.Create(IndexPath(s.path))
	if err == nil {
		_, err = f.WriteAt(encodeIndex(size, index), 0)
		err = errors.Join(err, f.Close())
	}
	l.warn("save an index", err)
}

// loadIndex reads the index of a sealed segment that ends at limit. It returns nil if the index
// cannot be trusted, whatever the reason.
func (l *Log) loadIndex(s *segment, limit Mark) []Mark {
	piece, _ := pieces.Get().(*[pieceBytes]byte) // holds the index of a segment of the default size
	defer pieces.Put(piece)
	data, err := vfs.AppendFile(piece[:0], l.env.FS, IndexPath(s.path))
	if err != nil {
		return nil
	}
	size, index, err := DecodeIndex(data, l.env.cache.takeSpare())
	if err != nil || size != limit.Pos || index[0].Offset != s.base || index[0].Pos != SegmentHeaderSize {
		return nil
	}
	return index
}

// rebuildIndex reads the whole of a sealed segment, and so finds all its damage.
func (l *Log) rebuildIndex(s *segment, limit Mark) ([]Mark, error) {
	index, findings, err := surveySealed(s.path, s.file, s.base, limit)
	for _, f := range findings {
		l.report(f.Damage)
	}
	if err != nil {
		return nil, err
	}
	l.env.Logger.Info("rebuilt an index", "file", IndexPath(s.path))
	l.saveIndex(s, index)
	return index, nil
}
