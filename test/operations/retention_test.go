package operations

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// after lets time pass, and has retention look at the result.
func (s *site) after(c *clock, d time.Duration) {
	c.pass(d)
	s.core.Retain()
}

func TestQuietTopicExpiresByItself(t *testing.T) {
	s := start(t, broker.Config{})
	s.produce("t", 0, 300, 100)
	_, err := s.AlterTopic(s.ctx, "t", weir.Retention(50*time.Millisecond))
	s.must(err)
	s.eventually("the records and their file went", func() bool {
		start, _ := s.extent("t")
		size := s.onDisk()
		return start == 300 && size > 0 && size < 1000
	})
	s.holds("t", 300, 300)
}

func TestCapsApplyToWhatIsAlreadyStored(t *testing.T) {
	s := start(t, broker.Config{})
	s.produce("t", 0, 1000, 1000)
	_, err := s.AlterTopic(s.ctx, "t", weir.Capacity(600))
	s.must(err)
	s.holds("t", 400, 1000)
	_, err = s.AlterTopic(s.ctx, "t", weir.Capacity(0))
	s.must(err)
	s.holds("t", 400, 1000)
	_, err = s.AlterTopic(s.ctx, "t", weir.RetentionBytes(200_000))
	s.must(err)
	if s.onDisk() > 250_000 {
		t.Errorf("%d bytes are left", s.onDisk())
	}
}

func TestSegmentsDeletedUnderASlowReader(t *testing.T) {
	c := clockAt(2030)
	s := start(t, broker.Config{Clock: c})
	s.create("t", weir.Retention(time.Hour), weir.SegmentBytes(12<<20)) // more than the sockets hold
	s.produce("t", 0, 15_000, 1000)
	conn := s.greet()
	id, err := conn.TopicID("t")
	s.must(err)
	fetch := wire.Fetch{MaxBytes: 16 << 20, PartitionBytes: 16 << 20, From: []wire.FetchFrom{{Topic: id}}}
	s.must(conn.Send(wire.TypeFetch, &fetch))
	head := make([]byte, wire.HeaderSize)
	_, err = io.ReadFull(conn, head)
	s.must(err)

	s.after(c, 2*time.Hour)
	s.holds("t", 15_000, 15_000)

	body := make([]byte, wire.ParseHeader(head).Length)
	_, err = io.ReadFull(conn, body)
	s.must(err)
	var part wire.FetchPart
	s.must(wire.Decode(body, &part))
	var next int64
	for data := part.Batches; len(data) > 0; {
		var b record.Batch
		b, data, err = record.Split(data)
		s.must(err)
		if b.Offset() != next {
			t.Fatalf("a batch is at %d, want %d", b.Offset(), next)
		}
		next = b.End()
	}
	s.must(conn.Receive(&wire.Fetched{}))
	fetch.From[0].Offset = next
	s.must(conn.Call(wire.TypeFetch, &fetch, &part))
	if next < 10_000 || part.Err == nil || part.Err.Code != errcode.OutOfRange || part.Start != 15_000 || part.End != 15_000 {
		t.Errorf("read up to %d, then got %v with the range %d to %d", next, part.Err, part.Start, part.End)
	}
}

func TestOvertakenGroupIsToldWhatItMissed(t *testing.T) {
	c := clockAt(2030)
	s := start(t, broker.Config{Clock: c})
	s.create("t", weir.Retention(time.Hour))
	s.produce("t", 0, 100, 10)
	var got []int64
	var gap weir.Gap
	consume := func(options ...weir.Option) {
		s.must(s.Consume(s.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
			got = append(got, number(m))
			return nil
		}, append(options, weir.OnGap(func(g weir.Gap) error { gap = g; return nil }))...))
	}
	consume(weir.Limit(30))
	s.after(c, 2*time.Hour)
	s.produce("t", 100, 1, 10)
	consume(weir.UntilEnd())
	info, err := s.DescribeGroup(s.ctx, "g")
	s.must(err)
	if len(got) != 31 || got[30] != 100 || gap.From != 30 || gap.To != 100 || info.Partitions[0].Missed != 70 {
		t.Errorf("got %v, the gap %v and %+v", got, gap, info.Partitions)
	}
}

func TestARecordsOwnTimeDoesNotAffectItsExpiry(t *testing.T) {
	c := clockAt(2030)
	s := start(t, broker.Config{Clock: c})
	s.create("t", weir.Retention(time.Hour), weir.SegmentBytes(4<<10))
	for i, year := range []int{1970, 2100, 2030} { // a segment each
		r := numbered(int64(i), 1, 3000)[0]
		r.Time = time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)
		_, err := s.Produce(s.ctx, "t", r)
		s.must(err)
	}
	s.after(c, 59*time.Minute)
	s.holds("t", 0, 3)
	s.after(c, 2*time.Minute)
	s.holds("t", 3, 3)
}

func TestWallClockSteps(t *testing.T) {
	c := clockAt(1970)
	s := start(t, broker.Config{Clock: c})
	s.create("t", weir.Retention(time.Hour), weir.SegmentBytes(4<<10))
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	var delivered atomic.Int64
	consumed := make(chan error, 1)
	go func() {
		consumed <- s.Consume(ctx, "g", []string{"t"}, func(context.Context, weir.Message) error {
			delivered.Add(1)
			return nil
		}, weir.SessionTimeout(time.Minute))
	}()

	var last time.Time
	owners := map[string]bool{}
	for i, year := range []int{1970, 2030, 2010, 2100, 1970} {
		c.step(year)
		s.produce("t", int64(i), 1, 3000)
		s.after(c, time.Minute)
		s.eventually("the record was delivered", func() bool { return delivered.Load() > int64(i) })
		s.holds("t", 0, int64(i+1))
		info, err := s.DescribeGroup(s.ctx, "g")
		s.must(err)
		owners[info.Partitions[0].Owner] = true
	}
	for m, err := range s.Read(s.ctx, "t", weir.UntilEnd()) {
		s.must(err)
		if m.Time.Before(last) {
			t.Errorf("append time ran back from %v to %v", last, m.Time)
		}
		last = m.Time
	}
	stop()
	s.must(<-consumed)
	if delivered.Load() != 5 || len(owners) != 1 {
		t.Errorf("%d deliveries, to %v", delivered.Load(), owners)
	}
	s.after(c, time.Hour)
	s.holds("t", 5, 5)
}

func TestAgeCountsAcrossARestart(t *testing.T) {
	for name, c := range map[string]struct {
		written, restarted int
		kept               bool
	}{
		"a year later":              {2030, 2031, false},
		"with the clock unset":      {2030, 1970, true},
		"written with it unset":     {1970, 2030, true},
		"written with it far ahead": {2100, 2030, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, broker.Config{Clock: clockAt(c.written)})
			s.create("t", weir.Retention(time.Hour))
			s.produce("t", 0, 10, 10)
			s.must(s.stop())
			later := clockAt(c.restarted)
			s = start(t, broker.Config{Dir: s.dir, Clock: later})
			s.after(later, time.Minute)
			if c.kept {
				s.holds("t", 0, 10)
				s.after(later, time.Hour)
			}
			s.holds("t", 10, 10)
		})
	}
}
