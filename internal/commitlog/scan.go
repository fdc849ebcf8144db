package commitlog

import (
	"bytes"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// pieceBytes is all the memory that reading takes, however large a batch is.
const pieceBytes = 64 << 10

var pieces = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// NoLimit is the Offset of a limit whose offset is not known.
const NoLimit = math.MaxInt64

// Scanner walks the batches of a segment, and checks each batch before trusting it. Recovery,
// reads, index building and the offline tools all use it.
//
// A batch that lies on an unreadable sector is not intact, like any other damaged batch.
type Scanner struct {
	At    Mark // before the next batch
	Limit Mark // where the segment's log ends

	salvager vfs.Salvager
	blocks   *blockReader // in place of salvager, for a compressed segment
	piece    *[pieceBytes]byte
	window   []byte // the bytes of the file at from, in piece
	from     int64
	header   [record.HeaderSize]byte
	err      error
}

// NewScanner scans from at to limit. Close it when done.
func NewScanner(file io.ReaderAt, at, limit Mark) *Scanner {
	piece, _ := pieces.Get().(*[pieceBytes]byte)
	return &Scanner{At: at, Limit: limit, salvager: vfs.Salvager{File: file}, piece: piece}
}

// Close gives up the scanner's buffer.
func (s *Scanner) Close() { pieces.Put(s.piece) }

// Err reports a read that failed in a way that says nothing about the data.
func (s *Scanner) Err() error { return s.err }

// Done reports whether the scan has reached its limit.
func (s *Scanner) Done() bool {
	return s.At.Pos >= s.Limit.Pos && (s.At.Offset >= s.Limit.Offset || s.Limit.Offset == NoLimit)
}

// Next steps over the batch at At and returns its header, which is valid until the next call. It
// returns nil if no intact batch with that offset is there.
func (s *Scanner) Next() record.Batch {
	b := s.headerAt(s.At.Pos)
	if b == nil || b.Offset() != s.At.Offset || !s.intact(s.At.Pos, b) {
		return nil
	}
	s.At = s.At.after(b)
	return b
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

// intact reports whether the batch at pos matches the checksum in its header.
func (s *Scanner) intact(pos int64, header record.Batch) bool {
	if s.blocks != nil && s.blocks.trusted && header.Size() > blockBytes {
		return s.blocksAreIntact(pos, pos+header.Size())
	}
	var crc uint32
	for at, end := pos+4, pos+header.Size(); at < end; {
		piece := s.bytes(at, 1)
		if len(piece) == 0 {
			return false
		}
		piece = piece[:min(int64(len(piece)), end-at)]
		crc, at = record.Checksum(crc, piece), at+int64(len(piece))
	}
	return crc == header.CRC() && !s.salvager.Unreadable(pos, pos+header.Size())
}

// stoppedByDisk reports whether the batch at At, which Next has refused, lies on an
// unreadable sector. If so it may be a good batch, and other good ones may follow it.
func (s *Scanner) stoppedByDisk() bool {
	size := int64(record.HeaderSize)
	if b := s.headerAt(s.At.Pos); b != nil && b.Offset() == s.At.Offset {
		size = b.Size()
	}
	return s.salvager.Unreadable(s.At.Pos, min(s.At.Pos+size, s.Limit.Pos))
}

// bytes returns the file from pos on: at least n bytes, unless it ends sooner.
func (s *Scanner) bytes(pos, n int64) []byte {
	if s.err != nil || pos >= s.Limit.Pos {
		return nil
	}
	if s.blocks != nil {
		return s.inflated(pos)
	}
	if pos < s.from || pos+n > s.from+int64(len(s.window)) {
		got, err := s.salvager.ReadAt(s.piece[:min(pieceBytes, s.Limit.Pos-pos)], pos)
		if err != nil && !errors.Is(err, io.EOF) {
			s.window, s.err = nil, err
			return nil
		}
		s.window, s.from = s.piece[:got], pos
	}
	return s.window[pos-s.from:]
}

// Copy writes the file's bytes from pos to end, a piece at a time. It fails at the first unreadable piece.
func (s *Scanner) Copy(w io.Writer, pos, end int64) error {
	return s.eachPiece(pos, end, func(piece []byte, at int64) error {
		if s.salvager.Unreadable(at, at+int64(len(piece))) {
			return s.salvager.Err()
		}
		_, err := w.Write(piece)
		return err
	})
}

// eachPiece calls visit with each piece of the file from pos to end, and the piece's position.
// visit must not keep the piece.
func (s *Scanner) eachPiece(pos, end int64, visit func(piece []byte, at int64) error) error {
	for pos < end {
		piece := s.bytes(pos, 1)
		if len(piece) == 0 {
			return errors.Join(s.err, io.ErrUnexpectedEOF)
		}
		piece = piece[:min(int64(len(piece)), end-pos)]
		if err := visit(piece, pos); err != nil {
			return err
		}
		pos += int64(len(piece))
	}
	return nil
}

// ReadBatch returns, in buf's memory, all of the batch whose header Next has just returned.
func (s *Scanner) ReadBatch(header record.Batch, buf *bytes.Buffer) (record.Batch, error) {
	buf.Reset()
	err := s.Copy(buf, s.At.Pos-header.Size(), s.At.Pos)
	return buf.Bytes(), err
}

// NonZero is the length of the file's bytes from pos to end, without any trailing zeros. An
// unreadable byte is not zero.
func (s *Scanner) NonZero(pos, end int64) (length int64, err error) {
	err = s.eachPiece(pos, end, func(piece []byte, at int64) error {
		if n := len(bytes.TrimRight(piece, "\x00")); n > 0 {
			length = at + int64(n) - pos
		}
		return nil
	})
	return length, err
}
