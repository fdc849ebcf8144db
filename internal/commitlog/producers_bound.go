package commitlog

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/limits"
)

// allProducers bounds the producer tables of all logs together. A batch from a producer that its
// log already knows does not use allProducers. The goroutine whose new entry passes the bound
// makes room, and other goroutines that add an entry meanwhile wait for it.
type allProducers struct {
	count    atomic.Int64
	sweeping sync.Mutex // taken before any log's locks
}

// An age orders the entries of all tables by their last batch. It goes by the batch's stamp,
// which a restart keeps. The offset orders a log's entries within one millisecond.
type age struct{ time, end int64 }

func (a age) compare(b age) int {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.end, b.end))
}

// countProducers brings the broker's count up to date with this log's table, and reports whether
// that count is over the bound. If so, the caller must call boundProducers once it holds no lock.
// The caller holds mu.
func (l *Log) countProducers() (crowded bool) {
	change := len(l.producers) - l.producersCounted
	if change == 0 {
		return false
	}
	l.producersCounted += change
	return l.scheduler.producers.count.Add(int64(change)) > limits.AllProducers
}

// recountProducers calls countProducers, and then boundProducers if need be. The caller holds no lock.
func (l *Log) recountProducers() {
	l.mu.Lock()
	crowded := l.countProducers()
	l.mu.Unlock()
	if crowded {
		l.scheduler.boundProducers()
	}
}

// boundProducers forgets all but the newest half of limits.AllProducers, if there are more than that limit.
func (s *Scheduler) boundProducers() {
	s.producers.sweeping.Lock()
	defer s.producers.sweeping.Unlock()
	count := s.producers.count.Load()
	if count <= limits.AllProducers {
		return
	}
	logs, ages := s.openLogs(), make([]age, 0, count)
	for _, l := range logs {
		l.mu.Lock()
		for _, p := range l.producers {
			ages = append(ages, p.age)
		}
		l.mu.Unlock()
	}
	surplus := len(ages) - limits.AllProducers/2
	if surplus <= 0 { // a topic has been deleted meanwhile
		return
	}
	slices.SortFunc(ages, age.compare)
	for _, l := range logs {
		l.mu.Lock()
		l.producers = l.producers.since(ages[surplus])
		l.countProducers()
		l.mu.Unlock()
	}
}

// since returns the entries that are no older than oldest. It makes a new table, as a map never shrinks.
func (t producers) since(oldest age) producers {
	kept := producers{}
	for id, p := range t {
		if p.compare(oldest) >= 0 {
			kept[id] = p
		}
	}
	return kept
}
