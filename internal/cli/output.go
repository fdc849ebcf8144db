package cli

import (
	"fmt"
	"io"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/recordtext"
)

// The forms of records on input and output.
const (
	formatLines = recordtext.Lines
	formatJSON  = recordtext.JSON
	formatRaw   = recordtext.Raw
)

const outputBufferBytes = 64 << 10

// recordWriter prints messages. It keeps nothing back between calls, so a
// message that write has accepted may be committed.
type recordWriter struct {
	out       io.Writer
	format    string
	separator []byte // -K; nil: keys are not shown
	terminal  bool   // escape users' bytes
	attempts  bool   // JSON says which attempt each record is at
	buf       []byte
}

func (w *recordWriter) write(messages []weir.Message) error {
	for i := range messages {
		w.append(&messages[i])
		if len(w.buf) >= outputBufferBytes || i == len(messages)-1 {
			_, err := w.out.Write(w.buf)
			w.buf = w.buf[:0]
			if err != nil {
				return fmt.Errorf("cannot write the output: %w", err)
			}
		}
	}
	return nil
}

func (w *recordWriter) append(m *weir.Message) {
	switch w.format {
	case formatJSON:
		w.buf = recordtext.AppendJSON(w.buf, m)
		if w.attempts {
			w.buf = fmt.Appendf(w.buf[:len(w.buf)-len("}")], `,"attempt":%d}`, m.Attempt)
		}
		w.buf = append(w.buf, '\n')
	case formatRaw:
		w.appendData(m.Value, "\t\n")
	default:
		if w.separator != nil {
			w.appendData(m.Key, "\t")
			w.buf = append(w.buf, w.separator...)
		}
		w.appendData(m.Value, "\t")
		w.buf = append(w.buf, '\n')
	}
}

func (w *recordWriter) appendData(data []byte, keep string) {
	if w.terminal {
		w.buf = appendEscaped(w.buf, data, keep)
	} else {
		w.buf = append(w.buf, data...)
	}
}
