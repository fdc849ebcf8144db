package bounds

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire/bare"
)

// A flood is connections that send one request over and over, and read no reply.
type flood struct {
	conns   []bare.Conn
	senders sync.WaitGroup
}

// flood stops sending when each connection has sent twice what may be in flight,
// or has been closed, or when the time is up. Its connections stay open.
func (s *site) flood(r request, connections int, lasting time.Duration) *flood {
	f := new(flood)
	for range connections {
		c := s.dial(r.listener)
		s.must(c.SetReadBuffer(4 << 10))
		s.must(c.SetWriteDeadline(time.Now().Add(lasting)))
		f.conns = append(f.conns, c)
		f.senders.Go(func() {
			_, err := c.Write(r.opening)
			for sent := 0; sent < 2*limits.InFlight && err == nil; sent++ {
				_, err = c.Write(r.frame)
			}
		})
	}
	return f
}

// end hangs up, and waits until the broker has given back all that the floods were charged with.
func (s *site) end(floods ...*flood) {
	for _, f := range floods {
		for _, c := range f.conns {
			s.must(c.Reset())
		}
		f.senders.Wait()
	}
	s.eventually("all charges were released", func() bool { return s.metric("weir_buffer_bytes") == 0 })
}

// held is the bytes in this process's stacks and live objects, as of the last collection.
func held() int {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// mostHeldDuring is the most bytes that were held while work ran, beyond those held before.
func mostHeldDuring(work func()) int {
	defer debug.SetGCPercent(debug.SetGCPercent(25)) // so that the count is fresh, and takes in little garbage
	runtime.GC()
	runtime.GC() // the second empties the pools
	before, most := held(), 0
	var sampler sync.WaitGroup
	done := make(chan struct{})
	sampler.Go(func() {
		for {
			most = max(most, held())
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done) })
	defer stop() // work may fail the test
	work()
	stop()
	sampler.Wait()
	runtime.GC()
	return max(most, held()) - before
}

func TestEveryRequestIsBounded(t *testing.T) {
	const (
		connections = 8
		budget      = 8 << 20
		overdraft   = 40 << 20 // one request at a time may go over the budget
	)
	s := start(t, embedded.Config{MaxBufferBytes: budget})
	s.furnish(300, 10)
	table := largest(s)
	for _, name := range missing(s, table) {
		t.Errorf("the table in largest_test.go lacks %s", name)
	}
	for _, r := range table {
		t.Run(r.String(), func(t *testing.T) {
			if testing.Short() && len(r.frame) > limits.SmallFrame {
				t.Skip("-short sends only the small requests")
			}
			s := s.in(t)
			var f *flood
			most := mostHeldDuring(func() {
				f = s.flood(r, connections, 300*time.Millisecond)
				f.senders.Wait()
				s.serveOther()
			})
			t.Logf("held %.1f MiB", float64(most)/(1<<20))
			bound := budget + overdraft
			if r.heavy {
				bound += overdraft
			}
			if most > bound {
				t.Errorf("%d connections made the broker hold %d MiB, and the bound is %d", connections, most>>20, bound>>20)
			}
			s.end(f)
		})
	}
}
