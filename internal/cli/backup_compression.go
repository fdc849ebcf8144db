package cli

// An archive is compressed as its file's name says, and inflated as its first
// bytes say, so that restore needs no name.

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir"
)

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"

	// zstdWindow bounds the memory that a file can ask for. The zstd command has the same bound.
	zstdWindow = 128 << 20
)

// newCompressor returns the compressor that a file's name asks for, or nil if it asks for none.
func newCompressor(name string, file io.Writer) (io.WriteCloser, error) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".gz", ".tgz":
		return gzip.NewWriter(file), nil
	case ".zst", ".zstd":
		// One core and a small window, since the broker may be on the same small box.
		return zstd.NewWriter(file, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	}
	return nil, nil
}

// writeCompressed has write fill a file, through the compressor that name asks for.
// Like write, it returns weir.ErrDamaged only if the file is whole.
func writeCompressed(name string, file io.Writer, write func(io.Writer) error) error {
	compressor, err := newCompressor(name, file)
	if err != nil {
		return err
	}
	if compressor == nil {
		return write(file)
	}
	err = write(compressor)
	if err != nil && !errors.Is(err, weir.ErrDamaged) {
		return err
	}
	if closeErr := compressor.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

// inflate returns the archive in a file, which may be plain, gzip or zstd.
// Closing it frees the decoder, and leaves the file open.
func inflate(file io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReader(file)
	head, err := in.Peek(len(zstdMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		decoder, err := gzip.NewReader(in)
		if err != nil {
			return nil, nameDamage("gzip", err)
		}
		return inflater{decoder, "gzip"}, nil
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		if err != nil {
			return nil, err
		}
		return inflater{decoder.IOReadCloser(), "zstd"}, nil
	}
	return io.NopCloser(in), nil
}

// An inflater is a decoder whose errors say what is wrong with the file.
type inflater struct {
	io.ReadCloser
	codec string
}

func (r inflater) Read(buf []byte) (int, error) {
	n, err := r.ReadCloser.Read(buf)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, nameDamage(r.codec, err)
}

// nameDamage explains a decoder's error, unless that came from reading the file.
func nameDamage(codec string, err error) error {
	switch {
	case errors.As(err, new(*fs.PathError)):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("the %s data is cut short: copy the file again, or take another backup", codec)
	}
	return fmt.Errorf("the %s data is damaged: %w", codec, err)
}

// sizeOnDisk says what a compressed backup of that many bytes takes, and is otherwise empty.
func sizeOnDisk(name string, archived int64) string {
	info, err := os.Stat(name)
	if name == "-" || err != nil || !info.Mode().IsRegular() || info.Size() == archived {
		return ""
	}
	return ", compressed to " + formatSize(info.Size())
}
