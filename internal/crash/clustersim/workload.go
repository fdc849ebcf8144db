package clustersim

import (
	"time"

	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/settings"
)

// The workload's topics.
const (
	orders  = "orders"  // keeps every record, and gains partitions
	ring    = "ring"    // has its capacity raised and lowered, and is purged
	scratch = "scratch" // is deleted and made again
)

var groups = []string{"billing", "shipping"}

// clients is what the simulated clients share.
type clients struct {
	producers []*producer
	ends      map[clustercheck.Partition]int64 // the furthest that any client has been shown
	quiet     bool                             // they begin nothing new
}

func (c *clients) noteEnd(part clustercheck.Partition, end int64) {
	if c.ends == nil {
		c.ends = map[clustercheck.Partition]int64{}
	}
	c.ends[part] = max(c.ends[part], end)
}

// startClients starts a random workload.
func (w *world) startClients() {
	for _, name := range []string{orders, orders, ring, scratch} {
		w.keepProducing(name, pick(w, 60*ms, 150*ms, 300*ms))
	}
	w.keepCalling(60*ms, w.consume)
	w.keepCalling(300*ms, w.operate)
}

// keepCalling has a client dial anew for each call, so that it finds old leaders too.
func (w *world) keepCalling(period time.Duration, call func(*session)) {
	w.repeat(period, func() bool {
		if s := w.anySession(); s != nil && !s.isBusy() && !w.quiet {
			call(s)
		}
		return !w.quiet
	})
}

// keepProducing runs one producer after another on a topic, which it makes if need be.
func (w *world) keepProducing(name string, period time.Duration) {
	var p *producer
	w.repeat(period, func() bool {
		if p != nil && (p.gone || len(p.pending) == 0 && w.chance(0.05)) {
			p = nil
		}
		if p != nil {
			p.act(!w.quiet)
			return !w.quiet || len(p.pending) > 0
		}
		if s := w.anySession(); s != nil && !s.isBusy() && !w.quiet {
			s.lookUp(name, func(partitions []clustercheck.Partition) {
				if len(partitions) == 0 && !w.quiet {
					s.create(name, w.settingsOf(name), func() {})
				} else if p == nil && !w.quiet {
					p = w.newProducer(pick(w, partitions...))
				}
			})
		}
		return !w.quiet
	})
}

func (w *world) settingsOf(name string) settings.Topic {
	s := smallTopic(1, 0)
	s.Durability = pick[int64](w, settings.Sync, settings.Interval, settings.Fast)
	switch {
	case name == ring:
		s.Capacity = 20
	case name == orders && w.chance(0.2):
		s.Compression = settings.Zstd
	}
	return s
}

// consume makes one of a consumer's calls, in the partition of a recent producer.
func (w *world) consume(s *session) {
	if len(w.producers) == 0 || w.quiet {
		return
	}
	part := pick(w, w.producers[max(0, len(w.producers)-6):]...).partition
	end := w.ends[part]
	switch n := w.rand.IntN(6); {
	case n == 0:
		s.fetch(part, w.rand.Int64N(end+1))
	case n <= 2 || part.Topic != orders:
		s.fetch(part, max(0, end+pick[int64](w, -1, 0, 0, 2)))
	case n == 3:
		s.readCommit(pick(w, groups...), part)
	default:
		s.commit(pick(w, groups...), part)
	}
}

// operate makes one of an operator's calls.
func (w *world) operate(s *session) {
	nothing := func() {}
	switch w.rand.IntN(6) {
	case 0:
		s.alter(ring, func(t *settings.Topic) { t.Capacity = pick[int64](w, 3, 20, 1000) }, nothing)
	case 1:
		s.alter(pick(w, orders, scratch), func(t *settings.Topic) { t.Partitions = min(t.Partitions+1, 2) }, nothing)
	case 2:
		s.delete(scratch, nothing)
	case 3:
		s.lookUp(ring, func(partitions []clustercheck.Partition) {
			if len(partitions) > 0 && !w.quiet {
				s.purge(partitions[0], w.rand.Int64N(10), nothing)
			}
		})
	default:
		s.lookUp(scratch, func([]clustercheck.Partition) {})
	}
}
