package commitlog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// Why a segment stays plain for good.
var (
	errNotIntact      = errors.New("the segment is damaged")
	errWouldNotShrink = errors.New("the segment would not shrink")
)

// blocksPerStep is how much a compression does before it asks whether to go on.
const blocksPerStep = 16

// Compressor makes compressed segments, one at a time. It keeps a megabyte or two of buffers
// between segments, so drop it when none is left to compress.
type Compressor struct {
	encoder       *zstd.Encoder
	plain, stored []byte
}

// A compression is one file being made.
type compression struct {
	*Compressor
	source *Scanner // begins at the plain segment's first batch, and has that segment's end as its limit
	// proceed is called now and then with how many more bytes the disk may need. It may
	// wait, and its error ends the compression.
	proceed func(needed int64) error
}

// writeTo writes the compressed segment to an empty file, reads it back, and returns its size.
func (c compression) writeTo(f vfs.File) (size int64, err error) {
	blocks, err := c.cut()
	if err != nil {
		return 0, err
	}
	if size, err = c.writeBlocks(f, blocks); err != nil {
		return 0, err
	}
	return size, c.readBack(f, size, blocks)
}

// cut checks every batch of the source, and decides where each block begins. The last entry marks
// the source's end.
func (c compression) cut() (blocks []Block, err error) {
	sc := c.source
	for full := true; !sc.Done(); {
		at := sc.At
		if sc.Next() == nil {
			return nil, cmp.Or(sc.Err(), errNotIntact)
		}
		if !full && sc.At.Pos-blocks[len(blocks)-1].Begin.Pos <= blockBytes {
			continue
		}
		full = sc.At.Pos-at.Pos > blockBytes // a batch of several blocks shares none of them
		for ; at.Pos < sc.At.Pos; at.Pos += blockBytes {
			if err := c.step(len(blocks), 0); err != nil {
				return nil, err
			}
			blocks = append(blocks, Block{Begin: at})
		}
	}
	if len(blocks) == 0 {
		return nil, errWouldNotShrink
	}
	return append(blocks, Block{Begin: sc.At}), nil
}

// step is called before the work on each block.
func (c compression) step(block int, needed int64) error {
	if block%blocksPerStep != 0 {
		return nil
	}
	return c.proceed(needed)
}

// writeBlocks completes each entry of blocks. It gives up unless the file will be a tenth smaller than the source.
func (c compression) writeBlocks(f vfs.File, blocks []Block) (size int64, err error) {
	last := len(blocks) - 1
	pos, largest := tableBytes(len(blocks)), blocks[last].Begin.Pos/10*9
	ending := pos + trailerBytes
	for i := range blocks[:last] {
		if err := c.step(i, largest-pos); err != nil {
			return 0, err
		}
		if err := c.compress(blocks[i].Begin.Pos, blocks[i+1].Begin.Pos); err != nil {
			return 0, err
		}
		if pos+int64(len(c.stored))+ending > largest {
			return 0, errWouldNotShrink
		}
		if _, err := f.WriteAt(c.stored, pos); err != nil {
			return 0, err
		}
		blocks[i].FilePos, blocks[i].CRC = pos, record.Checksum(0, c.stored)
		pos += int64(len(c.stored))
	}
	blocks[last].FilePos = pos
	table := encodeBlocks(blocks)
	if _, err := f.WriteAt(withTrailer(table), pos); err != nil {
		return 0, err
	}
	_, err = f.WriteAt(table, 0)
	return pos + ending, err
}

// compress compresses the source's bytes from pos to end into c.stored.
func (c compression) compress(pos, end int64) (err error) {
	if c.encoder == nil {
		// The default level is about zstd's 3. The table has the checksums.
		c.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(blockBytes), zstd.WithEncoderCRC(false))
		if err != nil {
			return err
		}
	}
	plain := bytes.NewBuffer(c.plain[:0])
	if err := c.source.Copy(plain, pos, end); err != nil {
		return err
	}
	c.plain = plain.Bytes()
	c.stored = c.encoder.EncodeAll(c.plain, c.stored[:0])
	return nil
}

// readBack reads the new file as a consumer would, and checks each batch against its own checksum.
func (c compression) readBack(f vfs.File, size int64, blocks []Block) error {
	end := blocks[len(blocks)-1].Begin
	table, err := ReadBlockTable(f, size, blocks[0].Begin.Offset)
	if err != nil {
		return err
	}
	sc := table.NewScanner(f, end.Offset)
	defer sc.Close()
	for i, block := range blocks {
		if err := c.step(i, 0); err != nil {
			return err
		}
		for intact := true; intact && sc.At.Pos < block.Begin.Pos; {
			intact = sc.Next() != nil
		}
	}
	if table.BadCopies > 0 || sc.At != end {
		return cmp.Or(sc.Err(), fmt.Errorf("the compressed copy does not read back from offset %d on", sc.At.Offset))
	}
	return nil
}
