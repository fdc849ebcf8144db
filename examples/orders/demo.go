package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

const (
	partitions = 6
	workers    = 3 // in each group
)

var groups = []string{"billing", "email"}

// demo runs the whole pipeline, in a directory and topics that it then removes.
func demo(ctx context.Context, cfg config) (err error) {
	clean := func(f func() error) { err = errors.Join(err, f()) }
	if cfg.dir, err = os.MkdirTemp("", "weir-orders-"); err != nil {
		return err
	}
	defer clean(func() error { return os.RemoveAll(cfg.dir) })
	if cfg.broker == "" {
		b, err := embedded.Start(embedded.Config{Dir: filepath.Join(cfg.dir, "broker"), Logger: warnings()})
		if err != nil {
			return err
		}
		defer clean(b.Close)
		cfg.broker = b.Addr()
	}
	c, err := dial(ctx, cfg)
	if err != nil {
		return err
	}
	defer clean(c.Close)

	cfg.topic += "-" + rand.Text()[:6]
	for topic, n := range map[string]int{cfg.topic: partitions, cfg.deadLetters(): 1} {
		if _, err := c.CreateTopic(ctx, topic, weir.Partitions(n)); err != nil {
			return err
		}
		defer clean(func() error { return c.DeleteTopic(context.WithoutCancel(ctx), topic) })
	}
	fmt.Printf("Placing %d orders in topic %s at %s, for %d billing and %d email workers.\n", cfg.orders, cfg.topic, cfg.broker, workers, workers)
	if err := (&pipeline{config: cfg, client: c}).run(ctx); err != nil {
		return err
	}
	return reconcile(ctx, c, cfg)
}

// A pipeline supervises the roles' processes.
type pipeline struct {
	config
	client    *weir.Client
	processes sync.WaitGroup
	fail      context.CancelCauseFunc
}

// run returns once both groups have committed every order.
func (p *pipeline) run(ctx context.Context) error {
	defer p.processes.Wait()
	ctx, p.fail = context.WithCancelCause(ctx)
	defer p.fail(nil)

	for _, group := range groups {
		p.start(ctx, group, p.orders/20)
		for range workers - 1 {
			p.start(ctx, group, 0)
		}
	}
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	var shown time.Time
	for open := false; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		billing, billingErr := p.progress(ctx, "billing")
		email, emailErr := p.progress(ctx, "email")
		if err := errors.Join(billingErr, emailErr); err != nil && ctx.Err() == nil {
			return err
		}
		if !open {
			// Every worker has its share before the first order, those that will crash too.
			open = billing.workers == workers && email.workers == workers
			if open {
				p.start(ctx, "shop", 0)
			}
			continue
		}
		finished := min(billing.done, email.done) == int64(p.orders)
		if finished || time.Since(shown) > 500*time.Millisecond {
			shown = time.Now()
			fmt.Printf("placed %6d | billing %v | email %v\n", max(billing.placed, email.placed), billing, email)
		}
		if finished {
			return nil
		}
	}
}

// start runs a role until ctx ends, and runs it again if it crashes on purpose.
func (p *pipeline) start(ctx context.Context, role string, crashAfter int) {
	p.processes.Go(func() {
		err := p.process(ctx, role, crashAfter)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == crashExit {
			fmt.Printf("*** A worker of group %s crashed before it could commit. Starting another.\n", role)
			err = p.process(ctx, role, 0)
		}
		if err != nil && ctx.Err() == nil {
			p.fail(fmt.Errorf("%s: %w", role, err))
		}
	})
}

func (p *pipeline) process(ctx context.Context, role string, crashAfter int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, "--supervised", "--role", role, "--broker", p.broker, "--topic", p.topic, "--dir", p.dir,
		"--orders", strconv.Itoa(p.orders), "--rate", strconv.Itoa(p.rate), "--crash-after", strconv.Itoa(crashAfter))
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel, cmd.WaitDelay = stdin.Close, 15*time.Second
	return cmd.Run()
}

type progress struct {
	placed, done, lag int64
	workers           int // that own a partition
}

func (g progress) String() string {
	return fmt.Sprintf("%6d done, lag %4d, %d workers", g.done, g.lag, g.workers)
}

func (p *pipeline) progress(ctx context.Context, group string) (progress, error) {
	info, err := p.client.DescribeGroup(ctx, group)
	if errors.Is(err, weir.ErrUnknownGroup) { // no worker has joined yet
		return progress{}, nil
	}
	var g progress
	var owners []string
	for _, part := range info.Partitions {
		if part.Topic != p.topic {
			continue
		}
		g.placed += part.End
		g.done += max(part.Committed, 0)
		g.lag += part.Lag
		if part.Owner != "" && !slices.Contains(owners, part.Owner) {
			owners = append(owners, part.Owner)
		}
	}
	g.workers = len(owners)
	return g, err
}
