package cli

// This file takes apart text that json.Valid has accepted. Decoding it with
// encoding/json would lose what a record must keep: the order of headers, and
// bytes that are not UTF-8, which kcat writes as they are.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonObject is an object's fields, in order.
type jsonObject []jsonField

type jsonField struct {
	name  []byte
	value json.RawMessage
}

func isNull(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

func splitJSONObject(raw json.RawMessage) (jsonObject, error) {
	items := splitJSON(raw)
	object := make(jsonObject, len(items)/2)
	for i := range object {
		name, err := decodeJSONBytes(items[2*i])
		if err != nil {
			return nil, err
		}
		object[i] = jsonField{name, items[2*i+1]}
	}
	return object, nil
}

// splitJSON returns an array's items, or an object's names and values in turn.
func splitJSON(raw json.RawMessage) []json.RawMessage {
	items := make([]json.RawMessage, 0, 16)
	for i, start, depth := 1, 1, 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			for i++; raw[i] != '"'; i++ {
				if raw[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',', ':':
			if depth == 0 {
				if item := bytes.TrimSpace(raw[start:i]); len(item) > 0 {
					items = append(items, item)
				}
				start = i + 1
			} else if raw[i] == '}' || raw[i] == ']' {
				depth--
			}
		}
	}
	return items
}

// decodeJSONBytes turns a valid JSON value into bytes: nil for null, the
// content of a string, and the text of anything else.
func decodeJSONBytes(raw json.RawMessage) ([]byte, error) {
	if isNull(raw) {
		return nil, nil
	}
	if raw[0] != '"' {
		return raw, nil
	}
	s := raw[1 : len(raw)-1]
	if bytes.IndexByte(s, '\\') < 0 {
		return s, nil
	}
	out := make([]byte, 0, len(s))
	for {
		plain, rest, escaped := bytes.Cut(s, []byte(`\`))
		if out = append(out, plain...); !escaped {
			return out, nil
		}
		if rest[0] != 'u' {
			out = append(out, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, rest[0])])
			s = rest[1:]
			continue
		}
		r := hexRune(rest[1:5])
		if s = rest[5:]; utf16.IsSurrogate(r) {
			if !bytes.HasPrefix(s, []byte(`\u`)) || utf16.DecodeRune(r, hexRune(s[2:6])) == utf8.RuneError {
				return nil, fmt.Errorf(`\%s is half of a character (bytes that are not text go in value_base64 or key_base64)`, rest[:5])
			}
			r, s = utf16.DecodeRune(r, hexRune(s[2:6])), s[6:]
		}
		out = utf8.AppendRune(out, r)
	}
}

// hexRune reads four digits that the JSON parser has already checked.
func hexRune(digits []byte) rune {
	n, _ := strconv.ParseUint(string(digits), 16, 16)
	return rune(n)
}
