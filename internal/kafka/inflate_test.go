package kafka

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/weirmq/weir/internal/broker"
)

// zstdDeclaring compresses as a stream, and declares a window of 2^log bytes.
// The reference encoder declares 2^25 at level 20, and 2^27 at level 22.
func zstdDeclaring(log byte) compressor {
	return compressor{"zstd", codecZstd, func(data []byte) []byte {
		var out bytes.Buffer
		w, _ := zstd.NewWriter(&out, zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(1)) // the options are valid
		_, err := w.Write(data)
		if err != nil || w.Flush() != nil || w.Close() != nil { // after a Flush, the frame cannot state its size
			panic("cannot compress")
		}
		out.Bytes()[5] = (log - 10) << 3
		return out.Bytes()
	}}
}

func TestASmallBatchWithALargeZstdWindowIsAccepted(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c := r.dial()
	for _, log := range []byte{25, 27, 31, 41} {
		batch := kafkaBatch(values(3, 10), zstdDeclaring(log).apply)
		used := allocated(func() { equal(t, "code", c.produce("orders", batch).ErrorCode, 0) })
		if used > 4<<20 {
			t.Errorf("a window of 2^%d took %d bytes", log, used)
		}
	}
}

func TestTheLimitIsOnWhatABatchInflatesTo(t *testing.T) {
	const limit = 300_000 // not the size of any window
	wideZstd := zstdDeclaring(27).compress
	skippable := []byte("\x50\x2a\x4d\x18\x02\x00\x00\x00hi")
	for _, c := range []compressor{
		zstdDeclaring(27),
		{"zstd in several frames", codecZstd, func(data []byte) []byte {
			half := len(data) / 2
			return slices.Concat(wideZstd(data[:half]), skippable, wideZstd(data[half:]))
		}},
		{"lz4 with its largest blocks", codecLZ4, streamed(func(w io.Writer) io.WriteCloser {
			z := lz4.NewWriter(w)
			check(t, z.Apply(lz4.BlockSizeOption(lz4.Block4Mb), lz4.CompressionLevelOption(lz4.Level9)))
			return z
		})},
		{"gzip at its best", codecGzip, streamed(func(w io.Writer) io.WriteCloser {
			z, _ := gzip.NewWriterLevel(w, gzip.BestCompression) // the level is valid
			return z
		})},
		{"snappy in one block", codecSnappy, func(data []byte) []byte { return snappy.Encode(nil, data) }},
	} {
		for size, want := range map[int]error{10: nil, limit: nil, limit + 1: errInflated, 100 * limit: errInflated} {
			plain := bytes.Repeat([]byte("abcdefg"), size)[:size]
			compressed := c.compress(plain)
			used := allocated(func() {
				out, err := new(inflater).inflate(int(c.codec), compressed, limit)
				equal(t, c.name, err, want)
				equal(t, c.name+" is intact", err != nil || bytes.Equal(out, plain), true)
			})
			if used > 12<<20 { // lz4 has two blocks of 4 MiB
				t.Errorf("%s: %d bytes took %d", c.name, size, used)
			}
		}
	}
}

func TestAZstdFrameThatIsCutShortIsRefused(t *testing.T) {
	whole := zstdDeclaring(27).compress([]byte("two teas"))
	for size := 5; size < len(whole); size++ {
		_, err := new(inflater).inflate(codecZstd, slices.Clone(whole[:size]), 1<<20)
		if err == nil {
			t.Errorf("%d of %d bytes were accepted", size, len(whole))
		}
	}
}
