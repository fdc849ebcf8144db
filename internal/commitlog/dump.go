package commitlog

import (
	"io"

	"github.com/weirmq/weir/internal/envelope"
)

// What `weir dump` shows of a file, beyond what a Log needs from it.

// CheckpointCopy decodes copy 0 or 1 of a checkpoint file.
func CheckpointCopy(file []byte, n int) (Checkpoint, error) {
	return decodeCheckpoint(file[min(n*secondCopy, len(file)):])
}

// BaseFromHeader reads a segment's first offset from its header. It is for a renamed copy, where
// SegmentBase cannot help.
func BaseFromHeader(f io.ReaderAt) (int64, error) {
	header, err := io.ReadAll(io.NewSectionReader(f, 0, 512))
	if err != nil {
		return 0, err
	}
	fields, err := envelope.OpenInts(segmentMagic, header, 2)
	if err != nil {
		return 0, err
	}
	return fields[0], nil
}
