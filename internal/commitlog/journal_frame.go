package commitlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// A frame is all that one round adds to the journal:
//
//	0  u32  CRC-32C of the rest of this header, and of the table
//	4  u32  length of the whole frame
//	8  u64  the file's tag
//	16 i64  index: frames are numbered without a break, from file to file
//	24 i64  term: 0 on a broker that is not in a cluster
//	32 u32  number of runs
//	36 u32  CRC-32C of the runs
//	40      the runs, each some batches of one log
//	        the table, with 24 bytes for each run:
//	          u64 topic, i32 partition, u32 length, i64 offset at which it ends
//
// The table and the runs have separate checksums, so the table can still say which offsets a
// damaged run held. The tag is random and known only to the file. So replay never mistakes a
// piece of a journal in a record's value for a frame, nor a reused file's old contents.
const (
	frameHeaderSize = 40
	frameTagPos     = 8
	tableRowSize    = 24
	// A round stops adding runs at fullFrame bytes. No frame is longer than maxFrame.
	fullFrame = 1 << 20
	maxFrame  = limits.FrameCeiling + fullFrame
)

var be = binary.BigEndian

// LogID identifies a log in the journal. It is never reused for another log.
type LogID struct {
	Topic     uint64
	Partition int32
}

// Frame is one round of the journal.
type Frame struct {
	Pos, Size   int64
	Index, Term int64
	Intact      bool // the runs match their checksum; the header and the table always match theirs

	runs, table []byte
}

// Run is consecutive batches of one log.
type Run struct {
	Log       LogID
	End       int64 // the offset after the last batch
	Pos, Size int64 // in the file

	data []byte
}

// Runs lists the frame's runs. They are valid only as long as the frame is.
func (f Frame) Runs() iter.Seq[Run] {
	return func(yield func(Run) bool) {
		rest, pos := f.runs, f.Pos+frameHeaderSize
		for row := range slices.Chunk(f.table, tableRowSize) {
			size := min(int64(be.Uint32(row[12:])), int64(len(rest)))
			id := LogID{be.Uint64(row), int32(be.Uint32(row[8:]))}
			if !yield(Run{Log: id, End: int64(be.Uint64(row[16:])), Pos: pos, Size: size, data: rest[:size]}) {
				return
			}
			rest, pos = rest[size:], pos+size
		}
	}
}

// Batches lists the run's batches, up to the first that is not intact.
func (r Run) Batches() iter.Seq[record.Batch] {
	return func(yield func(record.Batch) bool) {
		for rest := r.data; len(rest) > 0; {
			b, after, err := record.Split(rest)
			if err != nil || b.Count() == 0 || b.Offset() < 0 || b.Offset() > r.End-b.Count() || !yield(b) {
				return
			}
			rest = after
		}
	}
}

// isWhole reports whether every batch of the run is intact.
func (r Run) isWhole() bool {
	var end int64
	for b := range r.Batches() {
		end = b.End()
	}
	return end == r.End
}

// A frameBuilder encodes one frame at a time, in memory that it keeps.
type frameBuilder struct {
	data   []byte // room for the header, and the runs
	table  []byte
	sealed Frame // valid from seal until reset
}

func (f *frameBuilder) reset() {
	f.data = append(f.data[:0], make([]byte, frameHeaderSize)...)
	f.table = f.table[:0]
}

func (f *frameBuilder) hasRoom() bool { return len(f.data)+len(f.table) < fullFrame }

func (f *frameBuilder) isEmpty() bool { return len(f.table) == 0 }

// add starts a run of size bytes, and returns them for the caller to fill.
func (f *frameBuilder) add(id LogID, end int64, size int) []byte {
	f.table = be.AppendUint64(f.table, id.Topic)
	f.table = be.AppendUint32(f.table, uint32(id.Partition))
	f.table = be.AppendUint32(f.table, uint32(size))
	f.table = be.AppendUint64(f.table, uint64(end))
	before := len(f.data)
	f.data = slices.Grow(f.data, size)[:before+size]
	return f.data[before:]
}

