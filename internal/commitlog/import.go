package commitlog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Importer makes a partition out of exported batches, which keep their offsets
// and append times. Nothing may refer to its directory until Finish returns.
type Importer struct {
	fsys     vfs.FS
	dir      string
	settings settings.Topic
	start    int64

	file  vfs.File // the segment being written, or nil
	buf   *bufio.Writer
	index []Mark // of that segment; the first entry is where it begins
	end   Mark

	compressor Compressor
}

// Import starts a partition whose oldest retained offset is start. The caller
// syncs the parent directory.
func Import(fsys vfs.FS, dir string, s settings.Topic, start int64) (*Importer, error) {
	m := &Importer{fsys: fsys, dir: dir, settings: s, start: start, buf: bufio.NewWriterSize(nil, pieceBytes), end: Mark{Offset: start}}
	return m, fsys.Mkdir(dir)
}

// End is the offset that the next batch must have.
func (m *Importer) End() int64 { return m.end.Offset }

// Add appends a batch that the caller has checked.
func (m *Importer) Add(b record.Batch) (err error) {
	holdsStart := m.index == nil && b.Offset() >= 0 && b.Offset() < m.start
	if b.Offset() != m.end.Offset && !holdsStart || b.End() <= m.end.Offset {
		return fmt.Errorf("a batch has offsets %d to %d where offset %d is due", b.Offset(), b.End()-1, m.end.Offset)
	}
	switch {
	case m.index == nil:
		m.end.Offset = b.Offset()
		err = m.beginSegment()
	case segmentIsFull(m.settings, m.end.Pos+b.Size(), b.Offset()-m.index[0].Offset):
		if err = m.sealSegment(); err == nil {
			err = m.beginSegment()
		}
	}
	if err == nil {
		m.index, m.end = extend(m.index, m.end), m.end.after(b)
		_, err = m.buf.Write(b)
	}
	return err
}

func (m *Importer) beginSegment() error {
	f, err := m.fsys.Create(SegmentPath(m.dir, m.end.Offset))
	if err != nil {
		return err
	}
	m.end.Pos = SegmentHeaderSize
	m.file, m.index = f, []Mark{m.end}
	m.buf.Reset(io.NewOffsetWriter(f, 0))
	_, err = m.buf.Write(SegmentHeader(m.end))
	return err
}

func (m *Importer) endSegment() error {
	err := m.buf.Flush()
	if err == nil {
		err = m.file.Sync()
	}
	return errors.Join(err, m.Close())
}

// sealSegment ends a segment that is not the last. If the topic has compression, the segment is
// compressed now: the plain records might not fit on the disk, or within retention-bytes.
func (m *Importer) sealSegment() error {
	if err := m.endSegment(); err != nil {
		return err
	}
	path := SegmentPath(m.dir, m.index[0].Offset)
	if m.settings.Compression != settings.NoCompression {
		err := m.compress(path)
		if err == nil {
			return m.fsys.RemoveAll(path)
		}
		if !errors.Is(err, errWouldNotShrink) {
			return err
		}
		if err := m.fsys.RemoveAll(withSuffix(path, CompressedSuffix)); err != nil {
			return err
		}
	}
	// The index spares the first reader a scan of the whole segment.
	return vfs.WriteFile(m.fsys, IndexPath(path), encodeIndex(m.end.Pos, m.index))
}

func (m *Importer) compress(path string) (err error) {
	plain, err := m.fsys.Open(path)
	if err != nil {
		return err
	}
	source := NewScanner(plain, m.index[0], m.end)
	defer source.Close()
	f, err := m.fsys.Create(withSuffix(path, CompressedSuffix))
	if err != nil {
		return errors.Join(err, plain.Close())
	}
	if _, err = (compression{&m.compressor, source, func(int64) error { return nil }}).writeTo(f); err == nil {
		err = f.Sync()
	}
	return cmp.Or(errors.Join(f.Close(), plain.Close()), err)
}

// Finish makes the partition whole and durable.
func (m *Importer) Finish() error {
	if m.index == nil {
		if err := m.beginSegment(); err != nil {
			return err
		}
	}
	if err := m.endSegment(); err != nil {
		return err
	}
	checkpoint := Checkpoint{Start: m.start, Segment: m.index[0].Offset, Synced: m.end}
	if err := vfs.WriteFile(m.fsys, filepath.Join(m.dir, CheckpointName), checkpoint.File()); err != nil {
		return err
	}
	return m.fsys.SyncDir(m.dir)
}

// Close closes the open file, if there is one. Call it to abandon an import.
func (m *Importer) Close() error {
	f := m.file
	m.file = nil
	if f == nil {
		return nil
	}
	return f.Close()
}
