package broker

import (
	"errors"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const day = 24 * time.Hour

// A device is a broker whose clock can be wrong. The test knows the true time.
type device struct {
	*timetable
	now time.Duration // the true date, after scheduleEpoch
}

// A wrongDate gives what a clock reads, from the true date.
type wrongDate func(now time.Duration) time.Duration

func right(now time.Duration) time.Duration { return now }
func unset(time.Duration) time.Duration     { return time.Unix(0, 0).Sub(scheduleEpoch) }

func stale(date time.Duration) wrongDate { return func(time.Duration) time.Duration { return date } }

func newDevice(t *testing.T, date wrongDate) *device {
	t.Helper()
	return &device{timetable: openTimetable(t, simfs.New(), date(0))}
}

// reboot cuts the power, and starts again after the outage.
func (d *device) reboot(outage time.Duration, date wrongDate) {
	d.t.Helper()
	d.now += outage
	d.timetable = openTimetable(d.t, d.disk.PowerCut(0), date(d.now))
	d.Retain()
}

func (d *device) run(elapsed time.Duration) {
	d.t.Helper()
	d.now += elapsed
	d.pass(elapsed)
	d.Retain()
}

func (d *device) setClock(date wrongDate) {
	d.t.Helper()
	d.setDate(date(d.now) - time.Duration(d.clock.stepped.Load()) - d.clock.Mono())
	d.Retain()
}

// write adds several segments to a topic that keeps records for a day.
func (d *device) write(topic string) {
	d.t.Helper()
	t, err := d.Topic(topic)
	if err != nil {
		t, err = d.CreateTopic(topic, setting(settings.RetentionMs, day.Milliseconds()), setting(settings.SegmentBytes, 4<<10))
	}
	succeeds(d.t, err)
	for range 10 {
		succeeds(d.t, d.send(t.Partitions()[0], 10))
	}
}

// keeps wants a topic to have this many of its newest records.
func (d *device) keeps(topic string, want int64) {
	d.t.Helper()
	if start, end := d.named(topic).Partitions()[0].Range(); end-start != want {
		d.t.Fatalf("at %v, %s holds offsets %d to %d; want %d records", d.now, topic, start, end, want)
	}
}

// clockStories each call do once under a wrong clock, and end with a restart and a right one.
// Some time before do, the topic "old" was written under a right clock.
var clockStories = map[string]func(d *device, do func()){
	"unset, and set before the restart": func(d *device, do func()) {
		d.reboot(30*day, unset)
		do()
		d.setClock(right)
		d.reboot(0, right)
	},
	"unset, and set by the restart": func(d *device, do func()) {
		d.reboot(30*day, unset)
		do()
		d.reboot(0, right)
	},
	"unset, and set after the restart": func(d *device, do func()) {
		d.reboot(30*day, unset)
		do()
		d.reboot(0, unset)
		d.setClock(right)
		d.reboot(0, right)
	},
	"behind the newest record, and set by the restart": func(d *device, do func()) {
		d.reboot(30*day, stale(-100*day))
		do()
		d.reboot(0, right)
		d.reboot(0, right)
	},
	"behind until it runs past the newest record": func(d *device, do func()) {
		d.reboot(30*day, stale(-time.Minute))
		d.run(2 * time.Minute)
		do()
		d.reboot(0, right)
	},
	"stale, and set before the restart": func(d *device, do func()) {
		d.reboot(30*day, stale(time.Minute))
		do()
		d.setClock(right)
		d.reboot(0, right)
	},
	"stale, and set after the restart": func(d *device, do func()) {
		d.reboot(30*day, stale(time.Minute))
		do()
		d.reboot(0, stale(time.Minute))
		d.setClock(right)
		d.reboot(0, right)
	},
	"unset, then stale, then right": func(d *device, do func()) {
		d.reboot(30*day, unset)
		do()
		d.setClock(stale(time.Minute))
		d.setClock(right)
		d.reboot(0, right)
	},
	"set back while it runs": func(d *device, do func()) {
		d.run(30 * day)
		d.setClock(unset)
		do()
		d.reboot(0, right)
	},
	"set just before a clean stop": func(d *device, do func()) {
		d.reboot(30*day, stale(time.Minute))
		do()
		d.clock.stepped.Store(int64(d.now))
		succeeds(d.t, d.Close())
		d.reboot(0, right)
	},
}

func inEachClockStory(t *testing.T, do, check func(*device)) {
	t.Helper()
	for name, story := range clockStories {
		t.Run(name, func(t *testing.T) {
			d := newDevice(t, right)
			d.write("old")
			story(d, func() { do(d) })
			check(d)
		})
	}
}

func TestAWrongClockExpiresNothingEarly(t *testing.T) {
	inEachClockStory(t, func(d *device) {
		d.write("old")
		d.write("new")
	}, func(d *device) {
		d.run(day - time.Minute)
		if start, _ := d.named("old").Partitions()[0].Range(); start > 100 {
			d.t.Fatalf("the topic starts at %d, and its records from 100 on are not a day old", start)
		}
		d.keeps("new", 100)
		d.run(2 * time.Minute)
		d.keeps("old", 0)
		d.keeps("new", 0)
	})
}

func TestAWrongClockShortensNoDelay(t *testing.T) {
	inEachClockStory(t, func(d *device) { d.schedule("jobs", after(time.Hour), "delayed") }, func(d *device) {
		d.run(59 * time.Minute)
		d.holds("jobs")
		d.run(2 * time.Minute)
		d.holds("jobs", "delayed")
	})
}

// backOff has a job fail, to be tried again in an hour.
func (d *device) backOff() {
	d.t.Helper()
	d.jobs("jobs", "")
	_, lease := d.lease(0, 1)
	succeeds(d.t, d.AnswerLease(d.t.Context(), lease, dispatch.Outcome{Kind: dispatch.FailedUntil, Delay: time.Hour}))
	succeeds(d.t, d.SyncQueues(d.t.Context()))
}

func (d *device) backsOffForAnHour() {
	d.t.Helper()
	d.run(59 * time.Minute)
	if leases, err := d.Lease(d.t.Context(), leaseRequest("g", "jobs")); len(leases) > 0 || err != nil {
		d.t.Fatalf("before its backoff is over: %+v, %v", leases, err)
	}
	d.run(2 * time.Minute)
	if leases, err := d.Lease(d.t.Context(), leaseRequest("g", "jobs")); len(leases) != 1 || err != nil {
		d.t.Fatalf("after its backoff: %+v, %v", leases, err)
	}
}

func TestAWrongClockShortensNoBackoff(t *testing.T) {
	inEachClockStory(t, (*device).backOff, (*device).backsOffForAnHour)
}

func TestABackoffThatBeginsAfterTheClockIsSetIsStoredByTheNewDate(t *testing.T) {
	d := newDevice(t, unset)
	d.setClock(right)
	d.backOff()
	d.reboot(0, right)
	d.backsOffForAnHour()
}

// Were each boot to make all records young again, this device would fill its disk.
func TestADeviceThatAlwaysBootsUnsetStillExpiresOnTime(t *testing.T) {
	d := newDevice(t, right)
	d.write("quiet")
	for boot := range int64(6) {
		d.reboot(6*time.Hour, unset)
		d.write("t")
		d.setClock(right)
		d.run(time.Hour)
		if start, _ := d.named("t").Partitions()[0].Range(); start > 100*max(0, boot-3) || start <= 100*(boot-3)-30 {
			t.Fatalf("after boot %d the topic starts at %d; each boot adds 100, and is 7 hours after the last", boot, start)
		}
	}
	d.keeps("quiet", 0)
}

func TestOnlyTheOutageIsAddedToADelayUnderAnUnsetClock(t *testing.T) {
	d := newDevice(t, unset)
	d.schedule("jobs", after(3*time.Hour), "delayed")
	d.run(time.Hour)
	d.reboot(day, unset)
	d.run(time.Hour)
	// This compacts the log, which must not forget that the clock is behind.
	for range 20 {
		d.cancel("jobs", d.schedule("jobs", after(time.Hour), string(make([]byte, 1000))))
	}
	d.run(0)
	d.reboot(day, right)
	d.run(59 * time.Minute)
	d.holds("jobs")
	d.run(2 * time.Minute)
	d.holds("jobs", "delayed")
}

func TestAClockThatWasAheadForAWhileLeavesNoTrace(t *testing.T) {
	d := newDevice(t, right)
	d.write("t")
	d.setClock(stale(1000 * day))
	d.keeps("t", 100)
	d.setClock(right)
	d.reboot(day+time.Minute, right)
	d.keeps("t", 0)
}

func TestABadDatesFileExpiresNothing(t *testing.T) {
	d := newDevice(t, right)
	d.write("t")
	succeeds(t, vfs.Replace(d.disk, "/data/"+datadir.DatesName, []byte("not an envelope at all")))
	d.reboot(2*day, right)
	d.keeps("t", 100)
	d.reboot(day+time.Minute, right)
	d.keeps("t", 0)
}

func TestDatesThatCannotBeStoredAreTriedAgain(t *testing.T) {
	d := newDevice(t, stale(-30*day))
	d.write("t")
	d.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Create && op.Path == "/data/"+datadir.DatesName+vfs.TempSuffix {
			return syscall.ENOSPC
		}
		return nil
	})
	d.setClock(right)
	d.disk.Intercept(nil)
	d.run(time.Second)
	d.reboot(0, right)
	d.keeps("t", 100)
}

