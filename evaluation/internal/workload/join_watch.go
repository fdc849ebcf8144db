package workload

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// catchUpWatch holds the readings of one catch-up.
type catchUpWatch struct {
	leader, joiner *system.Process // joiner is nil until it is started
	// before is with three voters. during lasts from the joiner's start until it votes.
	before, during moments
	levelTime      time.Duration // from the joiner's start until no node lags
}

// watch runs the producers at full speed, and takes a reading after each step until done says so.
func (c *catchUpWatch) watch(ctx context.Context, f *fleet, step time.Duration, done func() (bool, error)) (readings moments, err error) {
	var (
		stop  atomic.Bool
		acked atomic.Int64 // records since the last reading
		ended = make(chan error, 1)
	)
	go func() {
		ended <- f.each(func(i int) error {
			defer stop.Store(true) // one producer's failure stops them all
			for !stop.Load() {
				if err := f.send(ctx, i, f.batch); err != nil {
					return err
				}
				acked.Add(int64(f.batch))
			}
			return nil
		})
	}()
	began, last := time.Now(), 0.0
	for over := false; !over && err == nil && !stop.Load(); {
		time.Sleep(step)
		now := time.Since(began).Seconds()
		m := result.Moment{Seconds: now, Rate: float64(acked.Swap(0)) / (now - last), LeaderMB: residentMB(c.leader)}
		if c.joiner != nil {
			m.JoinerMB = residentMB(c.joiner)
		}
		readings, last = append(readings, m), now
		over, err = done()
	}
	stop.Store(true)
	return readings, errors.Join(err, <-ended)
}

// values hold the joiner's peak against that of the first quarter of its catch-up,
// and the leader's against that of the same load before.
func (c *catchUpWatch) values() result.Values {
	early, whole := c.during[:(len(c.during)+3)/4].peaks(), c.during.peaks()
	return result.Values{
		result.VoterTime:    c.during.seconds(),
		result.LevelTime:    c.levelTime.Seconds(),
		result.RateBefore:   c.before.rate(),
		result.RateDuring:   c.during.rate(),
		result.RateKept:     c.during.rate() / max(1, c.before.rate()),
		result.JoinerPeak:   whole.JoinerMB,
		result.JoinerGrowth: whole.JoinerMB / max(1, early.JoinerMB),
		result.LeaderPeak:   whole.LeaderMB,
		result.LeaderGrowth: whole.LeaderMB / max(1, c.before.peaks().LeaderMB),
	}
}

// timeline gives all the readings, rounded, with the joiner's start at 0.
func (c *catchUpWatch) timeline() (all []result.Moment) {
	add := func(readings moments, start float64) {
		hundredths := func(v float64) float64 { return math.Round(100*v) / 100 }
		for _, m := range readings {
			all = append(all, result.Moment{
				Seconds: hundredths(start + m.Seconds), Rate: math.Round(m.Rate), LeaderMB: hundredths(m.LeaderMB), JoinerMB: hundredths(m.JoinerMB),
			})
		}
	}
	add(c.before, -c.before.seconds())
	add(c.during, 0)
	return all
}

// moments are the readings of one watch, of which there is at least one. Their seconds count from its start.
type moments []result.Moment

func (ms moments) seconds() float64 { return ms[len(ms)-1].Seconds }

// rate is the producers' over the whole watch.
func (ms moments) rate() float64 {
	records, last := 0.0, 0.0
	for _, m := range ms {
		records += m.Rate * (m.Seconds - last)
		last = m.Seconds
	}
	return math.Round(records / last)
}

func (ms moments) peaks() (most result.Moment) {
	for _, m := range ms {
		most.LeaderMB, most.JoinerMB = max(most.LeaderMB, m.LeaderMB), max(most.JoinerMB, m.JoinerMB)
	}
	return most
}
