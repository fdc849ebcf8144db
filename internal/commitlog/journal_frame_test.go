package commitlog

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
)

const testTag = 0x1122334455667788

// frames encodes one frame for each size, with a run of one batch of that many records.
func frames(sizes ...int) (file []byte) {
	var builder frameBuilder
	var offset int64
	for index, size := range sizes {
		b := batch(0, 0, offset, size)
		b.Stamp(offset, today)
		offset = b.End()
		builder.reset()
		copy(builder.add(LogID{Topic: 7, Partition: 1}, offset, len(b)), b)
		_, data := builder.seal(testTag, int64(index), 0)
		file = append(file, data...)
	}
	return file
}

// found lists the frames that a reader finds, by index, and counts their intact batches.
func found(t *testing.T, file []byte) (indexes []int64, batches int) {
	r := &frameReader{file: vfs.Salvager{File: bytes.NewReader(file)}, size: int64(len(file)), tag: be.AppendUint64(nil, testTag)}
	for from := int64(0); ; {
		frame, ok := r.next(from)
		if !ok {
			return indexes, batches
		}
		for run := range frame.Runs() {
			for b := range run.Batches() {
				batches++
				if b.End() > run.End || run.Pos+run.Size > frame.Pos+frame.Size {
					t.Fatalf("a batch ends at %d, in the run %+v", b.End(), run)
				}
			}
		}
		indexes, from = append(indexes, frame.Index), frame.Index+1
	}
}

// The reader takes the file a window at a time, and a frame or a tag may straddle two.
func TestFramesAreFoundAfterAnyLengthOfGarbage(t *testing.T) {
	for garbage := fullFrame - 2*frameHeaderSize; garbage < fullFrame+frameHeaderSize; garbage++ {
		file := append(make([]byte, garbage), frames(1, 2)...)
		if indexes, batches := found(t, file); !slices.Equal(indexes, []int64{0, 1}) || batches != 2 {
			t.Fatalf("after %d bytes: frames %v, with %d batches", garbage, indexes, batches)
		}
	}
}

func TestFrameThatGoesBackIsIgnored(t *testing.T) {
	if indexes, _ := found(t, slices.Concat(frames(1, 1), frames(1, 1, 1))); !slices.Equal(indexes, []int64{0, 1, 2}) {
		t.Fatalf("frames %v", indexes)
	}
}

// FuzzFrames reads the bytes as they are, and again with the first frame's checksum made good, so that its table is believed.
func FuzzFrames(f *testing.F) {
	f.Add(frames(1, 3, 2))
	f.Add(frames(1)[:50])
	f.Fuzz(func(t *testing.T, file []byte) {
		found(t, file)
		if len(file) < frameHeaderSize {
			return
		}
		file = slices.Clone(file)
		size, table := int64(be.Uint32(file[4:])), int64(be.Uint32(file[32:]))*tableRowSize
		if table <= size && size <= int64(len(file)) {
			be.PutUint32(file, headerChecksum(file, file[size-table:size]))
			found(t, file)
		}
	})
}
