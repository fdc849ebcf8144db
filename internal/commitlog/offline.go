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

// DecodeIndex returns the size of an index file's segment, and its marks.
func DecodeIndex(file []byte) (size int64, index []Mark, err error) {
	fields, err := envelope.OpenInts(indexMagic, file, 4)
	if err != nil {
		return 0, nil, err
	}
	for f := fields[1:]; len(f) >= 3; f = f[3:] {
		index = append(index, Mark{f[0], f[1], f[2]})
	}
	return fields[0], index, nil
}

// BaseFromHeader is SegmentBase for a copy of a segment that has another name.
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
