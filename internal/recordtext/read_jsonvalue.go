package recordtext

// This file reads JSON values with jsontext. Unmarshalling them would lose what
// a record must keep: the order of headers, repeated names, and bytes that are
// not UTF-8, which kcat writes as they are.

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirmq/weir/internal/limits"
)

// maxItems bounds the memory that one line takes to decode. A record with every
// header that it may have needs a quarter of it.
const maxItems = 8 * limits.Headers

var errTooManyItems = fmt.Errorf("too many fields or headers: a record has at most %d headers", limits.Headers)

// jsonObject is an object's fields, in order.
type jsonObject []jsonField

type jsonField struct {
	name  []byte
	value jsontext.Value
}

func isNull(raw jsontext.Value) bool { return raw == nil || string(raw) == "null" }

func splitJSONObject(raw jsontext.Value) (jsonObject, error) {
	items, err := splitJSON(raw)
	if err != nil {
		return nil, err
	}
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
func splitJSON(raw jsontext.Value) ([]jsontext.Value, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if _, err := decoder.ReadToken(); err != nil {
		return nil, err
	}
	items := make([]jsontext.Value, 0, 16)
	for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		if len(items) == maxItems {
			return nil, errTooManyItems
		}
		item, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		// The decoder's slice is good only until its next call, so take the same bytes from raw.
		end := int(decoder.InputOffset())
		items = append(items, raw[end-len(item):end])
	}
	return items, nil
}

// decodeJSONBytes turns a valid JSON value into bytes: nil for null, the
// content of a string, and the text of anything else.
func decodeJSONBytes(raw jsontext.Value) ([]byte, error) {
	if isNull(raw) {
		return nil, nil
	}
	if raw.Kind() != '"' {
		return raw, nil
	}
	content := raw[1 : len(raw)-1]
	if bytes.IndexByte(content, '\\') < 0 {
		return content, nil
	}
	return unescapeJSON(content)
}

// unescapeJSON decodes the escapes in a string's content. AppendUnquote would
// replace each byte that is not UTF-8, so it is given only the text between such bytes.
func unescapeJSON(content []byte) ([]byte, error) {
	out := make([]byte, 0, len(content))
	var quoted []byte
	for len(content) > 0 {
		n := validUTF8Prefix(content)
		if n == 0 {
			out = append(out, content[0])
			content = content[1:]
			continue
		}
		quoted = append(quoted[:0], '"')
		quoted = append(quoted, content[:n]...)
		quoted = append(quoted, '"')
		var err error
		if out, err = jsontext.AppendUnquote(out, quoted); err != nil {
			return nil, fmt.Errorf("%w (bytes that are not text go in value_base64 or key_base64)", err)
		}
		content = content[n:]
	}
	return out, nil
}

// validUTF8Prefix is how many bytes at the start of b are UTF-8.
func validUTF8Prefix(b []byte) int {
	n := 0
	for n < len(b) {
		r, size := utf8.DecodeRune(b[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return n
}
