package crash

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A stream is a steady flow of 100-byte records into a topic of its own.
type stream struct {
	topic      string
	partitions int
	tick       time.Duration
	perTick    int
	together   bool // a tick's records go to one partition, and not to each in turn

	mu    sync.Mutex // guards acked
	acked [][]int64  // when, in Unix ns, by partition and offset
}

// perSecond is the rate that was reached, which on a busy machine is less than was asked for.
func (s *stream) perSecond() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Concat(s.acked...)
	if len(all) <= s.perTick {
		return 0
	}
	return int(math.Round(float64(len(all)-s.perTick) / time.Duration(slices.Max(all)-slices.Min(all)).Seconds()))
}

// feed runs the stream while each of count groups reads it with read.
func (s *stream) feed(ctx context.Context, at *site, count int, read func(context.Context, int, *readers) error) error {
	if _, err := at.admin.CreateTopic(ctx, s.topic, weir.Partitions(s.partitions)); err != nil {
		return err
	}
	s.acked = make([][]int64, s.partitions)
	ctx, stop := context.WithCancelCause(ctx)
	var producing sync.WaitGroup
	producing.Go(func() { stop(fmt.Errorf("produce: %w", s.produce(ctx, at.admin))) })
	defer producing.Wait()
	defer stop(nil)
	groups, groupsCtx := errgroup.WithContext(ctx)
	for i := range count {
		groups.Go(func() error { return read(groupsCtx, i, newReaders(at, s, i)) })
	}
	return groups.Wait()
}

// produce returns only with an error, such as the context's.
func (s *stream) produce(ctx context.Context, client *weir.Client) error {
	records := slices.Repeat([]weir.Record{{Value: make([]byte, 100)}}, s.perTick)
	ticker := time.NewTicker(s.tick)
	defer ticker.Stop()
	for tick := 0; ; tick++ {
		<-ticker.C
		for i := range records {
			records[i].Partition = new(i % s.partitions)
			if s.together {
				records[i].Partition = new(tick % s.partitions)
			}
		}
		positions, err := client.Produce(ctx, s.topic, records...)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		now := time.Now().UnixNano()
		s.mu.Lock()
		for _, at := range positions {
			s.acked[at.Partition] = append(s.acked[at.Partition], now)
		}
		s.mu.Unlock()
	}
}

// endsAt returns how many records of each partition had been acknowledged by t.
func (s *stream) endsAt(t time.Time) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return countsBy(s.acked, t)
}

func countsBy(times [][]int64, t time.Time) []int {
	counts := make([]int, len(times))
	for p := range times {
		counts[p], _ = slices.BinarySearch(times[p], t.UnixNano())
	}
	return counts
}

// readers are one group of consumer processes on a stream, and all that they have handled.
type readers struct {
	site   *site
	stream *stream
	group  string

	mu         sync.Mutex // guards all below, and the fields of each reader
	handled    [][]int64  // when first, in Unix ns, by partition and offset; zero for never
	tenures    []tenure   // by partition
	duplicates int
}

// A tenure is the stay of a partition with the reader that handled it last.
type tenure struct {
	owner       *reader
	since, last int64
}

type reader struct {
	*proc.Member
	handled int
	repeats []int // by partition: records that had been handled before
}

func newReaders(at *site, s *stream, number int) *readers {
	return &readers{
		site: at, stream: s, group: fmt.Sprintf("%s-%d", s.topic, number),
		handled: make([][]int64, s.partitions), tenures: make([]tenure, s.partitions),
	}
}

func (g *readers) start(config proc.MemberConfig) (r *reader, err error) {
	config.Addr, config.Topic, config.Group = g.site.addr, g.stream.topic, g.group
	r = &reader{repeats: make([]int, g.stream.partitions)}
	r.Member, err = g.site.startMember(config, func(e proc.Event) { g.note(r, e) })
	return r, err
}

func (g *readers) note(r *reader, e proc.Event) {
	if e.GapEnd > 0 {
		return // nothing expires here, so its records will count as missed
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	r.handled++
	times := &g.handled[e.Partition]
	if short := int(e.Offset) + 1 - len(*times); short > 0 {
		*times = append(*times, make([]int64, short)...)
	}
	// Readers' pipes are drained in any order, so go by their clocks.
	if first := &(*times)[e.Offset]; *first == 0 {
		*first = e.UnixNano
	} else {
		*first = min(*first, e.UnixNano)
		r.repeats[e.Partition]++
		g.duplicates++
	}
	if t := &g.tenures[e.Partition]; e.UnixNano >= t.last {
		t.last = e.UnixNano
		if t.owner != r {
			t.owner, t.since = r, e.UnixNano
		}
	}
}

// await waits until done, which is called with the lock held.
func (g *readers) await(ctx context.Context, what string, done func() bool) error {
	return poll(ctx, what, func() (bool, error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		return done(), nil
	})
}

// catchUp waits until the group has reached what was acknowledged before the call.
func (g *readers) catchUp(ctx context.Context) error {
	ends := g.stream.endsAt(time.Now())
	return g.await(ctx, "the group to catch up", func() bool {
		for p, end := range ends {
			if len(g.handled[p]) < end {
				return false
			}
		}
		return true
	})
}

// totals counts the records that the group has passed, and those among them that no one handled.
func (g *readers) totals() (records, missed int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, times := range g.handled {
		records += len(times)
		for _, t := range times {
			if t == 0 {
				missed++
			}
		}
	}
	return records, missed
}

// lagAt needs the lock. A record can be handled before its producer hears of it, hence the floor.
func (g *readers) lagAt(t time.Time) (lag int) {
	handled := countsBy(g.handled, t)
	for p, end := range g.stream.endsAt(t) {
		lag += max(0, end-handled[p])
	}
	return lag
}

// silences returns, for from..to, the longest time between two of a partition's
// records being handled, and between two being acknowledged. It needs the lock.
func (g *readers) silences(partition int, from, to time.Time) (handling, producing time.Duration) {
	g.stream.mu.Lock()
	defer g.stream.mu.Unlock()
	return longestSilence(g.handled[partition], from, to), longestSilence(g.stream.acked[partition], from, to)
}

func longestSilence(times []int64, from, to time.Time) (longest time.Duration) {
	first, _ := slices.BinarySearch(times, from.UnixNano())
	for i := max(first, 1); i < len(times) && times[i-1] < to.UnixNano(); i++ {
		longest = max(longest, time.Duration(times[i]-times[i-1]))
	}
	return longest
}