// seal finishes the frame, and returns it with its bytes.
func (f *frameBuilder) seal(tag uint64, index, term int64) (Frame, []byte) {
	tablePos := len(f.data)
	f.data = append(f.data, f.table...)
	header, runs := f.data[:frameHeaderSize], f.data[frameHeaderSize:tablePos]
	be.PutUint32(header[4:], uint32(len(f.data)))
	be.PutUint64(header[frameTagPos:], tag)
	be.PutUint64(header[16:], uint64(index))
	be.PutUint64(header[24:], uint64(term))
	be.PutUint32(header[32:], uint32(len(f.table)/tableRowSize))
	be.PutUint32(header[36:], record.Checksum(0, runs))
	be.PutUint32(header, headerChecksum(header, f.table))
	f.sealed = Frame{Size: int64(len(f.data)), Index: index, Term: term, Intact: true, runs: runs, table: f.table}
	return f.sealed, f.data
}

func headerChecksum(header, table []byte) uint32 {
	return record.Checksum(record.Checksum(0, header[4:frameHeaderSize]), table)
}

// A frameReader finds the frames of one file, in order, and steps over whatever else is there.
type frameReader struct {
	file vfs.Salvager
	size int64
	tag  []byte
	pos  int64 // where the next frame should be

	window []byte // the bytes of the file at from
	from   int64
	err    error
}

// next returns the next frame whose index is at least from. The frame is valid until the next call.
func (r *frameReader) next(from int64) (Frame, bool) {
	for ; r.seekTag(); r.pos++ {
		if f, ok := r.frameAt(r.pos); ok && f.Index >= from {
			r.pos += f.Size
			return f, true
		}
	}
	return Frame{}, false
}

// seekTag moves to the next position at which a header would have the file's tag.
func (r *frameReader) seekTag() bool {
	for {
		data := r.bytes(r.pos, frameHeaderSize)
		if len(data) < frameHeaderSize {
			return false
		}
		if i := bytes.Index(data[frameTagPos:], r.tag); i >= 0 {
			r.pos += int64(i)
			return true
		}
		r.pos += int64(len(data) - frameTagPos - len(r.tag) + 1)
	}
}

// frameAt returns the frame at pos, if its header and its table are intact.
func (r *frameReader) frameAt(pos int64) (Frame, bool) {
	data := r.bytes(pos, frameHeaderSize)
	if len(data) < frameHeaderSize {
		return Frame{}, false
	}
	size := int64(be.Uint32(data[4:]))
	tablePos := size - int64(be.Uint32(data[32:]))*tableRowSize
	if size > min(maxFrame, r.size-pos) || tablePos < frameHeaderSize {
		return Frame{}, false
	}
	data = r.bytes(pos, size)
	if int64(len(data)) < size || be.Uint32(data) != headerChecksum(data, data[tablePos:size]) {
		return Frame{}, false
	}
	f := Frame{Pos: pos, Size: size, runs: data[frameHeaderSize:tablePos], table: data[tablePos:size]}
	f.Index, f.Term = int64(be.Uint64(data[16:])), int64(be.Uint64(data[24:]))
	f.Intact = be.Uint32(data[36:]) == record.Checksum(0, f.runs)
	return f, true
}

// stoppedByDisk reports whether a frame at pos would lie on an unreadable sector.
func (r *frameReader) stoppedByDisk(pos int64) bool {
	size := int64(frameHeaderSize)
	if header := r.bytes(pos, frameHeaderSize); len(header) >= frameHeaderSize && bytes.HasPrefix(header[frameTagPos:], r.tag) {
		size = max(size, int64(be.Uint32(header[4:])))
	}
	return r.file.Unreadable(pos, min(pos+size, r.size))
}

// bytes returns the file from pos on: at least n bytes, unless it ends sooner or a read fails.
func (r *frameReader) bytes(pos, n int64) []byte {
	if r.err != nil || pos >= r.size {
		return nil
	}
	if pos < r.from || pos+n > r.from+int64(len(r.window)) {
		size := min(max(n, fullFrame), r.size-pos)
		r.window = slices.Grow(r.window[:0], int(size))[:size]
		got, err := r.file.ReadAt(r.window, pos)
		if err != nil && !errors.Is(err, io.EOF) {
			r.err = err
			return nil
		}
		r.window, r.from = r.window[:got], pos
	}
	return r.window[pos-r.from:]
}
