package recordtext

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weir"
)

// AppendJSON appends m as one object, which is safe to show on a terminal.
func AppendJSON(b []byte, m *weir.Message) []byte {
	b = AppendJSONBytes(append(b, '{'), "topic", []byte(m.Topic))
	b = strconv.AppendInt(append(b, `,"partition":`...), int64(m.Partition), 10)
	b = strconv.AppendInt(append(b, `,"offset":`...), m.Offset, 10)
	b = appendJSONTime(append(b, `,"time":`...), m.Time)
	b = appendJSONTime(append(b, `,"append_time":`...), m.AppendTime)
	b = AppendJSONBytes(append(b, ','), "key", m.Key)
	b = AppendJSONBytes(append(b, ','), "value", m.Value)
	return append(AppendJSONHeaders(append(b, `,"headers":`...), m.Headers), '}')
}

// appendJSONTime appends t as a string, or in Unix milliseconds if RFC 3339 cannot hold its year.
func appendJSONTime(b []byte, t time.Time) []byte {
	if year := t.UTC().Year(); year < 0 || year > 9999 {
		return strconv.AppendInt(b, t.UnixMilli(), 10)
	}
	return append(AppendTime(append(b, '"'), t), '"')
}

// AppendJSONHeaders appends headers as a list of objects.
func AppendJSONHeaders(b []byte, headers []weir.Header) []byte {
	b = append(b, '[')
	for i, h := range headers {
		if i > 0 {
			b = append(b, ',')
		}
		b = AppendJSONBytes(append(b, '{'), "key", append([]byte{}, h.Key...))
		b = AppendJSONBytes(append(b, ','), "value", h.Value)
		b = append(b, '}')
	}
	return append(b, ']')
}

// AppendTime writes a fixed number of digits, so that times sort as text.
func AppendTime(b []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(b, "2006-01-02T15:04:05.000Z")
}

// AppendJSONBytes appends a field that holds data: as a string if it is UTF-8,
// and otherwise in base64 under name_base64.
func AppendJSONBytes(b []byte, name string, data []byte) []byte {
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
		case UnsafeRune(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = append(b, data[i:i+size]...)
		}
		i += size
		plain = i
	}
	return append(append(b, data[plain:]...), '"')
}

// UnsafeRune reports whether r can move a terminal's cursor, start an escape
// sequence or reorder the text around it.
func UnsafeRune(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
