package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A consumer lives for a whole number of timer periods on average, so its kill
// falls evenly within one.
const (
	handlerCost  = time.Millisecond
	commitTimer  = 200 * time.Millisecond
	shortestLife = commitTimer
	lifeSpread   = 4 * commitTimer
)

// duplicates kills a group's only consumer again and again, under each commit strategy.
func (h *harness) duplicates(ctx context.Context, at *site, kills int) error {
	result := &Duplicates{HandlerMs: ms(handlerCost), TimerMs: ms(commitTimer), MeanLifeMs: ms(shortestLife + lifeSpread/2)}
	h.report.Duplicates = result
	var broken []error
	for _, strategy := range []proc.Strategy{proc.OnTimer, proc.EachBatch, proc.EachRecord} {
		s := &stream{topic: string(strategy), partitions: 4, tick: 20 * time.Millisecond, perTick: 10, together: true}
		row, err := h.killConsumers(ctx, at, s, strategy, kills)
		if err != nil {
			return err
		}
		result.Partitions, result.Batch = s.partitions, s.perTick
		result.RecordsPerSecond = min(cmp.Or(result.RecordsPerSecond, math.MaxInt), s.perSecond())
		result.Strategies = append(result.Strategies, row)
		if row.Missed > 0 {
			broken = append(broken, fmt.Errorf("commit by %s: %d records were never handled", strategy, row.Missed))
		}
		if strategy == proc.EachRecord && row.WorstPerPartition > 1 {
			broken = append(broken, fmt.Errorf("commit by record: one kill repeated %d records of a partition", row.WorstPerPartition))
		}
	}
	return errors.Join(append(broken, h.drainRates(ctx, at, result, kills))...)
}

func (h *harness) killConsumers(ctx context.Context, at *site, s *stream, strategy proc.Strategy, kills int) (Strategy, error) {
	bar := h.startProgress("duplicates, commit by "+string(strategy), kills)
	defer bar.stop()
	var mu sync.Mutex // guards row
	row := Strategy{Strategy: strategy, Kills: kills}
	groups := min(h.parallel, kills)
	err := s.feed(ctx, at, groups, func(ctx context.Context, i int, g *readers) error {
		rng := newRand(h.seed+uint64(i), "duplicates") // the same lives under each strategy
		lives := make([]time.Duration, share(kills, groups, i))
		for n := range lives {
			lives[n] = shortestLife + upTo(rng, lifeSpread)
		}
		worst, err := g.killInTurn(ctx, proc.MemberConfig{Commit: strategy, Timer: commitTimer, Work: handlerCost}, lives, bar)
		if err != nil {
			return err
		}
		records, missed := g.totals()
		mu.Lock()
		defer mu.Unlock()
		row.Records += records
		row.Missed += missed
		row.Duplicates += g.duplicates
		row.WorstPerPartition = max(row.WorstPerPartition, worst)
		return nil
	})
	row.Per10000 = math.Round(1e5*float64(row.Duplicates)/float64(max(row.Records, 1))) / 10
	return row, err
}

// killInTurn runs one consumer for each life and kills it; one more then
// catches up and leaves. It returns the most that any repeated of one partition.
func (g *readers) killInTurn(ctx context.Context, config proc.MemberConfig, lives []time.Duration, bar *progress) (worst int, err error) {
	for n := range len(lives) + 1 {
		r, err := g.start(config)
		if err != nil {
			return 0, err
		}
		if err := g.await(ctx, "a consumer to begin", func() bool { return r.handled > 0 }); err != nil {
			return 0, err
		}
		if n < len(lives) {
			err = errors.Join(sleep(ctx, lives[n]), r.Kill())
			bar.add(1)
		} else {
			err = errors.Join(g.catchUp(ctx), r.Leave())
		}
		if err != nil {
			return 0, err
		}
		worst = max(worst, slices.Max(r.repeats))
	}
	return worst, nil
}

// drainRates times each strategy on a backlog, in interleaved rounds, and keeps
// the medians. A brief run gets a brief measurement.
func (h *harness) drainRates(ctx context.Context, at *site, result *Duplicates, kills int) error {
	const rounds = 3
	scale := min(max(kills, 10), 200)
	backlog, window := 5000*scale, time.Duration(scale)*2500*time.Microsecond
	bar := h.startProgress("throughput of each strategy", rounds*len(result.Strategies))
	defer bar.stop()
	if err := fillBacklog(ctx, at.admin, result.Partitions, backlog); err != nil {
		return err
	}
	free, costly := make([][]float64, len(result.Strategies)), make([][]float64, len(result.Strategies))
	for round := range rounds {
		for i, row := range result.Strategies {
			for work, sample := range map[time.Duration]*[]float64{0: &free[i], handlerCost: &costly[i]} {
				config := proc.MemberConfig{Group: fmt.Sprint("drain-", row.Strategy, round, work), Commit: row.Strategy, Timer: commitTimer, Work: work}
				rate, err := drain(ctx, at.admin, config, window)
				if err != nil {
					return err
				}
				*sample = append(*sample, rate)
			}
			bar.add(1)
		}
	}
	for i := range result.Strategies {
		row := &result.Strategies[i]
		row.DrainPerSecond, row.DrainWithHandlerPerSecond = int(spreadOf(free[i]).P50), int(spreadOf(costly[i]).P50)
	}
	return nil
}

func fillBacklog(ctx context.Context, client *weir.Client, partitions, count int) error {
	if _, err := client.CreateTopic(ctx, topic, weir.Partitions(partitions)); err != nil {
		return err
	}
	batch := slices.Repeat([]weir.Record{{Value: make([]byte, 100)}}, 100)
	for range count / len(batch) {
		if err := client.ProduceAsync(ctx, topic, nil, batch...); err != nil {
			return err
		}
	}
	return client.Flush(ctx)
}

// drain consumes in this process, so that no pipe is timed, from the first
// record until the window or the backlog ends.
func drain(ctx context.Context, client *weir.Client, config proc.MemberConfig, window time.Duration) (perSecond float64, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var began time.Time
	handled := 0
	err = client.Consume(ctx, config.Group, []string{topic}, func(context.Context, weir.Message) error {
		handled++
		if handled == 1 {
			began = time.Now()
			time.AfterFunc(window, stop)
		}
		time.Sleep(config.Work)
		return nil
	}, append(config.Options(), weir.UntilEnd())...)
	return float64(handled) / time.Since(began).Seconds(), err
}
