package recordtext

import (
	"bufio"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// newTextReader drops a byte-order mark, and decodes UTF-16 that has one. All
// other bytes pass unchanged.
func newTextReader(in io.Reader, bufferBytes int) io.Reader {
	// The decoder reads 4 KiB at a time, and the size of each read of in is the size of a batch.
	buffered := bufio.NewReaderSize(in, bufferBytes)
	return transform.NewReader(buffered, &promptDecoder{Transformer: unicode.BOMOverride(transform.Nop)})
}

// promptDecoder keeps a first line of one character from being held back.
// BOMOverride waits for three bytes, and a typed "a\n" has only two.
type promptDecoder struct {
	transform.Transformer
	started bool // some input has been consumed
}

func (d *promptDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	shortFirstLine := !d.started && len(src) == 2 && src[1] == '\n'
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF || shortFirstLine)
	d.started = d.started || nSrc > 0
	return nDst, nSrc, err
}