func TestARightClockNeedsNoFile(t *testing.T) {
	d := newDevice(t, right)
	d.write("t")
	d.run(time.Hour)
	d.reboot(time.Hour, right)
	if _, err := d.disk.Size("/data/" + datadir.DatesName); err == nil {
		t.Error("the broker has made the file")
	}
}

func TestNoCrashUnderAnUnsetClockExpiresAnythingEarly(t *testing.T) {
	d := newDevice(t, right)
	d.write("t")
	disk := d.disk.PowerCut(0)
	var mu sync.Mutex
	var moments []*simfs.FS
	disk.Observe(func(_ simfs.Op, after *simfs.FS) {
		mu.Lock()
		defer mu.Unlock()
		moments = append(moments, after)
	})
	d.now, d.timetable = 30*day, openTimetable(t, disk, unset(0))
	d.write("t")
	d.setClock(right)
	succeeds(t, d.Close())
	for i, moment := range moments {
		after := &device{timetable: openTimetable(t, moment.PowerCut(uint64(i)), d.now), now: d.now}
		after.run(day - time.Minute)
		if start, _ := after.named("t").Partitions()[0].Range(); start > 100 {
			t.Fatalf("after change %d of %d, the topic starts at %d", i, len(moments), start)
		}
		succeeds(t, after.Close())
	}
}

