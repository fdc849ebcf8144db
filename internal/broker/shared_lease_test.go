package broker

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func leaseRequest(group, topic string) LeaseRequest {
	return LeaseRequest{Group: group, Topic: topic, Limit: 1, Duration: time.Minute, Reserve: unbounded}
}

// lease takes one record, which must be ready, and must be this attempt at this offset.
func (b *bench) lease(offset int64, attempt uint32) (name string, ref LeaseRef) {
	b.t.Helper()
	leases, err := b.Lease(b.t.Context(), leaseRequest("g", "jobs"))
	if err != nil || len(leases) != 1 || leases[0].Offset != offset || leases[0].Count != attempt {
		b.t.Fatalf("got %+v, %v; want attempt %d at offset %d", leases, err, attempt, offset)
	}
	ref, err = b.ParseLease(leases[0].Name)
	succeeds(b.t, err)
	return leases[0].Name, ref
}

// A steppedClock moves only when a test moves it.
type steppedClock struct{ elapsed atomic.Int64 }

func (c *steppedClock) Wall() int64         { return 1_800_000_000_000 + c.Mono().Milliseconds() }
func (c *steppedClock) Mono() time.Duration { return time.Duration(c.elapsed.Load()) }

func TestALeaseRunsOutUnlessItIsExtended(t *testing.T) {
	disk, clock := simfs.New(), new(steppedClock)
	cfg := benchConfig(disk)
	cfg.Clock = clock
	b := openBench(t, cfg, disk)
	b.jobs("jobs", "")
	ack, fail := dispatch.Outcome{}, dispatch.Outcome{Kind: dispatch.FailedOnce}

	_, first := b.lease(0, 1)
	clock.elapsed.Add(int64(50 * time.Second))
	succeeds(t, b.ExtendLease(first, time.Minute))
	clock.elapsed.Add(int64(50 * time.Second))
	b.Retain()
	if leases, err := b.Lease(t.Context(), leaseRequest("g", "jobs")); len(leases) > 0 || err != nil {
		t.Fatalf("got %+v, %v", leases, err)
	}
	clock.elapsed.Add(int64(10 * time.Second))
	failsWith(t, errcode.LeaseEnded, b.ExtendLease(first, time.Minute))

	_, second := b.lease(0, 2)
	failsWith(t, errcode.LeaseEnded, b.AnswerLease(t.Context(), first, ack))
	succeeds(t, b.AnswerLease(t.Context(), second, ack))
	succeeds(t, b.AnswerLease(t.Context(), first, ack)) // now that its record is finished
	failsWith(t, errcode.LeaseEnded, b.AnswerLease(t.Context(), second, fail))
}

func TestNoLeaseOutlivesARestart(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "", "")
	finished, ref := b.lease(0, 1)
	running, _ := b.lease(1, 1)
	succeeds(t, b.AnswerLease(t.Context(), ref, dispatch.Outcome{}))

	after := b.afterPowerCut()
	after.lease(1, 2)
	ref, err := after.ParseLease(finished)
	succeeds(t, err)
	succeeds(t, after.AnswerLease(t.Context(), ref, dispatch.Outcome{}))
	ref, err = after.ParseLease(running)
	succeeds(t, err)
	failsWith(t, errcode.LeaseEnded, after.AnswerLease(t.Context(), ref, dispatch.Outcome{}))
}

func TestALeasesNameCannotBeWorkedOutFromAnother(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "", "")
	mine, _ := b.lease(0, 1)
	_, theirs := b.lease(1, 1)
	data, err := leaseEncoding.DecodeString(mine)
	succeeds(t, err)
	binary.BigEndian.PutUint64(data[12:], uint64(theirs.Offset))
	binary.BigEndian.PutUint64(data[20:], theirs.Number)
	_, err = b.ParseLease(leaseEncoding.EncodeToString(data))
	failsWith(t, errcode.Invalid, err)

	data = data[:len(data)-leaseChecksum]
	forged, err := b.ParseLease(leaseEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, record.Checksum(0, data))))
	if err != nil || forged.Lease != theirs.Lease {
		t.Fatalf("got %+v, %v", forged, err)
	}
	failsWith(t, errcode.LeaseEnded, b.AnswerLease(t.Context(), forged, dispatch.Outcome{}))
	failsWith(t, errcode.LeaseEnded, b.ExtendLease(forged, time.Minute))
}

func TestALeaseNeedsNoWaitForWhatWasAcknowledged(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("jobs", 3, setting(settings.Durability, settings.Fast), setting(settings.SyncIntervalMs, 60_000))
	req := leaseRequest("g", "jobs")
	req.Limit = 100
	if leases, err := b.Lease(t.Context(), req); len(leases) != 30 || err != nil || len(leases[29].Record.Value) != 100 {
		t.Fatalf("got %d leases, %v", len(leases), err)
	}
}

func FuzzParseLease(f *testing.F) {
	b := new(Broker)
	f.Add(b.leaseName("workers", dispatch.Lease{Place: dispatch.Place{Topic: 1, Partition: 2, Offset: 3}, Number: 4}))
	f.Add("")
	f.Fuzz(func(t *testing.T, name string) {
		ref, err := b.ParseLease(name)
		if err == nil && ref.signed && b.leaseName(ref.Group, ref.Lease) != name {
			t.Fatalf("%q and %q are one lease", name, b.leaseName(ref.Group, ref.Lease))
		}
	})
}

func TestALeasesTimeBeginsWhenItIsHandedOver(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	b.jobs("jobs", "")
	request := leaseRequest("g", "jobs")
	request.Duration = time.Second
	waitForMemory := sync.OnceFunc(func() {
		b.pass(time.Minute)
		b.Retain()
	})
	request.Reserve = func(int) error {
		waitForMemory()
		return nil
	}
	leases, err := b.Lease(t.Context(), request)
	if err != nil || len(leases) != 1 || leases[0].Count != 1 {
		t.Fatalf("got %+v and %v, want the record's first attempt", leases, err)
	}
}
