package operations

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
)

// largest watches the topics' files while fill runs, and returns their largest size.
func (s *site) largest(fill func()) (most int64) {
	ctx, stop := context.WithCancel(s.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ctx.Err() == nil {
			most = max(most, s.onDisk())
			time.Sleep(time.Millisecond)
		}
	})
	defer stop()
	fill()
	stop()
	watcher.Wait()
	return most
}

func TestSizeCapHolds(t *testing.T) {
	limit, total := scaled(100e6), scaled(2e9)
	if testing.Short() {
		total = 3 * limit
	}
	for _, partitions := range []int{1, 8} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			s := start(t, broker.Config{})
			s.create("t", weir.RetentionBytes(limit), weir.Partitions(partitions))
			batch := numbered(0, 100, 1000)
			most := s.largest(func() {
				for range total / 100_000 {
					s.must(s.ProduceAsync(s.ctx, "t", nil, batch...))
				}
				s.must(s.Flush(s.ctx))
			})
			s.core.Retain()
			t.Logf("%d bytes went through a cap of %d; the files peaked at %d and ended at %d", total, limit, most, s.onDisk())
			if most > limit*5/4 || s.onDisk() < limit*3/4 {
				t.Error("want a peak within a quarter over the cap, and an end within a quarter under it")
			}
		})
	}
}

func TestRingHoldsExactlyTheNewest(t *testing.T) {
	const capacity, size = 10_000, 100
	total := scaled(1e6) + 37 // so that the start falls inside a batch
	s := start(t, broker.Config{})
	s.create("ring", weir.Capacity(capacity))
	most := s.largest(func() { s.produce("ring", 0, total, size) })
	s.holds("ring", total-capacity, total)
	t.Logf("the files peaked at %d bytes", most)
	if most > 2*capacity*size {
		t.Error("that is over twice the records")
	}
	s.must(s.stop())
	start(t, broker.Config{Dir: s.dir}).holds("ring", total-capacity, total)
}

func TestRejectLosesNothing(t *testing.T) {
	const capacity = 10_000
	total := scaled(1e6)
	s := start(t, broker.Config{})
	s.create("queue", weir.Capacity(capacity), weir.WhenFull("reject"))
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	produced := make(chan error, 1)
	go func() {
		var err error
		for n := int64(0); n < total && err == nil; n += 100 {
			err = s.ProduceAsync(ctx, "queue", nil, numbered(n, 100, 20)...)
		}
		if err = errors.Join(err, s.Flush(ctx)); err != nil {
			cancel()
		}
		produced <- err
	}()

	// The group starts late, and pauses over each batch.
	s.eventually("the topic filled", func() bool {
		_, end := s.extent("queue")
		return end > capacity/2
	})
	var next, deepest int64
	consumer := s.dial()
	err := consumer.ConsumeBatches(ctx, "slow", []string{"queue"}, func(ctx context.Context, batch []weir.Message) error {
		time.Sleep(2 * time.Millisecond)
		_, partitions, err := consumer.DescribeTopic(ctx, "queue")
		if err != nil {
			return weir.Stop(err)
		}
		deepest = max(deepest, partitions[0].End-next)
		for _, m := range batch {
			if number(m) != next {
				return weir.Stop(fmt.Errorf("got record %d, want %d", number(m), next))
			}
			next++
		}
		return nil
	}, weir.Limit(total), weir.BatchSize(500), weir.OnGap(func(g weir.Gap) error { return errors.New(g.String()) }))
	if err != nil {
		cancel()
	}
	s.must(errors.Join(err, <-produced))
	if next != total || deepest > capacity {
		t.Errorf("%d of %d records arrived, and at most %d were waiting", next, total, deepest)
	}
}

func TestFullTopicNamesTheSlowestGroup(t *testing.T) {
	s := start(t, broker.Config{})
	s.create("queue", weir.Capacity(10), weir.WhenFull("reject"))
	s.produce("queue", 0, 10, 5)
	for group, offset := range map[string]int64{"quick": 10, "slow": 0} {
		_, err := s.SeekGroup(s.ctx, group, weir.Seek{Topic: "queue", To: weir.FromOffset(offset)})
		s.must(err)
	}
	_, err := s.dial(weir.RetryFor(time.Second)).Produce(s.ctx, "queue", numbered(10, 1, 5)...)
	if !errors.Is(err, weir.ErrTopicFull) || !errors.Is(err, weir.ErrRejected) || !strings.Contains(err.Error(), `"slow"`) {
		t.Errorf("Produce = %v", err)
	}
	s.must(s.DeleteGroup(s.ctx, "slow"))
	s.produce("queue", 10, 10, 5)
	s.holds("queue", 10, 20)
}

// A batch is stored whole or not at all, so one as large as the topic would need it empty.
func TestBatchingDoesNotWasteTheCapacity(t *testing.T) {
	s := start(t, broker.Config{})
	s.create("queue", weir.Capacity(80), weir.WhenFull("reject"))
	s.produce("queue", 0, 1, 5)
	_, err := s.dial(weir.RetryFor(time.Second)).Produce(s.ctx, "queue", numbered(1, 80, 5)...)
	if _, end := s.extent("queue"); !errors.Is(err, weir.ErrTopicFull) || end <= 70 {
		t.Errorf("the topic took %d records, and then: %v", end, err)
	}
}
