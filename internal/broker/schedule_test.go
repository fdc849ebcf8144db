package broker

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

var scheduleEpoch = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

// A handClock moves only when a test moves it.
type handClock struct{ elapsed, stepped atomic.Int64 }

func (c *handClock) Mono() time.Duration { return time.Duration(c.elapsed.Load()) }

func (c *handClock) Wall() int64 {
	return scheduleEpoch.Add(c.Mono() + time.Duration(c.stepped.Load())).UnixMilli()
}

// A timetable is a broker on a simulated disk and a hand clock.
type timetable struct {
	*bench
	clock *handClock
}

// openTimetable starts a broker whose date is this long after scheduleEpoch.
func openTimetable(t *testing.T, disk *simfs.FS, date time.Duration, adjust ...func(*Config)) *timetable {
	t.Helper()
	clock := &handClock{}
	clock.stepped.Store(int64(date))
	cfg := benchConfig(disk)
	cfg.Clock, cfg.AutoCreate = clock, true
	for _, f := range adjust {
		f(&cfg)
	}
	return &timetable{openBench(t, cfg, disk), clock}
}

func (b *timetable) named(topic string) *Topic {
	b.t.Helper()
	t, err := b.EnsureTopic(topic)
	succeeds(b.t, err)
	return t
}

// pass lets time elapse, and appends what is then due.
func (b *timetable) pass(d time.Duration) {
	b.t.Helper()
	b.clock.elapsed.Add(int64(d))
	succeeds(b.t, b.AppendDue())
}

// setDate steps the date, with no time elapsing.
func (b *timetable) setDate(by time.Duration) {
	b.t.Helper()
	b.clock.stepped.Add(int64(by))
	succeeds(b.t, b.AppendDue())
}

func valuesOf(values ...string) (records []record.Record) {
	for _, v := range values {
		records = append(records, record.Record{Value: []byte(v)})
	}
	return records
}

func scheduleRecords(b *Broker, t *Topic, when When, partitions []int32, records ...record.Record) (firstID int64, err error) {
	batch := record.Begin(nil)
	for _, r := range records {
		batch = batch.Append(&r)
	}
	batch.Seal(0, 0, len(records))
	done := make(chan struct{})
	b.Schedule(t, when, batch, partitions, func(id int64, scheduleErr error) {
		firstID, err = id, scheduleErr
		close(done)
	})
	<-done
	return firstID, err
}

func (b *timetable) try(topic string, when When, values ...string) (int64, error) {
	return scheduleRecords(b.Broker, b.named(topic), when, nil, valuesOf(values...)...)
}

func (b *timetable) schedule(topic string, when When, values ...string) int64 {
	b.t.Helper()
	id, err := b.try(topic, when, values...)
	succeeds(b.t, err)
	return id
}

func (b *timetable) cancel(topic string, id int64) bool {
	b.t.Helper()
	cancelled, err := b.CancelScheduled(b.named(topic), id)
	succeeds(b.t, err)
	return cancelled
}

// waiting lists a topic's scheduled records, in small pages.
func (b *timetable) waiting(topic string) (all []ScheduledRecord) {
	b.t.Helper()
	for after := (ScheduledPosition{}); ; after = all[len(all)-1].Position {
		page, err := b.Scheduled(b.named(topic), after, 7, 1<<20)
		succeeds(b.t, err)
		if len(page) == 0 {
			return all
		}
		all = append(all, page...)
	}
}

// valuesIn reads all that a partition retains.
func (b *timetable) valuesIn(p *Partition) (values []string) {
	b.t.Helper()
	for offset, end := p.Range(); offset < end; {
		span, err := p.Read(offset, 0)
		succeeds(b.t, err)
		batch, err := span.AppendTo(nil)
		offset = span.To.Offset
		span.Close()
		succeeds(b.t, err)
		records := record.Batch(batch).Records()
		for r := (record.Record{}); records.Next(&r); {
			values = append(values, string(r.Value))
		}
	}
	return values
}

func (b *timetable) holds(topic string, want ...string) {
	b.t.Helper()
	if got := b.valuesIn(b.named(topic).Partitions()[0]); !slices.Equal(got, want) {
		b.t.Fatalf("%s holds %q, want %q", topic, got, want)
	}
}

func after(d time.Duration) When { return When{Delay: d} }

func at(sinceEpoch time.Duration) When { return When{At: scheduleEpoch.Add(sinceEpoch)} }

