// Package load measures a broker through the public client.
//
// The load is a closed loop: each connection sends a batch, waits for its
// acknowledgement and sends the next. So a latency is that of one batch at the
// rate the broker allowed, and says nothing of queueing at a higher rate.
package load

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
)

const (
	topicPrefix = "weir-bench-"
	stampBytes  = 8
	maxLatency  = time.Hour
)

// ErrTopicLeft is part of Run's error if the scratch topic could not be removed.
var ErrTopicLeft = errors.New("the scratch topic was not removed")

// Workload is one run.
type Workload struct {
	Durability         string
	Connections, Batch int
	ValueBytes         int
	Partitions         int
	Keyed              bool
	Duration           time.Duration
}

// Result is what a run measured.
type Result struct {
	Workload
	Records            int64         // acknowledged, and read back
	Producing, Reading time.Duration // for all of them
	P50, P99, Max      time.Duration // from sending a batch to its acknowledgement
}

// Run measures w on a topic of its own, which it removes even if ctx ends.
func Run(ctx context.Context, dial func() (*weir.Client, error), w Workload) (_ Result, err error) {
	admin, err := dial()
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, admin.Close()) }()

	// Neither request is cancelled, lest the topic be made unbeknown to us. The
	// broker's defaults might expire records before they are read back.
	topic, always := topicPrefix+strings.ToLower(rand.Text()[:10]), context.WithoutCancel(ctx)
	if _, err := admin.CreateTopic(always, topic, weir.Partitions(w.Partitions), weir.Durability(w.Durability),
		weir.Retention(0), weir.RetentionBytes(0), weir.Capacity(0)); err != nil {
		return Result{}, err
	}
	defer func() {
		if cause := admin.DeleteTopic(always, topic); cause != nil {
			err = errors.Join(err, fmt.Errorf("%w: delete %s by hand (%w)", ErrTopicLeft, topic, cause))
		}
	}()

	r := &run{Result: Result{Workload: w}, topic: topic, filler: make([]byte, w.ValueBytes)}
	rand.Read(r.filler)
	if err := r.produce(ctx, dial); err != nil {
		return Result{}, err
	}
	return r.Result, r.readBack(ctx, admin)
}

// A value is a stamp that no other record has, cut short if the value is
// smaller, and then the run's filler.
type run struct {
	Result
	topic  string
	filler []byte
	sum    uint64 // of the acknowledged records' digests
}

// digest mixes a value's stamp, so that a record lost and another repeated do
// not cancel out in a sum.
func digest(value []byte) uint64 {
	var stamp [stampBytes]byte
	copy(stamp[:], value)
	x := binary.LittleEndian.Uint64(stamp[:]) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// producer is one connection and its tally.
type producer struct {
	client    *weir.Client
	records   int64
	sum       uint64
	latencies *hdrhistogram.Histogram
}

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, maxLatency.Microseconds(), 3)
}

func (r *run) produce(ctx context.Context, dial func() (*weir.Client, error)) (err error) {
	var producers []*producer
	defer func() {
		for _, p := range producers {
			err = errors.Join(err, p.client.Close())
		}
	}()
	for range r.Connections {
		client, err := dial()
		if err != nil {
			return err
		}
		producers = append(producers, &producer{client: client, latencies: newHistogram()})
	}

	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i, p := range producers {
		group.Go(func() error { return r.send(ctx, p, uint64(i), start.Add(r.Duration)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.Producing = time.Since(start)

	all := newHistogram()
	for _, p := range producers {
		r.Records, r.sum = r.Records+p.records, r.sum+p.sum
		all.Merge(p.latencies)
	}
	at := func(percentile float64) time.Duration {
		return time.Duration(all.ValueAtQuantile(percentile)) * time.Microsecond
	}
	r.P50, r.P99, r.Max = at(50), at(99), at(100)
	return nil
}

// send produces at least one batch. Its stamps go up from first, in steps that
// leave room for the other connections'.
func (r *run) send(ctx context.Context, p *producer, first uint64, deadline time.Time) error {
	batch := make([]weir.Record, r.Batch)
	stamps := make([][stampBytes]byte, r.Batch)
	for i := range batch {
		batch[i].Value = append([]byte{}, r.filler...)
		if r.Keyed {
			batch[i].Key = stamps[i][:]
		}
	}
	for next := first; ; {
		for i := range batch {
			binary.LittleEndian.PutUint64(stamps[i][:], next)
			copy(batch[i].Value, stamps[i][:])
			p.sum += digest(batch[i].Value)
			next += uint64(r.Connections)
		}
		sent := time.Now()
		if _, err := p.client.Produce(ctx, r.topic, batch...); err != nil {
			return err
		}
		took := time.Since(sent)
		p.records += int64(len(batch))
		if err := p.latencies.RecordValue(min(took, maxLatency).Microseconds()); err != nil || sent.Add(took).After(deadline) {
			return err
		}
	}
}

// readBack fails unless the topic holds exactly what was acknowledged.
func (r *run) readBack(ctx context.Context, client *weir.Client) error {
	var records int64
	var sum uint64
	stamped := min(stampBytes, len(r.filler))
	start := time.Now()
	for batch, err := range client.ReadBatches(ctx, []string{r.topic}, weir.UntilEnd()) {
		if err != nil {
			return fmt.Errorf("reading back: %w", err)
		}
		for i := range batch {
			m := &batch[i]
			if len(m.Value) != len(r.filler) || !bytes.Equal(m.Value[stamped:], r.filler[stamped:]) {
				return fmt.Errorf("reading back: partition %d, offset %d is not a record that was sent", m.Partition, m.Offset)
			}
			sum += digest(m.Value)
		}
		records += int64(len(batch))
	}
	r.Reading = time.Since(start)
	if records != r.Records || sum != r.sum {
		return fmt.Errorf("reading back: the %d records read are not the %d that were acknowledged", records, r.Records)
	}
	return nil
}
