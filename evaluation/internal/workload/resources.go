package workload

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// probeDisk times a write of 128 bytes and its fdatasync, with no server.
func probeDisk(overwrite bool) func(context.Context, Cell) (result.Values, error) {
	const size, room = 128, 16 << 20
	return func(_ context.Context, c Cell) (_ result.Values, err error) {
		file, err := os.CreateTemp(c.Env.Work, "probe")
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
		if overwrite {
			if err := zero(file, room); err != nil {
				return nil, err
			}
		}
		var waits []time.Duration
		value, began := filler(size), time.Now()
		for at := int64(0); at < room && time.Since(began) < c.Duration; at += size {
			start := time.Now()
			if _, err := file.WriteAt(value, at); err != nil {
				return nil, err
			}
			if err := unix.Fdatasync(int(file.Fd())); err != nil {
				return nil, err
			}
			waits = append(waits, time.Since(start))
		}
		return timing(len(waits), time.Since(began), waits), nil
	}
}

// zero durably fills the start of a file with zeros. It writes a page at a time,
// as large writes make large pages in the cache, each of which a small overwrite dirties whole.
func zero(file *os.File, size int64) error {
	zeros := make([]byte, os.Getpagesize())
	for at := int64(0); at < size; at += int64(len(zeros)) {
		if _, err := file.WriteAt(zeros, at); err != nil {
			return err
		}
	}
	return file.Sync()
}

// countBytes gives what producing costs beyond the values: TCP payload, and bytes in files.
func countBytes(ctx context.Context, c Cell) (_ result.Values, err error) {
	batches := max(100, 1000/c.batch)
	f, err := connect(ctx, c)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	count := func() ([3]float64, error) {
		c.Process.Settle()
		sent, received, err1 := c.Process.Traffic()
		stored, err2 := storedBytes(c.Process.Dir)
		return [3]float64{float64(sent), float64(sent + received), float64(stored)}, errors.Join(err1, err2)
	}
	send := func(batches int) (err error) {
		for i := 0; i < batches && err == nil; i++ {
			err = f.send(ctx, 0, c.batch)
		}
		return err
	}
	// Weir writes a topic's first few batches to its journal too, until it sees that the topic is alone.
	if err := send(10); err != nil {
		return nil, err
	}
	before, err := count()
	if err := errors.Join(err, send(batches)); err != nil {
		return nil, err
	}
	after, err := count()
	if err != nil {
		return nil, err
	}
	values := result.Values{result.Records: float64(batches * c.batch)}
	for i, name := range []string{result.Sent, result.Wire, result.Disk} {
		share := (after[i] - before[i]) / float64(batches*c.batch*c.valueBytes)
		if share < 1 {
			return nil, errors.New(name + ": fewer bytes were counted than were sent as values")
		}
		values[name] = math.Round(1e5*(share-1)) / 1e3
	}
	_, err = f.readBack(ctx, c)
	return values, err
}

// storedBytes sums the files under dir, less the zeros that end them: those are room made in advance.
func storedBytes(dir string) (total int, _ error) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			total += len(bytes.TrimRight(data, "\x00"))
		}
		if errors.Is(err, fs.ErrNotExist) { // the server is running
			return nil
		}
		return err
	})
	return total, err
}

// weighProcess gives a new server's time to start, its memory when idle, and its
// peak once it has carried producers and a consumer at full speed.
func weighProcess(ctx context.Context, c Cell) (result.Values, error) {
	time.Sleep(c.Duration)
	idle, _ := c.Process.Memory()
	if _, err := together(ctx, c); err != nil {
		return nil, err
	}
	_, peak := c.Process.Memory()
	if idle == 0 || peak == 0 {
		return nil, errors.New("the server's memory cannot be read from /proc")
	}
	return result.Values{result.Start: ms(c.Process.StartTime), result.Idle: float64(idle) / 1e6, result.Loaded: float64(peak) / 1e6}, nil
}
