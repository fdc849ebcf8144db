package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/commitlog"
)

// loneSenders is how many connections send one reading at a time.
const loneSenders = 32

var compressed = []weir.TopicSetting{weir.Compression("zstd")}

// topicFiles is what a topic's directory holds.
type topicFiles struct {
	bytes             int64
	plain, compressed int // segments
}

func (b *broker) files() (files topicFiles, err error) {
	err = filepath.WalkDir(filepath.Join(b.data, "topics"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) { // it has just been replaced
			return nil
		}
		if err != nil {
			return err
		}
		files.bytes += info.Size()
		switch filepath.Ext(path) {
		case commitlog.SegmentSuffix:
			files.plain++
		case commitlog.CompressedSuffix:
			files.compressed++
		}
		return nil
	})
	return files, err
}

// awaitCompression waits until only the newest segment is plain.
func (b *broker) awaitCompression(ctx context.Context) (topicFiles, error) {
	err := await(ctx, "compression", func() (bool, error) {
		files, err := b.files()
		return files.plain == 1, err
	})
	if err != nil {
		return topicFiles{}, err
	}
	return b.files()
}

// disk measures all the files of a compressed topic, its uncompressed newest segment included.
func (l *lab) disk(ctx context.Context) ([]result.Figure, error) {
	n := len(l.readings)
	size := func(send func(*broker) error) trial {
		settings := []weir.TopicSetting{weir.Compression("zstd"), weir.Durability("fast")} // the mode changes no stored byte
		return l.onBroker(ctx, settings, func(b *broker) (float64, error) {
			if err := send(b); err != nil {
				return 0, err
			}
			synced := func() (bool, error) {
				end, err := b.end(ctx)
				return end >= n, err
			}
			if err := await(ctx, "the last sync", synced); err != nil {
				return 0, err
			}
			files, err := b.awaitCompression(ctx)
			if err != nil {
				return 0, err
			}
			_, err = b.readBack(ctx, l.readings, 0, n)
			return float64(files.bytes) / megabyte, err
		})
	}
	sizes, err := l.interleave(
		size(func(b *broker) error { return b.produce(ctx, l.readings, 0, n) }),
		size(func(b *broker) error { return b.produceSingly(ctx, l.readings) }),
	)
	if err != nil {
		return nil, err
	}
	values := l.readings.digest(0, n).bytes
	what := fmt.Sprintf("%s readings of %d bytes on disk, ", result.Number(float64(n)), values/n)
	baseline := []float64{float64(values) / megabyte}
	return []result.Figure{
		{What: what + "batched", Unit: "MB", Rounds: sizes[0], Against: "their values", Baseline: baseline, AtMost: 1.0 / 6},
		{What: what + "one to a batch", Unit: "MB", Rounds: sizes[1], Against: "their values", Baseline: baseline, AtMost: 1.0 / 4},
	}, nil
}

// produceSingly sends each record as a batch of its own: a connection waits for each acknowledgement.
func (b *broker) produceSingly(ctx context.Context, c corpus) error {
	senders, ctx := errgroup.WithContext(ctx)
	for sender := range loneSenders {
		senders.Go(func() error {
			client, err := b.dial(ctx)
			if err != nil {
				return err
			}
			for i := sender; i < len(c) && err == nil; i += loneSenders {
				_, err = client.Produce(ctx, topic, c[i])
			}
			return errors.Join(err, client.Close())
		})
	}
	return senders.Wait()
}

// produceWhileCompressing compares a producer's rates with and without compression.
func (l *lab) produceWhileCompressing(ctx context.Context) ([]result.Figure, error) {
	n := max(l.scaled(6_000_000), 1_000_000) // long enough for a segment to be compressed
	rates, err := l.interleave(
		l.onBroker(ctx, compressed, func(b *broker) (float64, error) { return l.timeProducer(ctx, b, n, true) }),
		l.onBroker(ctx, nil, func(b *broker) (float64, error) { return l.timeProducer(ctx, b, n, false) }),
	)
	if err != nil {
		return nil, err
	}
	return []result.Figure{{
		What: "producing while compression runs", Unit: "records/s", Rounds: rates[0],
		Against: "without compression", Baseline: rates[1], AtLeast: 0.8,
	}}, nil
}

// timeProducer starts its clock once the first segment is full and, on a compressing topic, compression is under way.
func (l *lab) timeProducer(ctx context.Context, b *broker, n int, compressing bool) (float64, error) {
	const warmUp = 450_000 // readings that fill a segment of the default size
	if err := b.produce(ctx, l.readings, 0, warmUp); err != nil {
		return 0, err
	}
	var before topicFiles
	underWay := func() (_ bool, err error) {
		before, err = b.files()
		return !compressing || before.compressed > 0, err
	}
	if err := await(ctx, "compression to begin", underWay); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := b.produce(ctx, l.readings, warmUp, warmUp+n); err != nil {
		return 0, err
	}
	rate := perSecond(n, began)
	after, err := b.files()
	if err != nil {
		return 0, err
	}
	if compressing && after.compressed == before.compressed {
		return 0, errors.New("no segment was compressed while the producer was timed")
	}
	_, err = b.readBack(ctx, l.readings, 0, warmUp+n)
	return rate, err
}

// catchUp reads the same backlog from a compressed topic and a plain one, both in the page cache.
func (l *lab) catchUp(ctx context.Context) ([]result.Figure, error) {
	n := max(l.scaled(4_000_000), 500_000)
	read := func(b *broker) trial {
		return func() (float64, error) { return b.readBack(ctx, l.readings, 0, n) }
	}
	var rates [][]float64
	err := l.withBacklog(ctx, l.readings, n, func(plain *broker) error {
		return l.withBroker(ctx, compressed, func(packed *broker) error {
			if err := packed.produce(ctx, l.readings, 0, n); err != nil {
				return err
			}
			files, err := packed.awaitCompression(ctx)
			if err != nil {
				return err
			}
			if files.compressed == 0 {
				return errors.New("no segment was compressed")
			}
			rates, err = l.interleave(read(packed), read(plain))
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return []result.Figure{{
		What: "a catch-up read of compressed segments", Unit: "records/s", Rounds: rates[0],
		Against: "plain segments", Baseline: rates[1], AtLeast: 0.5,
	}}, nil
}
