package weir

import (
	"testing"
	"time"
)

func TestMurmur2AgreesWithKafka(t *testing.T) {
	for key, want := range map[string]int32{
		"21": -973932308, "foobar": -790332482, "abc": 479470107,
		"a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
	} {
		if got := int32(murmur2([]byte(key))); got != want {
			t.Errorf("murmur2(%q) = %d, want %d", key, got, want)
		}
		if got, want := keyPartition([]byte(key), 12), int(want&0x7fffffff)%12; got != want {
			t.Errorf("key %q goes to partition %d of 12, want %d", key, got, want)
		}
	}
}

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	for _, c := range []struct {
		most time.Duration
		n    int
		want time.Duration
	}{{time.Minute, 1, time.Second}, {time.Minute, 4, 8 * time.Second}, {time.Minute, 1e9, time.Minute}, {forever, 1e9, forever}} {
		if got := backoff(time.Second, c.most, c.n); got > c.want || got < c.want-c.want/5 {
			t.Errorf("pause %d is %v, want just under %v", c.n, got, c.want)
		}
	}
}
