package cli

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

var errBadUTF16 = errors.New("the input has a UTF-16 byte-order mark but is not whole UTF-16 here (--format raw sends a file as it is)")

// chooseEncoding acts on a byte-order mark at the start of the input.
func (r *recordReader) chooseEncoding() error {
	var err error
	// A byte is awaited only while those before it fit the mark.
	startsWith := func(mark string) bool {
		for n := 1; n <= len(mark) && err == nil; n++ {
			var head []byte
			if head, err = r.in.Peek(n); string(head) != mark[:n] {
				return false
			}
		}
		return err == nil
	}
	decode := func(order binary.ByteOrder) {
		_, err = r.in.Discard(2)
		r.in = bufio.NewReaderSize(&utf16Reader{in: r.in, order: order}, inputBufferBytes)
	}
	switch {
	case startsWith(byteOrderMark):
		_, err = r.in.Discard(len(byteOrderMark))
	case startsWith("\xff\xfe"):
		if head, _ := r.in.Peek(min(4, r.in.Buffered())); string(head) == "\xff\xfe\x00\x00" {
			return errUTF32
		}
		decode(binary.LittleEndian)
	case startsWith("\xfe\xff"):
		decode(binary.BigEndian)
	case startsWith("\x00\x00\xfe\xff"):
		return errUTF32
	}
	if errors.Is(err, io.EOF) {
		r.done = r.in.Buffered() == 0
		return nil
	}
	return err
}

var errUTF32 = errors.New("the input is UTF-32: convert it with iconv -f UTF-32 -t UTF-8")

// utf16Reader turns UTF-16 into UTF-8. The decoder in x/text would replace
// what is malformed, and so alter a record in silence; this one stops.
type utf16Reader struct {
	in      *bufio.Reader
	order   binary.ByteOrder
	buf     [4096]byte
	pending []byte // decoded, in buf, and not yet read
	err     error
}

func (u *utf16Reader) Read(p []byte) (int, error) {
	if len(u.pending) == 0 {
		u.pending = u.buf[:0]
		// Wait for the first character only.
		for u.err == nil && len(u.pending) <= len(u.buf)-utf8.UTFMax && (len(u.pending) == 0 || u.in.Buffered() >= 2) {
			var r rune
			if r, u.err = u.character(); u.err == nil {
				u.pending = utf8.AppendRune(u.pending, r)
			}
		}
		if len(u.pending) == 0 {
			return 0, u.err
		}
	}
	n := copy(p, u.pending)
	u.pending = u.pending[n:]
	return n, nil
}

func (u *utf16Reader) character() (rune, error) {
	first, err := u.unit()
	if err != nil || !utf16.IsSurrogate(first) {
		return first, err
	}
	second, err := u.unit()
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if r := utf16.DecodeRune(first, second); r != utf8.RuneError {
		return r, nil
	}
	return 0, errBadUTF16
}

func (u *utf16Reader) unit() (rune, error) {
	b, err := u.in.Peek(2)
	if len(b) == 1 && errors.Is(err, io.EOF) {
		return 0, errBadUTF16
	}
	if err != nil {
		return 0, err
	}
	unit := rune(u.order.Uint16(b))
	_, err = u.in.Discard(2)
	return unit, err
}
