package commitlog

import (
	"bytes"
	"encoding/hex"
	"reflect"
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

func firstFrame(file []byte) (Frame, bool) {
	r := &frameReader{file: vfs.Salvager{File: bytes.NewReader(file)}, size: int64(len(file))}
	return r.frameAt(0)
}

// The bytes are those of the example in docs/storage.md.
func TestFrameIsLaidOutAsDocumented(t *testing.T) {
	const (
		header = "4cc658fb000000705ca1ab1e0ddba1150000000000000000000000000000000000000001b4ca7cd9"
		run    = "c46165240000003000000000000000000000019b76daa8000000000000000000000000000000000100001568656c6c6f"
		table  = "0123456789abcdef00000001000000300000000000000001"
	)
	b, err := hex.DecodeString(run)
	check(t, err)
	var builder frameBuilder
	builder.reset()
	copy(builder.add(LogID{Topic: 0x0123456789abcdef, Partition: 1}, 1, len(b)), b)
	_, data := builder.seal(0x5ca1ab1e0ddba115, 0, 0)
	if got := hex.EncodeToString(data); got != header+run+table {
		t.Fatalf("the frame is\n%s, want\n%s", got, header+run+table)
	}
}

func TestFrameIsReadAsItWasSealed(t *testing.T) {
	var builder frameBuilder
	builder.reset()
	copy(builder.add(logA, 1, 3), "one")
	copy(builder.add(logB, 9, 3), "two")
	sealed, data := builder.seal(testTag, 5, 6)
	want := Frame{Size: int64(len(data)), Index: 5, Term: 6, Intact: true, runs: []byte("onetwo"), table: data[len(data)-2*tableRowSize:]}
	if !reflect.DeepEqual(sealed, want) {
		t.Errorf("seal returned\n%+v, want\n%+v", sealed, want)
	}
	if read, ok := firstFrame(append(data, "more"...)); !ok || !reflect.DeepEqual(read, want) {
		t.Errorf("frameAt returned %v and\n%+v, want\n%+v", ok, read, want)
	}
}

func TestFrameWithDamagedRunsKeepsItsTable(t *testing.T) {
	good := frames(1)
	for pos := range good {
		bad := slices.Clone(good)
		bad[pos] ^= 0x40
		frame, ok := firstFrame(bad)
		inRuns := frameHeaderSize <= pos && pos < len(good)-tableRowSize
		if inRuns && (!ok || frame.Intact) {
			t.Fatalf("byte %d, in the runs, is damaged: found is %v and Intact is %v, want true and false", pos, ok, frame.Intact)
		}
		if !inRuns && ok {
			t.Fatalf("byte %d, in the header or the table, is damaged, and the frame was believed", pos)
		}
	}
}

func TestFrameThatIsCutShortIsNoFrame(t *testing.T) {
	good := frames(1)
	for size := range good {
		if _, ok := firstFrame(good[:size]); ok {
			t.Fatalf("%d bytes of %d were taken for a frame", size, len(good))
		}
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
