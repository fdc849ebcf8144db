package commitlog

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

func (s *Scheduler) remembered() (count int) {
	for _, l := range s.openLogs() {
		l.mu.Lock()
		count += len(l.producers)
		l.mu.Unlock()
	}
	return count
}

func TestProducersOfAllLogsAreBounded(t *testing.T) {
	const each = limits.Producers - 1 // so that no log's own bound is reached
	const logs = limits.AllProducers/each + 2
	r := newRig(t)
	s := r.scheduler
	wantBounded := func(when string) {
		t.Helper()
		if n := s.remembered(); n > limits.AllProducers || n < limits.AllProducers/2 || int64(n) != s.producers.count.Load() {
			t.Fatalf("%s, %d producers are remembered, and %d counted", when, n, s.producers.count.Load())
		}
	}
	open := func(i int) *Log {
		l, err := s.Open(LogID{Partition: int32(i + 1)}, fmt.Sprint("/log", i), r.settings)
		check(t, err)
		return l
	}
	const quiet, steady = 1, 2
	retry := func(producer uint64) int64 { return r.wait(r.start(batch(producer, 0, 0, 1), 0)).offset }
	quietAt, steadyAt := retry(quiet), retry(steady)

	var crowd []*Log
	for i := range logs {
		r.clock.pass(time.Millisecond)
		check(t, Create(r.disk, fmt.Sprint("/log", i)))
		crowd = append(crowd, open(i))
		var acks sync.WaitGroup
		acks.Add(each)
		b := record.Begin(nil).Append(&record.Record{})
		for producer := range uint64(each) {
			b.Seal(producer+1, 0, 1)
			crowd[i].Append(b, 0, func(int64, error) { acks.Done() })
		}
		acks.Wait()
		if i == logs*3/4 {
			check(t, r.wait(r.start(batch(steady, 1, 0, 1), 1)).err)
		}
	}
	wantBounded("running")
	if got := retry(steady); got != steadyAt {
		t.Errorf("the retry of a producer that wrote lately went to %d, and its original to %d", got, steadyAt)
	}
	if got := retry(quiet); got <= quietAt {
		t.Errorf("the retry of the quietest producer was answered with %d, and not stored again", got)
	}

	for _, l := range crowd {
		check(t, l.Close())
	}
	if n := s.producers.count.Load(); n != 2 {
		t.Errorf("with one log open, %d producers are counted", n)
	}
	for i := range crowd {
		crowd[i] = open(i)
	}
	wantBounded("reopened")
	for _, l := range crowd {
		check(t, l.Close())
	}
}
