package forward

import (
	"strings"
	"testing"
)

func TestParseAddress(t *testing.T) {
	for text, hosts := range map[string]int{
		"centre:7420": 1, "[::1]:7420": 1, "a:1, b:2": 2, "kafka://a:9092": 1, "kafka://a:9092,b:9093": 2,
		"": 0, "centre": 0, "centre:": 0, "centre:0": 0, "centre:70000": 0, "a:1,": 0, "http://a:1": 0,
		"kafka://": 0, "kafka://:9092": 0, "kafka://a:9092,": 0, "kafka://me@a:9092": 0, "kafka://a:9092/topic": 0,
	} {
		got, err := ParseAddress(text)
		if len(got.Hosts) != hosts || (err == nil) != (hosts > 0) {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add("kafka://a:9092,[::1]:9093")
	f.Add("centre:7420")
	f.Fuzz(func(t *testing.T, text string) {
		unspaced := func(s string) string { return strings.Join(strings.Fields(s), "") }
		if got, err := ParseAddress(text); err == nil && unspaced(got.String()) != unspaced(text) {
			t.Fatalf("%q came back as %q", text, got)
		}
	})
}
