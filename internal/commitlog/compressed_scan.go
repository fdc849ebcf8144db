package commitlog

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// A Scanner walks a compressed segment as it does a plain one. Its window is then one
// inflated block, and a bad block has no bytes.

var storedBlocks = sync.Pool{New: func() any { return new([maxStoredBlock]byte) }}

// decoder is made at the first use, so a broker with no compressed segment pays nothing for it.
var decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(blockBytes))
})

// blockReader reads a compressed file for a Scanner.
type blockReader struct {
	*BlockTable
	file vfs.Salvager
	// trusted says to check a batch that spans several blocks by those blocks' checksums, and not
	// by the batch's own. A fetch would otherwise inflate such a batch twice: to check it, and to
	// send it.
	trusted bool
}

// NewScanner scans the compressed file that t describes. successor is the first offset of the
// next segment, or NoLimit.
func (t *BlockTable) NewScanner(file io.ReaderAt, successor int64) *Scanner {
	s := NewScanner(nil, t.Begin(), Mark{Offset: successor, Pos: t.End().Pos})
	s.blocks = &blockReader{BlockTable: t, file: vfs.Salvager{File: file}}
	return s
}

// withBlock calls use with the stored bytes of block i, and reports whether they were intact. use
// must not keep the bytes.
func (s *Scanner) withBlock(i int, use func(stored []byte)) bool {
	buf, _ := storedBlocks.Get().(*[maxStoredBlock]byte)
	defer storedBlocks.Put(buf)
	block := s.blocks.Blocks[i]
	stored := buf[:s.blocks.Blocks[i+1].FilePos-block.FilePos]
	n, err := s.blocks.file.ReadAt(stored, block.FilePos)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	if n < len(stored) || record.Checksum(0, stored) != block.CRC {
		return false
	}
	use(stored)
	return true
}

func (s *Scanner) blockIsIntact(i int) bool { return s.withBlock(i, func([]byte) {}) }

// blocksAreIntact checks the blocks that hold the plain segment from pos to end.
func (s *Scanner) blocksAreIntact(pos, end int64) bool {
	for i := s.blocks.holding(pos); s.blocks.Blocks[i].Begin.Pos < end; i++ {
		if !s.blockIsIntact(i) {
			return false
		}
	}
	return true
}

// inflated returns the plain segment from pos to the end of its block, or nothing if that block is bad.
func (s *Scanner) inflated(pos int64) []byte {
	if pos >= s.from && pos < s.from+int64(len(s.window)) {
		return s.window[pos-s.from:]
	}
	d, err := decoder()
	if err != nil {
		s.err = err
		return nil
	}
	i := s.blocks.holding(pos)
	from, to := s.blocks.Blocks[i].Begin.Pos, s.blocks.Blocks[i+1].Begin.Pos
	s.window = nil
	s.withBlock(i, func(stored []byte) {
		plain, err := d.DecodeAll(stored, s.piece[:0])
		if err == nil && int64(len(plain)) == to-from {
			s.window, s.from = plain, from
		}
	})
	if s.window == nil {
		return nil
	}
	return s.window[pos-from:]
}

// atBlock reports whether the scanner stands at the beginning of a block.
func (s *Scanner) atBlock() bool {
	return s.blocks != nil && s.blocks.Blocks[s.blocks.holding(s.At.Pos)].Begin.Pos == s.At.Pos
}

// skipBlocks steps over the intact blocks that end by the position end. It inflates
// none: their batches were checked when they were compressed.
func (s *Scanner) skipBlocks(end int64) {
	t := s.blocks
	for i := t.holding(s.At.Pos); i < t.count(); i++ {
		next := t.Blocks[i+1].Begin
		if next.Pos > end || next.Offset > s.Limit.Offset || !s.blockIsIntact(i) {
			return
		}
		if t.beginsBatch(i + 1) {
			s.At = next
		}
	}
}

// resyncToBlock is Resync for a compressed segment. It needs no search, because the table says
// where batches begin.
func (s *Scanner) resyncToBlock() {
	t := s.blocks
	for i := t.holding(s.At.Pos) + 1; i <= t.count() && t.Blocks[i].Begin.Offset <= s.Limit.Offset; i++ {
		if t.beginsBatch(i) && (i == t.count() || s.blockIsIntact(i)) {
			s.At = t.Blocks[i].Begin
			return
		}
	}
	s.moveToLimit()
}

// describe describes the damage between two positions of the plain segment. Its text gives
// positions in the compressed file.
func (r *blockReader) describe(from, to int64) (FindingKind, string) {
	first, end := r.Blocks[r.holding(from)].FilePos, r.Blocks[r.holding(to)].FilePos
	switch {
	case r.Lost():
		return BadBytes, "its blocks cannot be found"
	case to <= from:
		return MissingBytes, "the next segment is gone"
	case r.file.Unreadable(first, end):
		return BadBytes, fmt.Sprintf("the disk cannot read some of the blocks at bytes %d to %d", first, end-1)
	}
	return BadBytes, fmt.Sprintf("the blocks at bytes %d to %d are bad or missing", first, end-1)
}

// blockTable returns the table of an open, compressed segment, and reports a bad copy of it.
func (l *Log) blockTable(s *segment) (*BlockTable, error) {
	if t := l.env.cache.table(s); t != nil {
		return t, nil
	}
	t, err := ReadBlockTable(s.file, s.size, s.base)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.path, err)
	}
	if t.BadCopies > 0 {
		l.report(t.damage(s.path))
	}
	l.env.cache.setTable(s, t)
	return t, nil
}
