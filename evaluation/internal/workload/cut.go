package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/internal/crash/powercut"
)

// Flush writes out all that is unsynced on dir's file system.
func Flush(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}

// ErrNoRecovery means that a server did not come back from a power cut able to serve its topic.
var ErrNoRecovery = errors.New("it did not recover")

// Cutter puts one system through power cuts. The server that recovers from one takes the next.
type Cutter struct {
	Cell
	disk *powercut.Disk
}

// Cut has four producers send batches of 10 for between a half and one and a half
// Durations, cuts the power under them, and counts the acknowledged records that are gone.
// The topic's making is flushed first, so that only records are at stake.
func (c *Cutter) Cut(ctx context.Context) (result.Values, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*cellLimit)
	defer cancel()
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	c.newTopic(shape{4, 10, 100, 1})
	after := c.Duration/2 + rand.N(c.Duration)
	acked, total, err := c.produceAndKill(ctx, func(loaded time.Duration) (bool, error) { return loaded >= after, nil })
	if err != nil {
		return nil, err
	}
	if err := c.disk.Cut(); err != nil {
		return nil, err
	}
	check := newChecker(c.topic, c.connections)
	if err := c.Env.Restart(ctx, c.System.Server, c.Process); errors.Is(err, system.ErrExited) {
		return result.Values{result.Records: float64(total), result.NoStart: 1}, fmt.Errorf("%w: %w", ErrNoRecovery, err)
	} else if err != nil {
		return nil, err
	}
	if err := errors.Join(c.readSurvivors(ctx, check), check.err); err != nil {
		return nil, fmt.Errorf("after the cut: %w", err)
	}
	values := result.Values{result.Records: float64(total), result.Lost: float64(check.missing(acked)), result.NoStart: 0}
	return values, c.Client.Delete(ctx, c.topic)
}

// start makes the disk and starts the server, unless the last cut has left them.
func (c *Cutter) start(ctx context.Context) (err error) {
	if c.disk != nil {
		return nil
	}
	if c.disk, err = powercut.New(4 << 30); err != nil {
		return err
	}
	if c.Process, err = c.Env.Start(ctx, c.System.Server, filepath.Join(c.disk.Dir(), "data")); err != nil {
		return err
	}
	c.Client = c.System.Client(c.Process.Addr)
	return nil
}

// produceAndKill loads a new topic, and kills the server when due says so. due is
// asked every millisecond, and is told how long the load has run.
func (c *Cutter) produceAndKill(ctx context.Context, due func(loaded time.Duration) (bool, error)) (acked []int, total int, _ error) {
	if err := c.Client.Create(ctx, c.topic); err != nil {
		return nil, 0, err
	}
	f, err := connect(ctx, c.Cell)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = f.close() }() // their server is dead
	if err := Flush(c.disk.Dir()); err != nil {
		return nil, 0, err
	}
	flushed := f.total()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := f.drive(ctx, cellLimit)
		ended <- err
	}()
	var dueErr error
	for began, now := time.Now(), false; !now && dueErr == nil; now, dueErr = due(time.Since(began)) {
		select {
		case err := <-ended:
			return nil, 0, errors.Join(errors.New("the producers stopped before the cut"), err)
		case <-time.After(time.Millisecond):
		}
	}
	c.Process.Kill()
	cancel()
	<-ended //nolint:errcheck // the kill makes them fail
	if f.total() == flushed {
		return nil, 0, errors.New("nothing was acknowledged")
	}
	return f.acked, f.total() - flushed, dueErr
}

// readSurvivors finds the end of the topic by adding a record to it.
func (c *Cutter) readSurvivors(ctx context.Context, check *checker) error {
	const end = "end"
	p, err := c.Client.Producer(ctx, c.topic)
	if err != nil {
		return err
	}
	if err := errors.Join(p.Send(ctx, []system.Record{{Value: []byte(end)}}), p.Close()); err != nil {
		return err
	}
	return c.Client.Read(ctx, c.topic, func(value []byte) (more bool) {
		if string(value) != end {
			_, more = check.add(value)
		}
		return more
	})
}

// Close ends the server and frees the disk. A later Cut starts on a new one.
func (c *Cutter) Close() (err error) {
	if c.Process != nil {
		c.Process.Kill()
	}
	if c.disk != nil {
		err = c.disk.Close()
	}
	c.Process, c.disk = nil, nil
	return err
}
