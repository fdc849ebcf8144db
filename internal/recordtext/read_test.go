package recordtext

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/weirmq/weir"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// show spells a record out, so that null and empty differ.
func show(r weir.Record) string {
	field := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%q", b)
	}
	s := field(r.Key) + " " + field(r.Value)
	for _, h := range r.Headers {
		s += fmt.Sprintf(" %q=%s", h.Key, field(h.Value))
	}
	if !r.Time.IsZero() {
		s += fmt.Sprint(" @", r.Time.UnixMilli())
	}
	return s
}

// decodeAll shows each record of the input, and each warning and error in its place.
func decodeAll(in io.Reader, form Form) []string {
	var got []string
	form.Warn = func(message string) { got = append(got, "warning: "+message) }
	if form.MaxBytes == 0 {
		form.MaxBytes = 1 << 20
	}
	for r := NewReader(in, form); ; {
		rec, err := r.Next()
		if errors.Is(err, io.EOF) {
			return got
		} else if err != nil {
			return append(got, fmt.Sprintf("line %d: %v", r.line, err))
		}
		got = append(got, show(rec))
	}
}

func encodeUTF16(text string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(byteOrderMark + text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestInput(t *testing.T) {
	lines, keyed := Form{Format: Lines}, Form{Format: Lines, Separator: []byte(":"), MaxBytes: 4}
	raw, jsonLines := Form{Format: Raw, MaxBytes: 8}, Form{Format: JSON}
	long := strings.Repeat("x", 1<<20)
	for _, tc := range []struct {
		name  string
		form  Form
		input string
		want  []string // each a prefix
	}{
		{"nothing", lines, "", nil},
		{"only a mark", lines, byteOrderMark, nil},
		{"endings", lines, "a\r\n\r\n\n \nb\rc\nd", []string{`null "a"`, `null " "`, `null "b\rc"`, `null "d"`}},
		{"only the first mark is dropped", lines, "\ufeffa\n\ufeffb", []string{`null "a"`, `null "\ufeffb"`}},
		{"part of a mark", lines, "\xef\xbb", []string{`null "\xef\xbb"`}},
		{"Latin-1", lines, "caf\xe9\n", []string{`null "caf\xe9"`}},
		{"Latin-1 after a mark", lines, "\ufeffcaf\xe9\n", []string{`null "caf\xe9"`}},
		{"UTF-16 cut short", lines, "\xff\xfea\x00\n\x00b", []string{`null "a"`, "null \"\ufffd\""}},
		{"half a UTF-16 pair", lines, "\xfe\xff\xd8\x00\x00a", []string{"null \"\ufffda\""}},
		{"UTF-16 with no mark", lines, "a\x00b\x00", []string{"warning: the input looks like UTF-16", `null "a\x00b\x00"`}},
		{"UTF-32", lines, "\xff\xfe\x00\x00a\x00\x00\x00", []string{`null "\x00a\x00"`}},
		{"CR endings", lines, "a\rb\r", []string{"warning: the input has CR but no LF", `null "a\rb\r"`}},
		{"longest line", lines, long + "\r\nb", []string{`null "` + long + `"`, `null "b"`}},
		{"line too long", lines, "a\n\n" + long + "x\nb", []string{`null "a"`, "line 3: too long: the broker takes records of up to 1MiB"}},
		{"keys", keyed, "a:b:c\n:v\nk:\nab:cd\nab:cde", []string{`"a" "b:c"`, `"" "v"`, `"k" ""`, `"ab" "cd"`, "line 5: too long"}},
		{"spaces among keyed lines", keyed, "a:b\n \t\n : ", []string{`"a" "b"`, `" " " "`}},
		{"no separator", keyed, "a:b\n\nc\nd:e", []string{`"a" "b"`, `line 3: no key separator ":" in "c"`}},
		{"raw", raw, "\ufeffa\r\n\n", []string{`null "\ufeffa\r\n\n"`}},
		{"raw and empty", raw, "", []string{`null ""`}},
		{"raw too long", raw, "123456789", []string{"line 0: too long"}},

		{"null and empty", jsonLines, `{"key":"","value":null}` + "\n \n\ufeff" + `{"key":null,"value":""}`, []string{`"" null`, `null ""`}},
		{"escapes", jsonLines, `{"value":"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00"}`, []string{`null "\"\\/\b\f\n\r\té😀"`}},
		{"values that are not strings", jsonLines, `{"key":12345678901234567890,"value":{"a": [1.0]}}`, []string{`"12345678901234567890" "{\"a\": [1.0]}"`}},
		{"base64", jsonLines, `{"key_base64":"/w","value":null,"value_base64":"/wA="}`, []string{`"\xff" "\xff\x00"`}},
		{"time", jsonLines, `{"value":"v","time":"1970-01-01 01:00:01.5+01:00"}`, []string{`null "v" @1500`}},
		{
			"kcat", jsonLines,
			`{"topic":"t","partition":0,"offset":7,"tstype":"create","ts":1500,"broker":1,"headers":["h","1","h",null],"key":null,"payload":"` + "\xff" + `"}`,
			[]string{`null "\xff" "h"="1" "h"=null @1500`},
		},
		{"kcat's headers as a map", jsonLines, `{"payload":null,"headers":{"z":["1",null], "a":"2","n":null}}`, []string{`null null "z"="1" "z"=null "a"="2" "n"=null`}},
		{
			"kcat's bytes among escapes", jsonLines,
			"{\"payload\":\"\xff\\n\xe2\x82\\u0000é\ufffd\\\\\xc3\",\"headers\":{\"h\xff\\t\":\"1\",\"a\":\"2\",\"h\xff\\t\":\"3\"}}",
			[]string{fmt.Sprintf(`null %q "h\xff\t"="1" "a"="2" "h\xff\t"="3"`, "\xff\n\xe2\x82\x00é\ufffd\\\xc3")},
		},
		{"foreign field", jsonLines, `{"id":1,"value":2}`, []string{`warning: the field "id"`, `null "2"`}},
		{"no value", jsonLines, `{"id":1}`, []string{`line 1: the object has no "value" field (without --format json`}},
		{"two values", jsonLines, `{"value":"a","payload":"b"}`, []string{`line 1: the object has both "value" and "payload"`}},
		{"array", jsonLines, `[{"value":"a"}]`, []string{"line 1: expected one JSON object a line, not an array"}},
		{"text", jsonLines, "null", []string{"line 1: expected a JSON object"}},
		{"indented", jsonLines, "{\n\"value\":1\n}", []string{"line 1: not a whole JSON object"}},
		{"two on a line", jsonLines, `{"value":1}{"value":2}`, []string{"line 1: not a whole JSON object"}},
		{"bad base64", jsonLines, `{"value_base64":"!"}`, []string{"line 1: value_base64: illegal base64"}},
		{"half a pair", jsonLines, `{"value":"\ud83d"}`, []string{"line 1: value: jsontext: invalid surrogate pair `\\ud83d"}},
		{"time in seconds", jsonLines, `{"value":1,"time":1772355600}`, []string{"line 1: time: 1772355600 looks like seconds"}},
		{"time with no zone", jsonLines, `{"value":1,"time":"2026-03-01T09:00:00"}`, []string{"line 1: time: "}},
		{"odd headers", jsonLines, `{"value":1,"headers":["a"]}`, []string{"line 1: headers: expected a list"}},
		{"too many headers", jsonLines, `{"value":1,"headers":[` + strings.Repeat(`"a","b",`, 1024) + `"a","b"]}`, []string{"line 1: the record has 1025 headers"}},
		{"endless list of headers", jsonLines, `{"value":1,"headers":[` + strings.Repeat(`0,`, maxItems) + `0]}`, []string{"line 1: headers: too many"}},
		{"endless map of headers", jsonLines, `{"value":1,"headers":{` + strings.Repeat(`"a":[0,0,0,0],`, maxItems/4) + `"a":0}}`, []string{"line 1: headers: too many"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := decodeAll(strings.NewReader(tc.input), tc.form); !slices.EqualFunc(got, tc.want, strings.HasPrefix) {
				t.Errorf("got  %.200q\nwant %.200q", got, tc.want)
			}
		})
	}
}

func TestEndlessLineIsRefused(t *testing.T) {
	endless := readerFunc(func(p []byte) (int, error) { return len(p), nil })
	for _, format := range []string{Lines, JSON, Raw} {
		if got := decodeAll(endless, Form{Format: format}); len(got) != 1 || !strings.Contains(got[0], "too long") {
			t.Errorf("%s: got %.100q", format, got)
		}
	}
}

func TestReadErrorDoesNotEndALine(t *testing.T) {
	in := io.MultiReader(strings.NewReader("a\nhalf"), iotest.ErrReader(errors.New("bad sector")))
	if got, want := decodeAll(in, Form{Format: Lines}), []string{`null "a"`, "line 2: bad sector"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALineIsReturnedWithoutReadingOn(t *testing.T) {
	for _, typed := range []string{"a\n", "\xef\n", "\x00\n", byteOrderMark + "a\n", encodeUTF16("a\n", binary.LittleEndian)} {
		in := io.MultiReader(strings.NewReader(typed), readerFunc(func([]byte) (int, error) {
			t.Errorf("%q: waited for more", typed)
			return 0, io.EOF
		}))
		if rec, err := NewReader(in, Form{Format: Lines, MaxBytes: 9}).Next(); err != nil || len(rec.Value) != 1 {
			t.Errorf("%q: got %q, %v", typed, rec.Value, err)
		}
	}
}

// The sender makes a batch of what each read brings.
func TestAFileIsReadInLargePieces(t *testing.T) {
	var asked int
	in := readerFunc(func(p []byte) (int, error) {
		asked = len(p)
		return 0, io.EOF
	})
	decodeAll(in, Form{Format: Lines})
	if asked < inputBufferBytes {
		t.Errorf("a read asked for %d bytes", asked)
	}
}

func TestLinesSurviveHoweverTheyAreSaved(t *testing.T) {
	text := rapid.Map(rapid.String(), strings.NewReplacer("\n", "", "\r", "", ":", "", "\x00", "", byteOrderMark, "").Replace)
	rapid.Check(t, func(t *rapid.T) {
		var file string
		var want []string
		for range rapid.IntRange(0, 5).Draw(t, "lines") {
			key, value := text.Draw(t, "key"), text.Draw(t, "value")+rapid.SampledFrom([]string{"", ":", "\x00."}).Draw(t, "tail")
			file += rapid.SampledFrom([]string{"\n", "\r\n", "\r\n\r\n"}).Draw(t, "ending") + key + ":" + value
			want = append(want, fmt.Sprintf("%q %q", key, value))
		}
		file += rapid.SampledFrom([]string{"", "\n", "\r\n"}).Draw(t, "last")
		for _, saved := range []string{file, byteOrderMark + file, encodeUTF16(file, binary.LittleEndian), encodeUTF16(file, binary.BigEndian)} {
			got := decodeAll(iotest.OneByteReader(strings.NewReader(saved)), Form{Format: Lines, Separator: []byte(":")})
			if !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, want %q", saved, got, want)
			}
		}
	})
}

// checkJSONRoundTrip wants rec to come back whole from JSON that others can read and show.
func checkJSONRoundTrip(rec weir.Record) error {
	line := AppendJSON(nil, &weir.Message{Topic: "t", Key: rec.Key, Value: rec.Value, Headers: rec.Headers, Time: rec.Time})
	var other struct{ Value *string }
	if err := json.Unmarshal(line, &other); err != nil || !utf8.Valid(line) || bytes.ContainsFunc(line, UnsafeRune) {
		return fmt.Errorf("%q is not clean JSON: %w", line, err)
	}
	if other.Value != nil && *other.Value != string(rec.Value) {
		return fmt.Errorf("encoding/json reads %s as %q", line, *other.Value)
	}
	if got := decodeAll(bytes.NewReader(line), Form{Format: JSON}); !slices.Equal(got, []string{show(rec)}) {
		return fmt.Errorf("%s: got %q, want %q", line, got, show(rec))
	}
	return nil
}

func TestJSONRoundTrip(t *testing.T) {
	data := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOf(rapid.Byte()),
		rapid.Map(rapid.String(), func(s string) []byte { return append([]byte{}, s...) }))
	header := rapid.Custom(func(t *rapid.T) weir.Header {
		return weir.Header{Key: string(data.Draw(t, "name")), Value: data.Draw(t, "value")}
	})
	rapid.Check(t, func(t *rapid.T) {
		if err := checkJSONRoundTrip(weir.Record{
			Key: data.Draw(t, "key"), Value: data.Draw(t, "value"), Headers: rapid.SliceOf(header).Draw(t, "headers"),
			Time: time.UnixMilli(rapid.Int64().Draw(t, "time")),
		}); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"a\r\n\nb", "\ufeffa", "\xff\xfea\x00\n\x00", "\xfe\xff\xd8\x3d\xde\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		notRecord := func(s string) bool { return !strings.HasPrefix(s, "null ") }
		got := slices.DeleteFunc(decodeAll(strings.NewReader(input), Form{Format: Lines}), notRecord)
		if len(input) > 1<<20 || slices.ContainsFunc([]string{"\xff\xfe", "\xfe\xff"}, func(mark string) bool { return strings.HasPrefix(input, mark) }) {
			return
		}
		var want []string
		for line := range strings.SplitSeq(strings.ReplaceAll(strings.TrimPrefix(input, byteOrderMark), "\r\n", "\n"), "\n") {
			if line != "" {
				want = append(want, fmt.Sprintf("null %q", line))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"key":"k","value":"\ud83d\ude00\n","time":"2026-03-01T09:00:00Z","headers":[{"key":"a","value_base64":"/w=="}]}`))
	f.Add([]byte(`{"payload":null,"ts":5,"headers":["a","b"]}`))
	f.Add([]byte(`{"payload":{},"headers":{"a":["b",null],"c":1}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := NewReader(bytes.NewReader(input), Form{Format: JSON, MaxBytes: 1 << 20, Warn: func(string) {}})
		for rec, err := r.Next(); err == nil; rec, err = r.Next() {
			if err := checkJSONRoundTrip(rec); err != nil {
				t.Error(err)
			}
		}
	})
}

func BenchmarkInput(b *testing.B) {
	value := bytes.Repeat([]byte("x"), 100)
	for format, line := range map[string][]byte{
		Lines: value,
		JSON:  AppendJSON(nil, &weir.Message{Topic: "t", Value: value, Time: time.Now()}),
	} {
		b.Run(format, func(b *testing.B) {
			lines := bytes.Repeat(append(line, '\n'), 100)
			r := NewReader(readerFunc(func(p []byte) (int, error) { return copy(p, lines), nil }), Form{Format: format, MaxBytes: 1000})
			for b.Loop() {
				if _, err := r.Next(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