func TestScheduledRecordsAppearWhenDueAndInOrder(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	b.schedule("jobs", after(2*time.Hour), "last")
	b.schedule("jobs", at(time.Hour), "a", "b")
	b.schedule("jobs", at(time.Hour+time.Microsecond), "d")
	b.schedule("jobs", at(time.Hour), "c")
	b.schedule("jobs", When{At: time.Unix(-5, 0)}, "long ago")
	b.schedule("jobs", When{}, "now")
	b.pass(time.Hour - time.Millisecond)
	b.holds("jobs", "long ago", "now")
	b.pass(time.Millisecond)
	b.holds("jobs", "long ago", "now", "a", "b", "c")
	b.pass(time.Hour + time.Millisecond)
	b.holds("jobs", "long ago", "now", "a", "b", "c", "d", "last")
	if n := b.ScheduledCount(b.named("jobs")); n != 0 {
		t.Fatalf("%d records still wait", n)
	}
}

func TestScheduledRecordsGoToTheirPartitions(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	topic, err := b.CreateTopic("jobs", setting(settings.Partitions, 2))
	succeeds(t, err)
	var records []record.Record
	var partitions []int32
	want := make([][]string, 5)
	for i := range 40 {
		key, named := fmt.Append(nil, i), int32(AnyPartition)
		lands := record.KeyPartition(key, len(want))
		if i%4 == 0 {
			named, lands = 1, 1
		}
		records, partitions = append(records, record.Record{Key: key, Value: key}), append(partitions, named)
		want[lands] = append(want[lands], string(key))
	}
	_, err = scheduleRecords(b.Broker, topic, at(time.Hour), partitions, records...)
	succeeds(t, err)
	_, err = b.AlterTopic("jobs", setting(settings.Partitions, 5))
	succeeds(t, err)
	b.pass(time.Hour)
	for i, p := range topic.Partitions() {
		if got := b.valuesIn(p); !slices.Equal(got, want[i]) {
			t.Errorf("partition %d holds %q, want %q", i, got, want[i])
		}
	}
}

func TestABadScheduleStoresNothing(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0, func(c *Config) { c.Limits.Scheduled, c.Limits.ScheduledBytes, c.Limits.RecordBytes = 3, 500, 400 })
	b.schedule("jobs", after(time.Hour), "kept")
	const years = 366 * 24 * time.Hour
	two := valuesOf("a", "b")
	for _, c := range []struct {
		when       When
		partitions []int32
		records    []record.Record
		code       errcode.Code
		says       string
	}{
		{after(-1), nil, two, errcode.Invalid, "negative"},
		{after(11 * years), nil, two, errcode.Invalid, "10 years"},
		{at(11 * years), nil, two, errcode.Invalid, "10 years"},
		{When{At: time.Unix(1<<60, 0)}, nil, two, errcode.Invalid, "10 years"},
		{When{Delay: 1, At: scheduleEpoch}, nil, two, errcode.Invalid, "not both"},
		{When{}, []int32{0, 1}, two, errcode.UnknownPartition, "no partition 1"},
		{When{}, []int32{0}, two, errcode.Malformed, "1 partitions"},
		{When{}, nil, valuesOf("a", "b", "c"), errcode.Limit, "max-scheduled of 3"},
		{When{}, nil, valuesOf("a", strings.Repeat("x", 400)), errcode.Limit, "max-scheduled-bytes of 500"},
		{When{}, nil, valuesOf("a", strings.Repeat("x", 401)), errcode.Limit, "max-record-bytes"},
	} {
		_, err := scheduleRecords(b.Broker, b.named("jobs"), c.when, c.partitions, c.records...)
		if !errcode.Is(err, c.code) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %v that says %q", err, c.code, c.says)
		}
	}
	b.pass(2 * time.Hour)
	b.holds("jobs", "kept")
	b.schedule("jobs", after(time.Hour), "a", "b", "c") // the limit is on those that wait
}

func TestCancelIsDurable(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	id := b.schedule("jobs", after(time.Hour), "a", "b", "c")
	if b.cancel("other", id+1) || !b.cancel("jobs", id+1) || b.cancel("jobs", id+1) {
		t.Fatal("a record is cancelled once, and through its own topic only")
	}
	b = openTimetable(t, b.disk.PowerCut(0), time.Minute)
	if got := b.waiting("jobs"); len(got) != 2 || got[0].ID != id || got[1].ID != id+2 {
		t.Fatalf("after a power cut these wait: %+v", got)
	}
	b.pass(time.Hour)
	b.holds("jobs", "a", "c")
	if b.cancel("jobs", id) {
		t.Fatal("cancelled a record that has been appended")
	}
}
