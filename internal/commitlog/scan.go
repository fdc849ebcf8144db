package commitlog

import (
	"errors"
	"io"
	"math"
	"sync"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// pieceBytes is all the memory that reading takes, however large a batch is.
const pieceBytes = 64 << 10

var pieces = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// NoLimit is the Offset of a limit whose offset is not known.
const NoLimit = math.MaxInt64

// Scanner walks the batches of a segment, and believes none that it has not
// checked. Recovery, reads, index building and the offline tools all use it.
type Scanner struct {
	At    Mark // before the next batch
	Limit Mark // where the segment's log ends

	file   io.ReaderAt
	piece  *[pieceBytes]byte
	window []byte // the bytes of the file at from, in piece
	from   int64
	header [record.HeaderSize]byte
	err    error
}

// NewScanner scans from at to limit. Close it when done.
func NewScanner(file io.ReaderAt, at, limit Mark) *Scanner {
	piece, _ := pieces.Get().(*[pieceBytes]byte)
	return &Scanner{At: at, Limit: limit, file: file, piece: piece}
}

// Close gives up the scanner's buffer.
func (s *Scanner) Close() { pieces.Put(s.piece) }

// Err reports a read that failed, which says nothing about the data.
func (s *Scanner) Err() error { return s.err }

// Done reports whether the scan has reached its limit.
func (s *Scanner) Done() bool {
	return s.At.Pos >= s.Limit.Pos && (s.At.Offset >= s.Limit.Offset || s.Limit.Offset == NoLimit)
}

// Next steps over the batch at At and returns its header, which is good until
// the next call. It returns nil if no intact batch with that offset is there.
func (s *Scanner) Next() record.Batch {
	b := s.headerAt(s.At.Pos)
	if b == nil || b.Offset() != s.At.Offset || !s.intact(s.At.Pos, b) {
		return nil
	}
	s.At = s.At.after(b)
	return b
}

func (m Mark) after(b record.Batch) Mark { return Mark{b.End(), m.Pos + b.Size(), b.Time()} }

// Resync moves past the damage at At, to the next intact batch or else to the
// limit. A record's value could itself hold a batch, so a candidate must also
// fit: later in offset and time, and followed by its own successor or the end.
func (s *Scanner) Resync() {
	// The bad batch's length and count say where the next one is, if what is there agrees with both.
	if b := record.Batch(s.bytes(s.At.Pos, record.HeaderSize)); len(b) >= record.HeaderSize && b.Size() >= record.HeaderSize && b.Count() > 0 {
		next := Mark{s.At.Offset + b.Count(), s.At.Pos + b.Size(), s.At.Time}
		last := next.Pos == s.Limit.Pos && (next.Offset == s.Limit.Offset || s.Limit.Offset == NoLimit)
		if last || next.Offset < s.Limit.Offset && s.startsWith(next) {
			s.At = next
			return
		}
	}
	for pos := s.At.Pos; pos < s.Limit.Pos && len(s.bytes(pos, record.HeaderSize)) >= record.HeaderSize; pos++ {
		b := s.headerAt(pos)
		if b == nil || b.Offset() < s.At.Offset || b.Time() < s.At.Time {
			continue
		}
		at := Mark{b.Offset(), pos, s.At.Time}
		if next := at.after(b); (len(s.bytes(next.Pos, record.HeaderSize)) < record.HeaderSize || s.startsWith(next)) && s.intact(pos, b) {
			s.At = at
			return
		}
	}
	if s.At.Pos = s.Limit.Pos; s.Limit.Offset != NoLimit {
		s.At.Offset = s.Limit.Offset
	}
}

// startsWith reports whether the bytes at the mark claim its offset.
func (s *Scanner) startsWith(at Mark) bool {
	b := s.bytes(at.Pos, record.HeaderSize)
	return len(b) >= record.HeaderSize && record.Batch(b).Offset() == at.Offset
}

// headerAt returns the header at pos, if its numbers are possible there.
func (s *Scanner) headerAt(pos int64) record.Batch {
	b := record.Batch(s.bytes(pos, record.HeaderSize))
	if len(b) < record.HeaderSize || b.Size() < record.HeaderSize || b.Size() > min(s.Limit.Pos-pos, limits.FrameCeiling) ||
		b.Count() == 0 || b.Offset() > s.Limit.Offset-b.Count() {
		return nil
	}
	copy(s.header[:], b)
	return s.header[:]
}

// intact reports whether the batch at pos has the checksum that its header claims.
func (s *Scanner) intact(pos int64, header record.Batch) bool {
	var crc uint32
	for at, end := pos+4, pos+header.Size(); at < end; {
		piece := s.bytes(at, 1)
		if len(piece) == 0 {
			return false
		}
		piece = piece[:min(int64(len(piece)), end-at)]
		crc, at = record.Checksum(crc, piece), at+int64(len(piece))
	}
	return crc == header.CRC()
}

// bytes returns the file from pos on: at least n bytes, unless it ends sooner.
func (s *Scanner) bytes(pos, n int64) []byte {
	if s.err != nil || pos >= s.Limit.Pos {
		return nil
	}
	if pos < s.from || pos+n > s.from+int64(len(s.window)) {
		got, err := s.file.ReadAt(s.piece[:min(pieceBytes, s.Limit.Pos-pos)], pos)
		if err != nil && !errors.Is(err, io.EOF) {
			s.err = err
			return nil
		}
		s.window, s.from = s.piece[:got], pos
	}
	return s.window[pos-s.from:]
}

// Copy writes the file's bytes from pos to end, a piece at a time.
func (s *Scanner) Copy(w io.Writer, pos, end int64) error {
	for pos < end {
		piece := s.bytes(pos, 1)
		if len(piece) == 0 {
			return errors.Join(s.err, io.ErrUnexpectedEOF)
		}
		n, err := w.Write(piece[:min(int64(len(piece)), end-pos)])
		if err != nil {
			return err
		}
		pos += int64(n)
	}
	return nil
}
