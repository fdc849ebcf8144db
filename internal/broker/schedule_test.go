package broker

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/datadir"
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

func TestSettingTheDateMovesNoDelay(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	b.schedule("jobs", after(time.Hour), "delayed")
	b.schedule("jobs", at(5*time.Hour), "dated")
	b.setDate(10 * time.Hour)
	b.holds("jobs", "dated")
	b.pass(10 * time.Minute)

	// The step is remembered across a restart, and so is the next.
	b = openTimetable(t, b.disk.PowerCut(0), 10*time.Hour+20*time.Minute)
	b.setDate(24 * time.Hour)
	b.pass(10 * time.Minute)
	b.schedule("jobs", at(35*time.Hour), "dated too")
	b.setDate(-48 * time.Hour)
	b.pass(30*time.Minute - time.Millisecond)
	b.holds("jobs", "dated")
	b.pass(2 * time.Millisecond)
	b.holds("jobs", "dated", "delayed")
}

func TestAStartWithAnUnsetClockPutsNothingOff(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	b.schedule("jobs", after(time.Hour), "before the outage")
	unset := time.Unix(0, 0).Sub(scheduleEpoch)
	b = openTimetable(t, b.disk.PowerCut(0), unset)
	b.schedule("jobs", after(time.Hour), "in 1970")
	b.setDate(-unset + 30*time.Minute)
	b.pass(30 * time.Minute)
	b.holds("jobs")
	b.pass(time.Millisecond)
	b.holds("jobs", "before the outage")
	b.pass(30 * time.Minute)
	b.holds("jobs", "before the outage", "in 1970")
}

func numbered(count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprint(i))
	}
	return values
}

func TestAFullTopicDelaysOnlyItsOwnRecords(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	full, err := b.CreateTopic("full", setting(settings.Capacity, 3), setting(settings.WhenFull, settings.Reject))
	succeeds(t, err)
	b.schedule("full", at(time.Second), numbered(7)...)
	b.schedule("other", at(2*time.Second), "x")
	b.pass(time.Minute)
	b.holds("other", "x")
	var got []string
	for _, read := range []int64{3, 6, 7} {
		if n := b.ScheduledCount(full); n != 7-int(read) {
			t.Fatalf("%d wait, want %d", n, 7-read)
		}
		values := b.valuesIn(full.Partitions()[0])
		got = append(got, values[len(values)-int(read)+len(got):]...)
		succeeds(t, b.Seek(t.Context(), "g", []Move{{Partition: full.Partitions()[0], From: -1, To: read}}))
		b.pass(0)
	}
	if !slices.Equal(got, numbered(7)) {
		t.Fatalf("the topic got %q", got)
	}
}

func TestOverdueRecordsStarveNoOtherTopic(t *testing.T) {
	const overdue = 20_000
	b := openTimetable(t, simfs.New(), 0)
	b.schedule("backlog", at(time.Minute), numbered(overdue)...)
	b.schedule("quiet", at(time.Hour), "x")
	backlog, quiet := b.named("backlog").Partitions()[0], b.named("quiet").Partitions()[0]
	var aheadOfQuiet atomic.Int64
	b.disk.Intercept(func(simfs.Op) error {
		_, ahead := backlog.Range()
		if _, end := quiet.Range(); end == 0 {
			aheadOfQuiet.Store(ahead)
		}
		return nil
	})
	b.pass(24 * time.Hour)
	b.holds("backlog", numbered(overdue)...)
	b.holds("quiet", "x")
	if n := aheadOfQuiet.Load(); n > overdue/4 {
		t.Fatalf("%d overdue records went before the other topic's one", n)
	}
}

func TestDeletingATopicDropsItsScheduledRecords(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0, func(c *Config) { c.Limits.Scheduled = 2 })
	old := b.named("jobs")
	b.schedule("jobs", after(time.Hour), "a", "b")
	succeeds(t, b.DeleteTopic("jobs"))
	_, err := scheduleRecords(b.Broker, old, after(time.Hour), nil, valuesOf("late")...)
	failsWith(t, errcode.UnknownTopic, err)
	b.schedule("jobs", after(time.Hour), "c")
	for _, b := range []*timetable{b, openTimetable(t, b.disk.PowerCut(0), 0, func(c *Config) { c.Limits.Scheduled = 2 })} {
		b.schedule("jobs", after(time.Hour), "d")
		b.pass(2 * time.Hour)
		b.holds("jobs", "c", "d")
	}
}

const scheduledDir = "/data/" + datadir.ScheduledName

func TestARecordDueInAYearPinsNoDiskButItsOwn(t *testing.T) {
	const year = 365 * 24 * time.Hour
	b := openTimetable(t, simfs.New(), 0)
	var ids []int64
	var last int64
	for i := range 30 {
		ids = append(ids, b.schedule("later", after(year), fmt.Sprint(i)))
		last = b.schedule("soon", after(time.Second), slices.Repeat([]string{strings.Repeat("x", 1000)}, 20)...)
		b.pass(time.Minute)
		b.setDate(time.Hour)
	}
	if size := b.bytesUnder(scheduledDir, ".log"); size > 16<<10 {
		t.Errorf("30 small records keep %d bytes", size)
	}
	before := b.waiting("later")
	b = openTimetable(t, b.disk.PowerCut(0), 30*(time.Hour+time.Minute))
	got := b.waiting("later")
	if !reflect.DeepEqual(got, before) || !slices.EqualFunc(got, ids, func(r ScheduledRecord, id int64) bool { return r.ID == id }) {
		t.Fatalf("after a restart %+v wait, with ids %v; want %+v", got, ids, before)
	}
	b.pass(year - 30*time.Minute)
	b.holds("later")
	b.pass(30 * time.Minute)
	b.holds("later", numbered(30)...)
	if id := b.schedule("soon", after(time.Second), "x"); id < last+20 {
		t.Fatalf("id %d was given out again", id)
	}
}

func TestACancelledRecordNeverAppearsAndAnyOtherDoes(t *testing.T) {
	const count = 200
	b := openTimetable(t, simfs.New(), 0)
	topic := b.named("jobs")
	var want []string
	for i, value := range numbered(count) {
		id := b.schedule("jobs", after(time.Second), value)
		var cancelled bool
		var cancelErr error
		var racers sync.WaitGroup
		cancel := func() { cancelled, cancelErr = b.CancelScheduled(topic, id) }
		if i%2 == 0 {
			racers.Go(cancel)
		} else { // it arrives while the record is on its way to the topic's disk
			start := sync.OnceFunc(func() { racers.Go(cancel) })
			b.disk.Intercept(func(op simfs.Op) error {
				if op.Kind == simfs.Write {
					start()
					runtime.Gosched()
				}
				return nil
			})
		}
		b.pass(2 * time.Second)
		b.disk.Intercept(func(simfs.Op) error { return nil })
		racers.Wait()
		succeeds(t, cancelErr)
		if !cancelled {
			want = append(want, value)
		}
	}
	b.holds("jobs", want...)
}
