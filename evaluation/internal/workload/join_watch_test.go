package workload

import (
	"maps"
	"testing"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

func TestACatchUpThatStallsProducersAndGrowsIsReportedSo(t *testing.T) {
	c := catchUpWatch{
		before: moments{{Seconds: 1, Rate: 900, LeaderMB: 20}, {Seconds: 2, Rate: 1100, LeaderMB: 10}},
		during: moments{
			{Seconds: 1, Rate: 1000, LeaderMB: 20, JoinerMB: 10},
			{Seconds: 8, Rate: 0, LeaderMB: 50, JoinerMB: 40}, // a late reading counts for all the time that it covers
			{Seconds: 9, Rate: 1000, LeaderMB: 20, JoinerMB: 30},
			{Seconds: 10, Rate: 1000, LeaderMB: 20, JoinerMB: 10},
		},
		levelTime: 11 * time.Second,
	}
	want := result.Values{
		result.VoterTime: 10, result.LevelTime: 11, result.RateBefore: 1000, result.RateDuring: 300, result.RateKept: 0.3,
		result.JoinerPeak: 40, result.JoinerGrowth: 4, result.LeaderPeak: 50, result.LeaderGrowth: 2.5,
	}
	if got := c.values(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if line := c.timeline(); len(line) != 6 || line[0].Seconds != -1 || line[2].Seconds != 1 {
		t.Errorf("the timeline does not have the joiner's start at 0: %v", line)
	}
}
