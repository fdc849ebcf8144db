package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
)

// A forwarder is one call of Run.
type forwarder struct {
	Config
	note        notifier
	source      source
	destination destination
	deadLetters destination // the source, in its other role
	backlog     *backlog
}

// errReachedEnds stops a forwarder that has done all that it was asked to.
var errReachedEnds = errors.New("reached the ends")

// Run forwards until ctx ends, the ends are reached or something goes wrong that waiting
// cannot mend. In each case it first commits what is safe. The end of ctx is no error.
func Run(ctx context.Context, config Config) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	f, err := newForwarder(config, stop)
	if err != nil {
		return err
	}
	defer f.source.close()
	defer f.destination.close()

	// The tasks outlast running, since a stop needs them.
	var tasks sync.WaitGroup
	tasksCtx, endTasks := context.WithCancel(context.WithoutCancel(ctx))
	defer tasks.Wait()
	defer endTasks()
	start := func(task func(context.Context) error) {
		tasks.Go(func() {
			if err := task(tasksCtx); err != nil {
				stop(err)
			}
		})
	}
	start(blame("source", f.source.connect))
	start(blame("destination", f.destination.connect))
	start(f.resolveRoutes)
	start(f.send)
	start(f.handleRejections)
	stop(f.work(running, start))

	cause := context.Cause(running)
	switch {
	case errors.Is(cause, errReachedEnds):
		return nil
	case ctx.Err() == nil || !errors.Is(cause, context.Cause(ctx)):
		return errors.Join(cause, f.windDown(tasksCtx, false))
	case len(f.MoveGroups) > 0:
		return errors.Join(errors.New("stopped before the groups were moved"), f.windDown(tasksCtx, true))
	}
	return f.windDown(tasksCtx, true)
}

func newForwarder(config Config, fail func(error)) (*forwarder, error) {
	config.Silence = cmp.Or(config.Silence, defaultSilence)
	// The suffix tells this forwarder from any other, which forwarder.same depends on.
	config.Name = fmt.Sprintf("%.180s-%08x", cmp.Or(config.Name, defaultName()), rand.Uint32())
	f := &forwarder{Config: config, note: config.Note, backlog: newBacklog(config.Note, fail)}
	from, err := f.open(f.From, "source")
	if err != nil {
		return nil, err
	}
	to, err := f.open(f.To, "destination")
	if err != nil {
		from.close()
		return nil, err
	}
	f.source = from
	f.deadLetters = from
	f.destination = to
	return f, nil
}

// eitherSide can take both roles.
type eitherSide interface {
	source
	destination
}

func (f *forwarder) open(e Endpoint, role string) (eitherSide, error) {
	away := &outage{role: role, note: f.note}
	if e.Kafka {
		return newKafkaSide(&f.Config, e, away)
	}
	return newWeirSide(&f.Config, e, away), nil
}

func defaultName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "forward"
	}
	return fmt.Sprintf("%.100s-%d", host, os.Getpid())
}

// blame has a task's error say which side it is about.
func blame(role string, task func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := task(ctx); err != nil {
			return fmt.Errorf("the %s: %w", role, err)
		}
		return nil
	}
}

// work starts the reading, and returns why the forwarder should stop.
func (f *forwarder) work(ctx context.Context, start func(func(context.Context) error)) error {
	consume := blame("source", func(ctx context.Context) error { return f.source.consume(ctx, f.backlog) })
	if !f.UntilEnd {
		if err := f.noteMissingTopics(ctx); err != nil {
			return err
		}
		start(consume)
		<-ctx.Done()
		return ctx.Err()
	}

	// The groups come first, so that none of their commits lies past the ends.
	moves, err := f.loadMoves(ctx)
	if err != nil {
		return err
	}
	extents, err := f.loadExtents(ctx)
	if err != nil {
		return err
	}
	f.backlog.update(func() {
		f.backlog.ends = map[partition]int64{}
		for p, e := range extents {
			f.backlog.ends[p] = e.end
		}
	})
	start(consume)
	if err := f.awaitEnds(ctx, extents); err != nil {
		return err
	}
	for _, m := range moves {
		if err := f.moveGroup(ctx, m, extents); err != nil {
			return fmt.Errorf("cannot move group %q: %w", m.name, err)
		}
	}
	return errReachedEnds
}

func (f *forwarder) noteMissingTopics(ctx context.Context) error {
	for _, topic := range f.Topics {
		_, err := f.source.describe(ctx, topic)
		if errors.Is(err, errNoTopic) {
			f.note.printf("waiting for topic %q to be made at the source", topic)
		} else if err != nil {
			return fmt.Errorf("the source: topic %q: %w", topic, err)
		}
	}
	return nil
}

// windDown stops reading, lets the destination answer what is in flight, and waits for
// the last commit. With resend, it also waits for batches that must be sent again.
func (f *forwarder) windDown(ctx context.Context, resend bool) error {
	b := f.backlog
	b.update(func() { b.stopping = true })

	answering, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	answered := func() bool {
		if resend {
			return !slices.ContainsFunc(b.routes, (*route).busy)
		}
		return b.requests == 0
	}
	if b.await(answering, answered) != nil {
		f.note("the destination has not answered for the last records sent; the next run sends them again")
	}

	committing, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	if b.await(committing, b.allCommitted) != nil {
		return errors.New("the source has not confirmed the last commit, so the next run may repeat some records")
	}
	return nil
}
