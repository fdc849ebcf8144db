package cli

import (
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir"
)

const outputBufferBytes = 64 << 10

// recordWriter prints messages. It keeps nothing back between calls, so a
// message that write has accepted may be committed.
type recordWriter struct {
	out       io.Writer
	format    string
	separator []byte // -K; nil: keys are not shown
	terminal  bool   // escape users' bytes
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
		w.buf = append(appendJSONRecord(w.buf, m), '\n')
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

// appendJSONRecord appends m as one object, which is safe to show on a terminal.
func appendJSONRecord(b []byte, m *weir.Message) []byte {
	b = appendJSONBytes(append(b, '{'), "topic", []byte(m.Topic))
	b = strconv.AppendInt(append(b, `,"partition":`...), int64(m.Partition), 10)
	b = strconv.AppendInt(append(b, `,"offset":`...), m.Offset, 10)
	b = append(b, `,"time":`...)
	if t := m.Time.UTC(); t.Year() >= 0 && t.Year() <= 9999 {
		b = append(appendTime(append(b, '"'), t), '"')
	} else {
		b = strconv.AppendInt(b, t.UnixMilli(), 10) // beyond RFC 3339
	}
	b = appendJSONBytes(append(b, ','), "key", m.Key)
	b = appendJSONBytes(append(b, ','), "value", m.Value)
	return append(appendJSONHeaders(append(b, `,"headers":`...), m.Headers), '}')
}

func appendJSONHeaders(b []byte, headers []weir.Header) []byte {
	b = append(b, '[')
	for i, h := range headers {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendJSONBytes(append(b, '{'), "key", append([]byte{}, h.Key...))
		b = appendJSONBytes(append(b, ','), "value", h.Value)
		b = append(b, '}')
	}
	return append(b, ']')
}

// appendTime writes a fixed number of digits, so that times sort as text.
func appendTime(b []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(b, "2006-01-02T15:04:05.000Z")
}

// appendJSONBytes appends a field that holds data: as a string if it is UTF-8,
// and otherwise in base64 under name_base64.
func appendJSONBytes(b []byte, name string, data []byte) []byte {
	b = append(append(b, '"'), name...)
	switch {
	case data == nil:
		return append(b, `":null`...)
	case !utf8.Valid(data):
		return append(base64.StdEncoding.AppendEncode(append(b, `_base64":"`...), data), '"')
	}
	b = append(b, `":"`...)
	plain := 0 // where the bytes begin that need no escape
	for i := 0; i < len(data); {
		if c := data[i]; c >= ' ' && c < 0x7f && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		b = append(b, data[plain:i]...)
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\n':
			b = append(b, `\n`...)
		case r == '\t':
			b = append(b, `\t`...)
		case unsafeRune(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = append(b, data[i:i+size]...)
		}
		i += size
		plain = i
	}
	return append(append(b, data[plain:]...), '"')
}
