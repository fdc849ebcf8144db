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
	if c.disk == nil {
		var err error
		if c.disk, err = powercut.New(4 << 30); err != nil {
			return nil, err
		}
		if c.Process, err = c.Env.Start(ctx, c.System.Server, filepath.Join(c.disk.Dir(), "data")); err != nil {
			return nil, err
		}
		c.Client = c.System.Client(c.Process.Addr)
	}
	c.newTopic(shape{4, 10, 100, 1})
	acked, total, err := c.produceAndKill(ctx)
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

func (c *Cutter) produceAndKill(ctx context.Context) (acked []int, total int, _ error) {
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
	select {
	case err := <-ended:
		return nil, 0, errors.Join(errors.New("the producers stopped before the cut"), err)
	case <-time.After(c.Duration/2 + rand.N(c.Duration)):
	}
	c.Process.Kill()
	cancel()
	<-ended //nolint:errcheck // the kill makes them fail
	if f.total() == flushed {
		return nil, 0, errors.New("nothing was acknowledged")
	}
	return f.acked, f.total() - flushed, nil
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
