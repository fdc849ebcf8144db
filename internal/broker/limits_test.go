package broker

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (b *bench) sendValue(p *Partition, size int) error {
	batch := record.Begin(nil).Append(&record.Record{Value: make([]byte, size)})
	batch.Seal(0, 0, 1)
	return await(b.t.Context(), func(done func(error)) {
		b.Produce(p, batch, NoOldest, func(_ int64, err error) { done(err) })
	})
}

func TestAFailuresTextIsCutOff(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("t", "")
	w, kept := b.worker("g", "t"), strings.Repeat("x", limits.ErrorBytes)
	_, err := w.say(Answer{Outcomes: []dispatch.Outcome{{Lease: w.takes(0, 1), Kind: dispatch.FailedForGood, Error: kept + "y"}}, Confirm: true})
	succeeds(t, err)
	if got := b.pending("g")[0].Error; got != kept {
		t.Errorf("%d bytes were kept", len(got))
	}
}

func TestADeliveryHasOnlySoManyBytes(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.jobs("t")
	for range 5 {
		succeeds(t, b.sendValue(p, limits.DeliveryBytes*2/7))
	}
	spec := workerSpec("g", "t")
	spec.Slots, spec.Batch = 1, 5
	w := b.hire(spec)
	w.s.feed()
	_, err := w.say(Answer{Asks: []int{5}})
	succeeds(t, err)
	if news, err := w.next(); err != nil || len(news.Leases) != 3 {
		t.Errorf("got %d records, %v", len(news.Leases), err)
	}
}

// endsAfter wants a member to be dropped, and told why, just when that time has passed.
func endsAfter(t *testing.T, m *Member, limit time.Duration, why string) {
	time.Sleep(limit - time.Millisecond)
	synctest.Wait()
	early := m.Ended()
	time.Sleep(2 * time.Millisecond)
	synctest.Wait()
	if err := m.Heartbeat(); early || !errcode.Is(err, errcode.MemberDropped) || !strings.Contains(err.Error(), why) {
		t.Errorf("dropped before %v: %v; after it: %v", limit, early, err)
	}
}

func TestAMemberThatNamesNoSessionHasTheDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, err := newBench(t, simfs.New()).Join(MemberSpec{Group: "g"})
		succeeds(t, err)
		endsAfter(t, m, limits.DefaultSession, "session")
	})
}

func TestAMemberThatNamesNoTimeToReleaseHasTheDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, simfs.New())
		b.topic("t", 2)
		m := b.join("g", "t")
		b.grants(m)
		b.join("g", "t")
		endsAfter(t, m, limits.DefaultRelease, "release")
	})
}

func TestProducersWaitForTooManyUnsyncedBytes(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.UnsyncedBytes = 10_000
	b := openBench(t, cfg, disk)
	p := b.topic("t", 1, setting(settings.Durability, settings.Fast))[0]
	_, _, err := p.SyncedRange(t.Context())
	succeeds(t, err)
	_, release := disk.StallSyncs()
	defer release()
	succeeds(t, b.sendValue(p, 9000))
	succeeds(t, b.sendValue(p, 1000))
	sent := make(chan error, 1)
	go func() { sent <- b.sendValue(p, 1) }()
	select {
	case err := <-sent:
		t.Fatalf("a produce past the limit did not wait: %v", err)
	case <-time.After(100 * time.Millisecond): // a slow machine can make it pass wrongly, but not fail
	}
	release()
	succeeds(t, <-sent)
}

func TestProducersLeaveMinFree(t *testing.T) {
	const minFree, size = 1 << 20, 10_000
	disk := simfs.New()
	disk.SetCapacity(2 * minFree)
	cfg := benchConfig(disk)
	cfg.Limits.MinFree = minFree
	b := openBench(t, cfg, disk)
	p := b.jobs("t")
	err := b.sendValue(p, size)
	for err == nil {
		err = b.sendValue(p, size)
	}
	failsWith(t, errcode.DiskFull, err)
	// The zeros ahead of a segment may take some of it.
	if free, _ := b.Free(); free < minFree/2 || !strings.Contains(err.Error(), "min-free needs 1048576") {
		t.Errorf("%d bytes are left, and the refusal is %v", free, err)
	}
}

func TestTheReserveTakesCommitsOnAFullDisk(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.ReserveBytes = 64 << 10
	b := openBench(t, cfg, disk)
	partitions := b.topic("t", 20)
	group := strings.Repeat("g", limits.NameBytes)
	moves, err := b.PlanSeek(t.Context(), group, partitions[0].Topic, nil, settings.Position{})
	succeeds(t, err)
	b.disk.SetCapacity(b.disk.Used())
	succeeds(t, b.Seek(t.Context(), group, moves))
	b.disk.SetCapacity(1 << 30)
}
