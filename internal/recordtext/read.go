// Package recordtext is records as text: the lines and JSON that `weir produce` reads,
// and the JSON that `weir consume` writes. The HTTP listener uses the same code.
package recordtext

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/units"
)

// The forms of records on input and output.
const (
	Lines = "lines"
	JSON  = "json"
	Raw   = "raw"
)

const (
	inputBufferBytes = 256 << 10
	byteOrderMark    = "\ufeff"
)

// Form says how a file becomes records.
type Form struct {
	Format    string
	Separator []byte        // between a line's key and its value; nil: lines have no key
	Key       []byte        // for records that bring none
	Headers   []weir.Header // added to each record's own
	MaxBytes  int           // the broker's max-record-bytes
	// Warn is told of input that is accepted but may not be what was meant.
	Warn func(message string)
	// BufferBytes is the most that one read asks for. The default suits a file.
	BufferBytes int
}

// ErrTooLong is inside the error for a record that is over Form.MaxBytes.
var ErrTooLong = errors.New("too long")

// Reader decodes the records of one file. It never reads ahead of the
// line it returns, so that a typed line is not held back.
type Reader struct {
	Form
	in   *bufio.Reader
	long []byte // collects a line that does not fit in's buffer
	line int    // number of the last line read, or being read
	done bool
}

// NewReader reads records of that form from in.
func NewReader(in io.Reader, form Form) *Reader {
	bufferBytes := cmp.Or(form.BufferBytes, inputBufferBytes)
	if form.Format != Raw {
		in = newTextReader(in, bufferBytes)
	}
	return &Reader{Form: form, in: bufio.NewReaderSize(in, bufferBytes)}
}

// Line is the number of the last record's line. After an error it is the line at fault, or 0 for none.
func (r *Reader) Line() int { return r.line }

// Next returns the next record, whose bytes are good until the following call, or io.EOF.
func (r *Reader) Next() (rec weir.Record, err error) {
	switch r.Format {
	case Raw:
		rec.Value, err = r.readAll()
	case JSON:
		rec, err = r.nextJSON()
	default:
		rec, err = r.nextLine()
	}
	if err != nil {
		return weir.Record{}, err
	}
	if rec.Key == nil {
		rec.Key = r.Key
	}
	if rec.Headers == nil {
		rec.Headers = r.Headers
	} else {
		rec.Headers = append(rec.Headers, r.Headers...)
	}
	// The client checks these too, but only after later lines have been sent.
	size := len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		size += len(h.Key) + len(h.Value)
	}
	switch {
	case size > r.MaxBytes:
		return weir.Record{}, r.tooLong()
	case len(rec.Headers) > limits.Headers:
		return weir.Record{}, fmt.Errorf("the record has %d headers, and the limit is %d", len(rec.Headers), limits.Headers)
	}
	return rec, nil
}

func (r *Reader) tooLong() error {
	return fmt.Errorf("%w: the broker takes records of up to %s (raise it with weir serve --max-record-bytes)",
		ErrTooLong, units.FormatSize(int64(r.MaxBytes)))
}

func (r *Reader) readAll() ([]byte, error) {
	if r.done {
		return nil, io.EOF
	}
	r.done = true
	value, err := io.ReadAll(io.LimitReader(r.in, int64(r.MaxBytes)+1))
	if value == nil {
		value = []byte{} // an empty file is an empty value, not a null
	}
	return value, err
}

func (r *Reader) nextLine() (weir.Record, error) {
	for {
		line, err := r.readLine(r.MaxBytes + len(r.Separator))
		if err != nil || r.Separator == nil {
			return weir.Record{Value: line}, err
		}
		if key, value, found := bytes.Cut(line, r.Separator); found {
			return weir.Record{Key: key, Value: value}, nil
		}
		// A line of spaces cannot be a record here, and looks empty in an editor.
		if len(bytes.TrimSpace(line)) > 0 {
			return weir.Record{}, fmt.Errorf("no key separator %q in %.40q (add it, or leave out -K)", r.Separator, line)
		}
	}
}

// readLine returns the next line that is not empty, without its ending. It
// gives up on one that is well over limit, so that memory stays bounded.
func (r *Reader) readLine(limit int) ([]byte, error) {
	if r.line == 0 { // input that cannot be read at all has no line at fault
		if _, err := r.in.Peek(1); err != nil {
			return nil, err
		}
	}
	for !r.done {
		r.line++
		line, err := r.in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			for r.long = r.long[:0]; errors.Is(err, bufio.ErrBufferFull); line, err = r.in.ReadSlice('\n') {
				r.keepPiece(line, limit)
				if len(r.long) > limit+len("\r") {
					return nil, r.tooLong()
				}
			}
			r.keepPiece(line, limit)
			line = r.long
		}
		switch {
		case err == nil:
			line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
		case errors.Is(err, io.EOF):
			r.done = true // a terminal would wait for a second Ctrl-D
		default:
			return nil, err
		}
		if r.line == 1 {
			r.checkFirstLine(line)
		}
		if len(line) > 0 {
			return line, nil
		}
	}
	return nil, io.EOF
}

// keepPiece adds to a line that is longer than the buffer. The room doubles, as far as the
// limit: append's smaller steps would leave four times the line as garbage.
func (r *Reader) keepPiece(piece []byte, limit int) {
	if have := len(r.long); have+len(piece) > cap(r.long) {
		r.long = slices.Grow(r.long, max(len(piece), min(have, limit-have)))
	}
	r.long = append(r.long, piece...)
}

// checkFirstLine warns of text whose lines will not be found as its writer sees them.
func (r *Reader) checkFirstLine(line []byte) {
	switch {
	case len(line) >= 4 && (line[0] == 0 && line[2] == 0 && line[1] != 0 || line[1] == 0 && line[3] == 0 && line[0] != 0):
		r.Warn("the input looks like UTF-16 without a byte-order mark, which is not decoded; convert it with iconv")
	case r.done && bytes.ContainsRune(line, '\r'):
		r.Warn(`the input has CR but no LF, so it is all one line; convert it with tr '\r' '\n'`)
	}
}
