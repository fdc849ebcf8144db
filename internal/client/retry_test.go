package client

import (
	"testing"
	"time"
)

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