func TestATopicKeepsItsDatesWhileItsSettingsAreDamaged(t *testing.T) {
	d := newDevice(t, right)
	d.write("t")
	d.reboot(30*day, unset)
	d.write("t")
	path := filepath.Join(d.named("t").dir, datadir.SettingsName)
	good, err := vfs.ReadFile(d.disk, path)
	succeeds(t, err)
	succeeds(t, vfs.Replace(d.disk, path, []byte("bad")))
	d.reboot(0, right)
	succeeds(t, vfs.Replace(d.disk, path, good))
	d.reboot(day-time.Minute, right)
	if start, _ := d.named("t").Partitions()[0].Range(); start > 100 {
		t.Fatalf("the topic starts at %d", start)
	}
	d.run(2 * time.Minute)
	d.keeps("t", 0)
}

// failOnDates fails one kind of operation on the file of dates, as it is written.
func (d *device) failOnDates(kind simfs.Kind, err error) {
	d.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == kind && op.Path == "/data/"+datadir.DatesName+vfs.TempSuffix {
			return err
		}
		return nil
	})
}

func TestAFailedSyncOfTheDatesAtAStopIsReported(t *testing.T) {
	d := newDevice(t, stale(-30*day))
	d.write("t")
	d.failOnDates(simfs.Sync, syscall.EIO)
	d.clock.stepped.Store(0)
	if err := d.Close(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("Close returned %v", err)
	}
}

func TestAClockThatIsSetBackSpoilsNoStoredBackoff(t *testing.T) {
	d := newDevice(t, right)
	d.backOff()
	d.failOnDates(simfs.Create, syscall.ENOSPC) // as if the power went before the file was written
	d.setClock(unset)
	succeeds(t, d.SyncQueues(t.Context()))
	d.reboot(0, right)
	d.backsOffForAnHour()
}

func TestTheBrokerStartsAfterItsClockWasCenturiesAhead(t *testing.T) {
	d := newDevice(t, right)
	d.backOff()
	d.setClock(stale(190 * 365 * day))
	d.reboot(0, right)
	d.backsOffForAnHour()
}
