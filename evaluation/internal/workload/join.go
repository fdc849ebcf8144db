package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// joinLimit bounds the filling of the backlog, and each round.
const joinLimit = 5 * time.Minute

var backlogShape = shape{16, 100, 1 << 10, 8}

// Joiner replaces a node of a Weir cluster that holds a backlog, once in each round.
type Joiner struct {
	Cell
	backlog Cell
	stored  *fleet // the producers of the backlog, closed
}

// Fill stores a backlog of at least that many bytes of values.
func (j *Joiner) Fill(ctx context.Context, bytes float64) error {
	ctx, cancel := context.WithTimeout(ctx, joinLimit)
	defer cancel()
	j.backlog = j.Cell
	f, err := connectNew(ctx, &j.backlog, backlogShape)
	if err != nil {
		return err
	}
	j.stored = f
	err = f.each(func(i int) (err error) {
		for err == nil && float64(f.acked[i]*f.valueBytes*f.connections) < bytes {
			err = f.send(ctx, i, f.batch)
		}
		return err
	})
	return errors.Join(err, f.close())
}

// connectNew gives the cell a new topic, and connects to it.
func connectNew(ctx context.Context, c *Cell, s shape) (*fleet, error) {
	c.newTopic(s)
	if err := c.Client.Create(ctx, c.topic); err != nil {
		return nil, fmt.Errorf("making a topic: %w", err)
	}
	return connect(ctx, *c)
}

func (j *Joiner) cluster() system.WeirCluster {
	return system.WeirCluster{Env: j.Env, Process: j.Process}
}

// Join times the producers on three nodes, and again while a new node takes a
// follower's place. It then reads all that was acknowledged from the new node.
func (j *Joiner) Join(ctx context.Context) (result.Values, []result.Moment, error) {
	ctx, cancel := context.WithTimeout(ctx, joinLimit)
	defer cancel()
	if err := errors.Join(j.cluster().AwaitLevel(ctx), Flush(j.Env.Work)); err != nil {
		return nil, nil, err
	}
	f, err := connectNew(ctx, &j.Cell, busiest)
	if err != nil {
		return nil, nil, err
	}
	c, err := j.replaceFollower(ctx, f)
	if err := errors.Join(err, f.close()); err != nil {
		return nil, nil, err
	}
	if err := j.readBackFrom(ctx, c.joiner, f); err != nil {
		return nil, nil, fmt.Errorf("reading from the new node: %w", err)
	}
	values := c.values()
	values[result.Backlog] = float64(j.stored.total()*j.stored.valueBytes) / 1e9
	return values, c.timeline(), j.Client.Delete(ctx, j.topic)
}

func (j *Joiner) replaceFollower(ctx context.Context, f *fleet) (c catchUpWatch, err error) {
	if c.leader, err = j.cluster().Leader(ctx); err != nil {
		return c, err
	}
	if _, err := f.drive(ctx, j.Duration/2); err != nil {
		return c, err
	}
	step, end := j.Duration/4, time.Now().Add(3*j.Duration)
	c.before, err = c.watch(ctx, f, step, func() (bool, error) { return time.Now().After(end), nil })
	if err != nil {
		return c, err
	}

	// The producers pause for the deletion of the follower's files, which another machine would not feel.
	follower := j.Process.Nodes[slices.IndexFunc(j.Process.Nodes, func(node *system.Process) bool { return node != c.leader })]
	if err := errors.Join(j.cluster().Discard(ctx, follower), Flush(j.Env.Work)); err != nil {
		return c, err
	}
	began := time.Now()
	if c.joiner, err = j.cluster().Join(ctx, j.System.Server); err != nil {
		return c, err
	}
	c.during, err = c.watch(ctx, f, step, func() (bool, error) {
		if j.Process.Exited() {
			return false, system.ErrExited
		}
		return j.cluster().Votes(ctx, c.joiner)
	})
	if err != nil {
		return c, fmt.Errorf("while the new node caught up: %w", err)
	}
	err = j.cluster().AwaitLevel(ctx)
	c.levelTime = time.Since(began)
	return c, err
}

// readBackFrom makes a node the leader, so that the records come from its own files.
func (j *Joiner) readBackFrom(ctx context.Context, node *system.Process, f *fleet) error {
	if err := j.cluster().HandOver(ctx, node); err != nil {
		return err
	}
	j.Client = j.System.Client(node.Addr)
	j.backlog.Client = j.Client
	if _, err := f.readBack(ctx, j.Cell); err != nil {
		return err
	}
	_, err := j.stored.readBack(ctx, j.backlog)
	return err
}
