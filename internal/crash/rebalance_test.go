package crash

import (
	"testing"
	"time"
)

func TestAPauseIsTheGroupsUnlessTheProducerStalledToo(t *testing.T) {
	const step = int64(5 * time.Millisecond)
	steady, stalled := make([]int64, 40), []int64{0, step, 39 * step}
	for i := range steady {
		steady[i] = int64(i) * step
	}
	var trials []trial
	for _, times := range [][2][]int64{{steady, steady}, {steady, stalled}, {stalled, stalled}} {
		g := &team{readers: &readers{stream: &stream{acked: [][]int64{times[0]}}, handled: [][]int64{times[1]}, tenures: make([]tenure, 1)}}
		result := g.measure(g.tenures, time.Unix(0, 0), time.Unix(0, 39*step))
		result.event = eventNone
		trials = append(trials, result)
	}
	var r Rebalance
	must(t, r.sumUp(trials))
	if r.Events[0].UnmovedPaused != 2 || r.Events[0].UnmovedStarved != 1 {
		t.Errorf("got %+v, want two pauses, one of them the producer's", r.Events[0])
	}
}
