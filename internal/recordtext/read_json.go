package recordtext

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/units"
)

const (
	// jsonExpansion is how many bytes of JSON one byte of a record can take: \u0000.
	jsonExpansion = 6
	// jsonFraming is a line's room for names and punctuation, with every header.
	jsonFraming = 64 << 10

	plainLinesHint = "without --format json, each JSON line is sent as it is"
)

func (r *Reader) nextJSON() (weir.Record, error) {
	for {
		line, err := r.readLine(jsonExpansion*r.MaxBytes + jsonFraming)
		if err != nil {
			return weir.Record{}, err
		}
		// Files joined with cat keep their marks.
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
		if len(line) > 0 {
			return decodeJSONRecord(line, r.Warn)
		}
	}
}

// decodeJSONRecord reads what AppendJSON or kcat -J wrote.
func decodeJSONRecord(line []byte, warn func(string)) (rec weir.Record, err error) {
	switch {
	case line[0] == '[':
		return rec, errors.New("expected one JSON object a line, not an array (jq -c '.[]' splits one)")
	case line[0] != '{':
		return rec, fmt.Errorf("expected a JSON object, not %.40q (%s)", line, plainLinesHint)
	}
	if !json.Valid(line) {
		return rec, fmt.Errorf("not a whole JSON object: %w (jq -c puts each object on one line)", json.Unmarshal(line, new(any)))
	}
	object, err := splitJSONObject(line)
	if err != nil {
		return rec, err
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
	_, headers, err := object.take("headers")
	if err == nil {
		rec.Headers, err = decodeJSONHeaders(headers)
	}
	if err != nil {
		return rec, fmt.Errorf("headers: %w", err)
	}
	for _, field := range object {
		switch string(field.name) {
		case "topic", "partition", "offset", "append_time", "attempt", "tstype", "broker":
		default:
			warn(fmt.Sprintf("the field %.40q is not part of a record and is left out (%s)", field.name, plainLinesHint))
		}
	}
	return rec, nil
}

// take removes the one of names that is present. A null gives way to another.
func (o *jsonObject) take(names ...string) (name string, raw jsontext.Value, err error) {
	*o = slices.DeleteFunc(*o, func(field jsonField) bool {
		i := slices.Index(names, string(field.name))
		switch {
		case i < 0:
		case isNull(raw):
			name, raw = names[i], field.value
		case !isNull(field.value):
			err = fmt.Errorf("the object has both %q and %q: keep one", name, names[i])
		}
		return i >= 0
	})
	return name, raw, err
}

func (o *jsonObject) takeBytes(names ...string) (b []byte, found bool, err error) {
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
func (o *jsonObject) takeTime() (time.Time, error) {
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
	t, err := units.ParseZonedTime(strings.Trim(string(raw), `"`))
	if err != nil {
		return t, fmt.Errorf("%s: %.40s is not a time with a zone, like \"2026-03-01T09:00:00Z\", or Unix milliseconds", name, raw)
	}
	return t, nil
}

// decodeJSONHeaders reads [{"key":k,"value":v}], or kcat's [k,v,k,v], {k:v} or {k:[v,v]}.
func decodeJSONHeaders(raw jsontext.Value) ([]weir.Header, error) {
	if isNull(raw) {
		return nil, nil
	}
	if raw[0] == '{' {
		return decodeHeaderMap(raw)
	}
	const shape = `expected a list like [{"key":"k","value":"v"}]`
	if raw[0] != '[' {
		return nil, errors.New(shape)
	}
	items, err := splitJSON(raw)
	if err != nil {
		return nil, err
	}
	var headers []weir.Header
	for ; len(items) > 0; items = items[1:] {
		var pair jsonObject
		var err error
		if items[0][0] == '"' && len(items) > 1 {
			pair, items = jsonObject{{[]byte("key"), items[0]}, {[]byte("value"), items[1]}}, items[1:]
		} else if items[0][0] == '{' {
			pair, err = splitJSONObject(items[0])
		}
		key, _, keyErr := pair.takeBytes("key", "key_base64")
		value, _, valueErr := pair.takeBytes("value", "value_base64")
		if err := cmp.Or(err, keyErr, valueErr); err != nil {
			return nil, err
		}
		if key == nil || len(pair) > 0 {
			return nil, errors.New(shape)
		}
		headers = append(headers, weir.Header{Key: string(key), Value: value})
	}
	return headers, nil
}

func decodeHeaderMap(raw jsontext.Value) ([]weir.Header, error) {
	object, err := splitJSONObject(raw)
	if err != nil {
		return nil, err
	}
	var headers []weir.Header
	for _, field := range object {
		values := []jsontext.Value{field.value}
		if field.value[0] == '[' {
			if values, err = splitJSON(field.value); err != nil {
				return nil, err
			}
		}
		if len(headers)+len(values) > maxItems {
			return nil, errTooManyItems
		}
		for _, v := range values {
			value, err := decodeJSONBytes(v)
			if err != nil {
				return nil, err
			}
			headers = append(headers, weir.Header{Key: string(field.name), Value: value})
		}
	}
	return headers, nil
}
