package bounds

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

// The usual broker. The large one has ten times as much of each.
const (
	usualTopics     = 300 // each with one partition, and a group that has read it
	usualLive       = 30  // of those groups have a member
	usualPartitions = 200 // of the topic bigTopic
	usualMembers    = 10  // of the group bigGroup, which reads it
)

const bigTopic, bigGroup, loneGroup = "big", "big", "lone" // the last has one member

// How many times as much an operation may cost on the large broker.
const (
	touchesAll = 15
	touchesOne = 2
)

// grown is a broker of some size.
type grown struct {
	*site
	dir  string
	stop func() error
}

func grow(b *testing.B, times int) *grown {
	g := &grown{site: &site{TB: b}, dir: b.TempDir()}
	broker, addrs, err := startBroker(embedded.Config{Dir: g.dir})
	g.must(err)
	g.stop = broker.Close
	b.Cleanup(func() { g.must(broker.Close()) })
	g.connect(addrs, 0)
	for i := range times * usualTopics {
		name := fmt.Sprint("name-", i)
		_, err := g.client.CreateTopic(b.Context(), name)
		g.must(err)
		_, err = g.client.SeekGroup(b.Context(), name, weir.Seek{Topic: name})
		g.must(err)
		if i < times*usualLive {
			g.stay(name, name)
		}
	}
	_, err = g.client.CreateTopic(b.Context(), bigTopic, weir.Partitions(times*usualPartitions))
	g.must(err)
	g.stay(loneGroup, bigTopic)
	for range times * usualMembers {
		g.stay(bigGroup, bigTopic)
	}
	return g
}

func (s *site) join(group, topic string) bare.Conn {
	c, err := bare.Greet(s.addrs["Addr"], "")
	s.must(err)
	s.must(c.Send(wire.TypeJoin, &wire.Join{Group: group, Topics: []string{topic}, SessionMs: 3_600_000}))
	return c
}

// stay adds a member that releases each partition as soon as it is asked to, until the benchmark ends.
func (s *site) stay(group, topic string) {
	c := s.join(group, topic)
	s.must(c.Receive(&wire.Assignment{}))
	s.Cleanup(func() { _ = c.Reset() }) // the broker may have stopped
	obey := func() error {
		var a wire.Assignment
		var release wire.Release
		// The reply to a release is empty, and so is no assignment.
		if err := c.Receive(&a); err != nil && !errcode.Is(err, errcode.Malformed) {
			return err
		}
		for _, g := range a.Grants {
			if g.Revoked {
				release.Grants = append(release.Grants, wire.Held{Topic: g.Topic, Partition: g.Partition, Grant: g.ID})
			}
		}
		if len(release.Grants) > 0 {
			return c.Send(wire.TypeRelease, &release)
		}
		return nil
	}
	go func() {
		for c.SetDeadline(time.Time{}) == nil && obey() == nil {
		}
	}()
}

// rebalance has a member join a group that reads the big topic, and leave once it has its share.
func (s *site) rebalance(group string, share int) {
	c := s.join(group, bigTopic)
	for a := new(wire.Assignment); len(a.Grants) < share; {
		s.must(c.Receive(a))
	}
	s.must(c.Reset())
}

// timeOf is how long one call takes, over at least 30 ms of calls.
func timeOf(call func()) time.Duration {
	runtime.GC() // both brokers share this heap, and neither should pay for the other's garbage
	began, calls := time.Now(), 0
	for ; time.Since(began) < 30*time.Millisecond; calls++ {
		call()
	}
	return time.Since(began) / time.Duration(calls)
}

// compare times a call on each broker by turns, and reports the medians.
func compare(b *testing.B, most float64, onUsual, onLarge func()) {
	const rounds = 5
	var usual, large []time.Duration
	for b.Loop() {
		for range rounds {
			usual, large = append(usual, timeOf(onUsual)), append(large, timeOf(onLarge))
		}
	}
	median := func(times []time.Duration) float64 { return float64(slices.Sorted(slices.Values(times))[len(times)/2]) }
	ratio := median(large) / median(usual)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(usual)/1e3, "usual-µs")
	b.ReportMetric(median(large)/1e3, "large-µs")
	b.ReportMetric(ratio, "times")
	if ratio > most {
		b.Errorf("it costs %.1f times as much on the large broker (%.0f µs, from %.0f), and may cost %v times", ratio, median(large)/1e3, median(usual)/1e3, most)
	}
}

// BenchmarkGrowth runs each request, a scrape, a rebalance and a start on a usual broker,
// and on one with ten times the topics, partitions, groups and members. Run it with
// -benchtime 1x, and with TMPDIR on a file system in memory, or fsyncs hide the rest.
func BenchmarkGrowth(b *testing.B) {
	usual, large := grow(b, 1), grow(b, 10)
	onUsual, onLarge := operations(usual.site, 1), operations(large.site, 10)
	var covered []request
	for i, op := range onUsual {
		covered = append(covered, op.requests...)
		b.Run(op.name, func(b *testing.B) {
			usual.TB, large.TB = b, b // so that the operation's connections end with it
			compare(b, op.most, op.call, onLarge[i].call)
		})
	}
	usual.TB, large.TB = b, b
	for _, name := range missing(usual.site, covered) {
		b.Errorf("the table in operations_test.go lacks %s", name)
	}
	usual.must(usual.stop())
	large.must(large.stop())
	b.Run("start and stop", func(b *testing.B) {
		restart := func(g *grown) func() {
			return func() {
				broker, _, err := startBroker(embedded.Config{Dir: g.dir})
				if err == nil {
					err = broker.Close()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		}
		compare(b, touchesAll, restart(usual), restart(large))
	})
}
