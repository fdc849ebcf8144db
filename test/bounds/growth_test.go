package bounds

import (
	"fmt"
	"runtime"
	"runtime/debug"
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
	usualShared     = 100 // more groups, each a queue on one of those topics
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
	queues := g.greet()
	for i := range times * usualShared {
		topic := fmt.Sprint("name-", times*usualTopics-1-i) // the operations use the first few
		g.must(queues.Call(wire.TypeAlterGroup, &wire.AlterGroup{Group: "shared-" + topic, Topic: topic}, &wire.Empty{}))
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

// A cost is what one call takes of this process, which holds both the broker and its client.
type cost struct{ processor, elapsed, bytes float64 } // ns, ns, and allocated

// costOf measures calls until they have had 5 ms of the processor.
func costOf(call func()) cost {
	var before, after runtime.MemStats
	call() // or the large broker, with its fewer calls, would pay more for warming the caches
	runtime.ReadMemStats(&before)
	began, ran, calls := time.Now(), processorTime(), 0.0
	for ; processorTime()-ran < 5*time.Millisecond; calls++ {
		call()
	}
	processor, elapsed := processorTime()-ran, time.Since(began)
	runtime.ReadMemStats(&after)
	return cost{float64(processor) / calls, float64(elapsed) / calls, float64(after.TotalAlloc-before.TotalAlloc) / calls}
}

// compare measures a call on each broker by turns. It goes by the median of many short rounds'
// ratios, since whatever else the machine is doing touches both halves of a round alike.
//
// The collector runs only between rounds: both brokers share its heap, and which of
// them a cycle fell on would be chance. The bytes stand for its work.
func compare(b *testing.B, most float64, onUsual, onLarge func()) {
	const rounds, perCollection = 31, 5
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var usual, large []cost
	for b.Loop() {
		for round := range rounds {
			if round%perCollection == 0 {
				runtime.GC()
			}
			usual, large = append(usual, costOf(onUsual)), append(large, costOf(onLarge))
			if round >= 4 && large[round].processor > float64(200*time.Millisecond) { // a start, whose rounds are long enough
				break
			}
		}
	}
	median := func(of func(usual, large cost) float64) float64 {
		var values []float64
		for i := range usual {
			values = append(values, of(usual[i], large[i]))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	processor := median(func(usual, large cost) float64 { return large.processor / usual.processor })
	bytes := median(func(usual, large cost) float64 { return large.bytes / usual.bytes })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(func(usual, _ cost) float64 { return usual.processor })/1e3, "usual-cpu-µs")
	b.ReportMetric(median(func(_, large cost) float64 { return large.processor })/1e3, "large-cpu-µs")
	b.ReportMetric(processor, "x-cpu")
	b.ReportMetric(bytes, "x-bytes")
	b.ReportMetric(median(func(usual, large cost) float64 { return large.elapsed / usual.elapsed }), "x-elapsed")
	if max(processor, bytes) > most {
		b.Errorf("on the large broker it takes %.1f times the processor time and %.1f times the bytes, and may take %v times", processor, bytes, most)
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
