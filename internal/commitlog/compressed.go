package commitlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sort"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// A compressed segment holds the batches of a sealed one, in blocks:
//
//	| table | block | block | ... | table again | length of the table |
//
// A block is one zstd frame of whole batches, so a read inflates one block and damage
// costs one block. Only a batch that is larger than a block lies in several.
//
// The table gives each block's offset, place and checksum. No block could be found without the
// table, so the file has two copies of it. A Mark's Pos is always a position in the plain
// segment.
//
// compressed_write.go makes such a file and compressed_scan.go reads it. compress.go
// puts it in the place of a log's plain segment.
const (
	CompressedSuffix = ".zlog"
	compressedMagic  = "WZLG"

	blockBytes     = pieceBytes      // the most that a block inflates to
	maxStoredBlock = blockBytes + 64 // zstd adds at most a few headers to what it cannot shrink
	intsPerBlock   = 5
	trailerBytes   = 4
	maxTableBytes  = 8 << 20 // the largest segment needs a third of this
)

// AnyBase is for a copy of a segment whose name does not give its first offset.
const AnyBase = -1

// Block is one entry of a table.
type Block struct {
	// Begin has the block's own position, and the offset and time of the mark before its first batch.
	Begin   Mark
	FilePos int64
	CRC     uint32 // of the stored bytes
}

// BlockTable says where a compressed segment's blocks are. It never changes.
type BlockTable struct {
	// Blocks has one extra entry at the end, which only marks where the last block ends.
	Blocks []Block
	// BadCopies is 0, 1 or 2. With 2 there are no blocks, and the time of Begin is unknown.
	BadCopies int

	index []Mark // the beginnings of the blocks that begin a batch; never empty
}

// IsCompressed reports whether a segment's path names a compressed one.
func IsCompressed(path string) bool { return strings.HasSuffix(path, CompressedSuffix) }

// PlainPath names the plain form of a segment, which may be compressed.
func PlainPath(path string) string { return withSuffix(path, SegmentSuffix) }

func newBlockTable(blocks []Block, badCopies int) *BlockTable {
	t := &BlockTable{Blocks: blocks, BadCopies: badCopies, index: []Mark{blocks[0].Begin}}
	for i := 1; i < t.count(); i++ {
		if t.beginsBatch(i) {
			t.index = append(t.index, blocks[i].Begin)
		}
	}
	return t
}

// Begin is the mark before the segment's first batch.
func (t *BlockTable) Begin() Mark { return t.Blocks[0].Begin }

// End is the mark after its last batch.
func (t *BlockTable) End() Mark { return t.Blocks[t.count()].Begin }

// Lost reports whether neither copy of the table could be read.
func (t *BlockTable) Lost() bool { return t.BadCopies == 2 }

func (t *BlockTable) count() int { return len(t.Blocks) - 1 }

// beginsBatch reports whether entry i lies between two batches, and not inside a large one.
func (t *BlockTable) beginsBatch(i int) bool {
	return i == 0 || t.Blocks[i].Begin.Offset > t.Blocks[i-1].Begin.Offset
}

// holding returns the entry of the block that holds a position of the plain segment.
func (t *BlockTable) holding(pos int64) int {
	return sort.Search(len(t.Blocks), func(i int) bool { return t.Blocks[i].Begin.Pos > pos }) - 1
}

// damage describes a table that has a bad copy.
func (t *BlockTable) damage(path string) Damage {
	what := "one copy of its table of blocks is bad"
	if t.Lost() {
		what = "both copies of its table of blocks are bad"
	}
	return Damage{File: path, From: t.Begin().Offset, To: t.Begin().Offset, What: what}
}

func tableBytes(entries int) int64 { return envelope.Overhead + 8*intsPerBlock*int64(entries) }

func encodeBlocks(blocks []Block) []byte {
	fields := make([]int64, 0, intsPerBlock*len(blocks))
	for _, b := range blocks {
		fields = append(fields, b.Begin.Offset, b.Begin.Pos, b.Begin.Time, b.FilePos, int64(b.CRC))
	}
	return envelope.SealInts(compressedMagic, fields...)
}

// withTrailer returns the bytes that follow the last block: the table again, and its length.
func withTrailer(table []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(table), uint32(len(table)))
}

// decodeBlocks decodes a table. It accepts the table only if each entry can follow the one before it.
func decodeBlocks(table []byte, base int64) ([]Block, error) {
	fields, err := envelope.OpenInts(compressedMagic, table, 2*intsPerBlock)
	if err != nil {
		return nil, err
	}
	blocks := make([]Block, len(fields)/intsPerBlock)
	for i := range blocks {
		f := fields[intsPerBlock*i:]
		blocks[i] = Block{Mark{f[0], f[1], f[2]}, f[3], uint32(f[4])}
		if i > 0 && !canFollow(blocks[i-1], blocks[i]) {
			return nil, envelope.ErrDamaged
		}
	}
	first, last := blocks[0], len(blocks)-1
	if first.Begin.Offset < 0 || base != AnyBase && first.Begin.Offset != base ||
		first.Begin.Pos != SegmentHeaderSize || first.FilePos != tableBytes(len(blocks)) ||
		blocks[last].Begin.Offset == blocks[last-1].Begin.Offset {
		return nil, envelope.ErrDamaged
	}
	return blocks, nil
}

func canFollow(a, b Block) bool {
	return b.Begin.Offset >= a.Begin.Offset && b.Begin.Offset < math.MaxInt64 &&
		b.Begin.Pos > a.Begin.Pos && b.Begin.Pos <= a.Begin.Pos+blockBytes &&
		b.FilePos > a.FilePos && b.FilePos <= a.FilePos+maxStoredBlock
}

// ReadBlockTable reads the table of a compressed segment of that size, which should begin at
// base. An error means that the file could not be examined, and never stands for damage.
func ReadBlockTable(f io.ReaderAt, size, base int64) (*BlockTable, error) {
	r := tableReader{file: vfs.Salvager{File: f}, size: size}
	first := r.read(0, r.lengthAt(4))
	secondLength := r.lengthAt(size - trailerBytes)
	second := r.read(size-trailerBytes-secondLength, secondLength)
	if r.err != nil {
		return nil, r.err
	}
	blocks, err := decodeBlocks(first, base)
	badCopies := 0
	switch {
	case errors.Is(err, envelope.ErrDamaged):
		blocks, err = decodeBlocks(second, base)
		badCopies = 1
	case err == nil && (!bytes.Equal(first, second) || size != blocks[len(blocks)-1].FilePos+secondLength+trailerBytes):
		badCopies = 1
	}
	if errors.Is(err, envelope.ErrDamaged) {
		return newBlockTable([]Block{{Begin: Mark{Offset: base, Pos: SegmentHeaderSize}}}, 2), nil
	}
	if err != nil {
		return nil, err
	}
	return newBlockTable(blocks, badCopies), nil
}

// tableReader reads the copies of a table. A damaged length may point anywhere, so it trusts no position.
type tableReader struct {
	file vfs.Salvager
	size int64
	err  error // of the first read that failed in a way that says nothing about the data
}

// read returns the bytes at pos, or nothing if a table could not lie there.
func (r *tableReader) read(pos, length int64) []byte {
	if r.err != nil || pos < 0 || length > maxTableBytes || pos+length > r.size {
		return nil
	}
	data := make([]byte, length)
	n, err := r.file.ReadAt(data, pos)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return data[:n]
}

func (r *tableReader) lengthAt(pos int64) int64 {
	data := r.read(pos, 4)
	if len(data) < 4 {
		return 0
	}
	return int64(binary.BigEndian.Uint32(data))
}
