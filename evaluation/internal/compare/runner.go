package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/evaluation/internal/workload"
)

// runner carries out a plan. The servers of a stage all stay up, so that the systems can take turns.
type runner struct {
	options
	env      *system.Env
	progress io.Writer
	run      result.Run
	running  map[*system.Server]*system.Process
	styles   map[[2]string]string // by system and workload
}

func (r *runner) carryOut(ctx context.Context, steps []step) error {
	for _, stage := range stages(r.run.Suite, steps) {
		if err := r.carryOutStage(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) carryOutStage(ctx context.Context, steps []step) error {
	defer func() {
		for _, p := range r.running {
			p.Stop()
		}
		clear(r.running)
	}()
	var rounds []step
	for _, st := range steps {
		var err error
		switch st.workload {
		case powerCut:
			err = r.cutPower(ctx, st.systems)
		case restart:
			err = r.timeRestarts(ctx, st.systems)
		case takeover:
			err = r.takeOver(ctx, st.systems)
		case join:
			err = r.timeJoins(ctx, st.systems)
		default:
			rounds = append(rounds, st)
			err = r.prepare(ctx, st)
		}
		if err != nil {
			return err
		}
	}
	for round := range r.rounds {
		for _, st := range rounds {
			if err := r.takeTurns(ctx, st, round); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare starts and warms up the servers of a step, and picks each system's way of batching.
func (r *runner) prepare(ctx context.Context, st step) error {
	w, err := workload.Named(st.workload)
	if err != nil || w.Fresh {
		return err
	}
	for _, s := range st.systems {
		cold := s.Server != nil && r.running[s.Server] == nil
		c, err := r.cell(ctx, s)
		if err == nil && cold && !w.Counted {
			err = r.warmUp(ctx, c)
		}
		if err != nil {
			return err
		}
		if w.By != "" {
			r.chooseStyle(ctx, w, c)
		}
	}
	return ctx.Err()
}

// cell starts the system's server if it is not running.
func (r *runner) cell(ctx context.Context, s system.System) (workload.Cell, error) {
	c := workload.Cell{Env: r.env, System: s, Duration: r.duration}
	if s.Server == nil {
		return c, nil
	}
	if r.running[s.Server] == nil {
		p, err := r.start(ctx, s)
		if err != nil {
			return c, err
		}
		r.running[s.Server] = p
	}
	c.Process = r.running[s.Server]
	c.Client = s.Client(c.Process.Addr)
	return c, nil
}

func (r *runner) start(ctx context.Context, s system.System) (*system.Process, error) {
	dir, err := os.MkdirTemp(r.env.Work, "data-")
	if err != nil {
		return nil, err
	}
	return r.env.Start(ctx, s.Server, dir)
}

// warmUp gives every server a moment's work, and one with a JIT compiler enough, of every kind, to compile it.
func (r *runner) warmUp(ctx context.Context, c workload.Cell) error {
	names, each := []string{"16x1"}, r.duration/10
	if c.System.Server.JIT {
		warm := r.warm
		names = []string{"16x1", "together", "keyed-8", "16x10", "1x1", "16x100", "latency", "1x100"}
		if nodes := len(c.Process.Nodes); nodes > 0 {
			warm *= time.Duration(nodes)
			// Each node leads some of a keyed topic's partitions, so all of them compile a leader's code.
			names = []string{"keyed-16x1", "16x1", "keyed-8", "1x1", "keyed-64", "16x100"}
		}
		say(r.progress, "warming %s up for %s\n", c.System.Server.Name, warm)
		each = warm / time.Duration(len(names))
	}
	c.Duration = max(each, 10*time.Millisecond)
	for _, name := range names {
		w, err := workload.Named(name)
		if err == nil {
			_, err = w.Measure(ctx, c)
		}
		if err != nil {
			return fmt.Errorf("warming %s up with %s: %w", c.System.Name, name, err)
		}
	}
	return nil
}

func (r *runner) chooseStyle(ctx context.Context, w workload.Workload, c workload.Cell) {
	key, best := [2]string{c.System.Name, w.Name}, 0.0
	c.Duration = c.Duration * 2 / 5
	for _, c.Style = range c.System.Styles {
		trial := r.measure(ctx, w, c, 0)
		r.run.Trials = append(r.run.Trials, trial)
		if score := trial.Values[w.By]; trial.Error == "" && (r.styles[key] == "" || result.Better(w.By, score, best)) {
			r.styles[key], best = c.Style, score
		}
	}
}

// takeTurns runs one round of a step. Each round starts at another system, so that none always follows the same one.
func (r *runner) takeTurns(ctx context.Context, st step, round int) error {
	w, err := workload.Named(st.workload)
	if err != nil || w.Counted && round > 0 {
		return err
	}
	first := round * len(st.systems) / r.rounds
	order := slices.Concat(st.systems[first:], st.systems[:first])
	if round%2 == 1 {
		slices.Reverse(order)
	}
	for _, s := range order {
		c := workload.Cell{Env: r.env, System: s, Duration: r.duration}
		if !w.Fresh {
			c, err = r.cell(ctx, s)
		} else if c.Process, err = r.start(ctx, s); err == nil {
			c.Client = s.Client(c.Process.Addr)
		}
		if err != nil {
			return err
		}
		c.Style = r.styles[[2]string{s.Name, w.Name}]
		if r.run.Suite == result.Steady || r.run.Suite == result.Cluster {
			c.Lead = r.duration / 4
		}
		sample := r.measure(ctx, w, c, round+1)
		if w.Fresh {
			c.Process.Kill()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.run.Samples = append(r.run.Samples, sample)
	}
	return nil
}

// measure leaves nothing for the next system to pay for: no work in the server, dirty pages or garbage.
func (r *runner) measure(ctx context.Context, w workload.Workload, c workload.Cell, round int) result.Sample {
	values, err := w.Measure(ctx, c)
	if c.Process != nil {
		c.Process.Settle()
	}
	runtime.GC()
	return r.sample(c, w.Name, round, values, errors.Join(c.Process.Explain(err), workload.Flush(r.env.Work)))
}

func (r *runner) sample(c workload.Cell, name string, round int, values result.Values, err error) result.Sample {
	s := result.Sample{System: c.System.Name, Workload: name, Round: round, Style: c.Style, Values: values}
	if err != nil {
		s.Error = withoutPaths(err)
	}
	if err != nil || r.verbose {
		printSample(r.progress, s, err)
	}
	return s
}
