package cli

import (
	"testing"
	"time"
)

func FuzzParseBackoff(f *testing.F) {
	for _, seed := range []string{"1s,10m", " 100ms , 2 days", "1s", "0,0", "2s,1s", "1s,11y", "1s,2s,3s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		b, err := parseBackoff(s)
		if err != nil {
			return
		}
		again, err := parseBackoff(b.String())
		if err != nil || again != b || b.first < time.Millisecond || b.most < b.first {
			t.Fatalf("%q is read as %v, and that as %v, %v", s, b, again, err)
		}
	})
}
