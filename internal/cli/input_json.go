package cli

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/weirmq/weir"
)

const (
	// jsonExpansion is how many bytes of JSON one byte of a record can take: \u0000.
	jsonExpansion = 6
	// jsonFraming is a line's room for names and punctuation, with every header.
	jsonFraming = 64 << 10

	plainLinesHint = "without --format json, each JSON line is sent as it is"
)

// jsonObject holds the fields of an object that are still to be decoded.
type jsonObject map[string]json.RawMessage

func (r *recordReader) nextJSON() (weir.Record, error) {
	for {
		line, err := r.readLine(jsonExpansion*r.maxBytes + jsonFraming)
		if err != nil {
			return weir.Record{}, err
		}
		// Files joined with cat keep their marks.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))); len(line) > 0 {
			return decodeJSONRecord(line, r.warn)
		}
	}
}

// decodeJSONRecord reads what appendJSONRecord or kcat -J wrote.
func decodeJSONRecord(line []byte, warn func(string)) (rec weir.Record, err error) {
	var object jsonObject
	switch {
	case line[0] == '[':
		return rec, errors.New("expected one JSON object a line, not an array (jq -c '.[]' splits one)")
	case line[0] != '{':
		return rec, fmt.Errorf("expected a JSON object, not %.40q (%s)", line, plainLinesHint)
	}
	if err := json.Unmarshal(line, &object); err != nil {
		return rec, fmt.Errorf("not a whole JSON object: %w (jq -c puts each object on one line)", err)
	}
	var found bool
	if rec.Value, found, err = object.takeBytes("value", "value_base64", "payload"); err != nil {
		return rec, err
	} else if !found {
		return rec, fmt.Errorf(`the object has no "value" field (%s)`, plainLinesHint)
	}
	if rec.Key, _, err = object.takeBytes("key", "key_base64"); err != nil {
		return rec, err
	}
	if rec.Time, err = object.takeTime(); err != nil {
		return rec, err
	}
	if rec.Headers, err = decodeJSONHeaders(object["headers"]); err != nil {
		return rec, fmt.Errorf("headers: %w", err)
	}
	for _, known := range []string{"headers", "topic", "partition", "offset", "tstype", "broker"} {
		delete(object, known)
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		warn(fmt.Sprintf("the field %.40q is not part of a record and is left out (%s)", name, plainLinesHint))
	}
	return rec, nil
}

// take removes the one of names that is present. A null gives way to another.
func (o jsonObject) take(names ...string) (name string, raw json.RawMessage, err error) {
	for _, n := range names {
		value, present := o[n]
		delete(o, n)
		switch {
		case !present:
		case isNull(raw):
			name, raw = n, value
		case !isNull(value):
			return "", nil, fmt.Errorf("the object has both %q and %q: keep one", name, n)
		}
	}
	return name, raw, nil
}

func isNull(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

func (o jsonObject) takeBytes(names ...string) (b []byte, found bool, err error) {
	name, raw, err := o.take(names...)
	if err != nil || name == "" {
		return nil, false, err
	}
	if b, err = decodeJSONBytes(raw); err == nil && b != nil && strings.HasSuffix(name, "_base64") {
		b, err = base64.RawStdEncoding.AppendDecode([]byte{}, bytes.TrimRight(b, "=\r\n"))
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", name, err)
	}
	return b, true, nil
}

// takeTime reads RFC 3339 text, or Unix milliseconds as kcat writes in "ts"
// and rpk in "timestamp".
func (o jsonObject) takeTime() (time.Time, error) {
	name, raw, err := o.take("time", "ts", "timestamp")
	if err != nil || isNull(raw) {
		return time.Time{}, err
	}
	if ms, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		if name != "ts" && ms >= 1e8 && ms < 1e11 {
			return time.Time{}, fmt.Errorf("%s: %d looks like seconds: give Unix milliseconds, or text like 2026-03-01T09:00:00Z", name, ms)
		}
		return time.UnixMilli(ms), nil
	}
	t, err := parseZonedTime(strings.Trim(string(raw), `"`))
	if err != nil {
		return t, fmt.Errorf("%s: %.40s is not a time with a zone, like \"2026-03-01T09:00:00Z\", or Unix milliseconds", name, raw)
	}
	return t, nil
}

// decodeJSONHeaders reads [{"key":k,"value":v}], or kcat's [k,v,k,v], {k:v} or {k:[v,v]}.
func decodeJSONHeaders(raw json.RawMessage) ([]weir.Header, error) {
	if isNull(raw) {
		return nil, nil
	}
	if raw[0] == '{' {
		return decodeHeaderMap(raw)
	}
	const shape = `expected a list like [{"key":"k","value":"v"}]`
	var items []json.RawMessage
	if json.Unmarshal(raw, &items) != nil {
		return nil, errors.New(shape)
	}
	var headers []weir.Header
	for len(items) > 0 {
		var pair jsonObject
		if items[0][0] == '"' && len(items) > 1 {
			pair, items = jsonObject{"key": items[0], "value": items[1]}, items[2:]
		} else if json.Unmarshal(items[0], &pair) == nil {
			items = items[1:]
		}
		key, _, keyErr := pair.takeBytes("key", "key_base64")
		value, _, valueErr := pair.takeBytes("value", "value_base64")
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		if key == nil || len(pair) > 0 {
			return nil, errors.New(shape)
		}
		headers = append(headers, weir.Header{Key: string(key), Value: value})
	}
	return headers, nil
}

// decodeHeaderMap walks the object by tokens, as a map would lose the headers' order.
func decodeHeaderMap(raw json.RawMessage) ([]weir.Header, error) {
	dec := json.NewDecoder(bytes.NewReader(raw))
	if _, err := dec.Token(); err != nil {
		return nil, err
	}
	var headers []weir.Header
	for dec.More() {
		from := dec.InputOffset()
		if _, err := dec.Token(); err != nil {
			return nil, err
		}
		name, err := decodeJSONBytes(bytes.TrimLeft(raw[from:dec.InputOffset()], ", \t\r\n"))
		if err != nil {
			return nil, err
		}
		var one json.RawMessage
		if err := dec.Decode(&one); err != nil {
			return nil, err
		}
		var values []json.RawMessage
		if isNull(one) || json.Unmarshal(one, &values) != nil {
			values = []json.RawMessage{one}
		}
		for _, v := range values {
			value, err := decodeJSONBytes(v)
			if err != nil {
				return nil, err
			}
			headers = append(headers, weir.Header{Key: string(name), Value: value})
		}
	}
	return headers, nil
}

// decodeJSONBytes turns a valid JSON value into bytes: nil for null, the
// content of a string, and the text of anything else. kcat writes bytes that
// are not UTF-8 as they are, and encoding/json would replace them.
func decodeJSONBytes(raw json.RawMessage) ([]byte, error) {
	if isNull(raw) {
		return nil, nil
	}
	if raw[0] != '"' {
		return raw, nil
	}
	s := raw[1 : len(raw)-1]
	out := s[:0:0]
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
