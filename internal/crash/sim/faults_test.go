package sim

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// failOnce fails the next operation of a kind on a path that contains part.
func failOnce(disk *simfs.FS, kind simfs.Kind, part string) {
	var failed atomic.Bool
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == kind && strings.Contains(op.Path, part) && !failed.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
}

func TestFsyncStalls(t *testing.T) {
	const session = time.Second
	r := newRig(t)
	modes := []string{"sync", "interval"}
	for _, mode := range modes {
		r.create(mode, weir.Durability(mode))
	}
	var all sync.WaitGroup
	defer all.Wait()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	handled, acknowledged := make(chan string, 10), make(chan error, len(modes))
	all.Go(func() {
		if err := r.Consume(ctx, "g", modes, func(_ context.Context, m weir.Message) error {
			handled <- string(m.Value)
			return nil
		}, weir.SessionTimeout(session)); err != nil {
			t.Error(err)
		}
	})
	member := func() string {
		group, err := r.DescribeGroup(r.ctx, "g")
		if err != nil || len(group.Members) != 1 {
			t.Fatalf("the group is %+v, %v", group, err)
		}
		return group.Members[0].Name
	}
	r.produce("sync", "before")
	<-handled
	before := member()

	stalled, release := r.disk.StallSyncs()
	defer release()
	for _, mode := range modes {
		all.Go(func() {
			_, err := r.Produce(ctx, mode, weir.Record{Value: []byte("during")})
			acknowledged <- err
		})
	}
	<-stalled
	select {
	case err := <-acknowledged:
		t.Fatalf("a produce was answered with no fsync: %v", err)
	case v := <-handled:
		t.Fatalf("%q was delivered with no fsync", v)
	case <-time.After(session * 3 / 2): // only time can show that a session does not run out
	}
	if during := member(); during != before {
		t.Errorf("member %s was dropped, and came back as %s", before, during)
	}
	release()
	for range modes {
		check(t, <-acknowledged)
		same(t, []string{<-handled}, []string{"during"})
	}
}

func TestFsyncFailsOnce(t *testing.T) {
	for _, mode := range []string{"sync", "interval"} {
		r := newRig(t)
		r.create("t", weir.Durability(mode))
		r.produce("t", "safe")
		failOnce(r.disk, simfs.Sync, ".log")
		c, err := weir.Dial(r.ctx, r.addr, weir.Logger(quiet), weir.RetryFor(300*time.Millisecond))
		check(t, err)
		if _, err := c.Produce(r.ctx, "t", weir.Record{Value: []byte("unsure")}); !errors.Is(err, weir.ErrOutcomeUnknown) {
			t.Fatalf("%s: produce: %v", mode, err)
		}
		check(t, c.Close())
		<-r.broker.Done()
		if !errors.Is(r.broker.Err(), syscall.EIO) {
			t.Fatalf("%s: the broker stopped with %v", mode, r.broker.Err())
		}
		// The batch is in the cache and marked clean. The next broker may show it, but must store it first.
		r.restart(r.disk)
		r.expect("t", "safe", "unsure")
		r.restart(r.disk.PowerCut(0))
		r.expect("t", "safe", "unsure")
	}
}

func TestFailedDeletionLeavesAFullTopicWorking(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Capacity(2), weir.WhenFull("reject"))
	r.produce("t", "a", "b")
	r.consume("g", "t")
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Rename {
			return syscall.ENOSPC
		}
		return nil
	})
	if err := r.DeleteTopic(r.ctx, "t"); !errors.Is(err, weir.ErrRejected) {
		t.Fatalf("delete: %v", err)
	}
	if !r.broker.Topics()[0].Partitions()[0].HasRoom(2) {
		t.Fatal("the topic has forgotten that its group has read everything")
	}
	r.disk.Intercept(nil)
	r.expect("t", r.produce("t", "c", "d")...)
}

// fillAndFree produces until the disk is full, goes on consuming, frees room and
// writes more. It returns what topic t must hold.
func fillAndFree(u user, size int, free func()) (want []string) {
	u.t.Helper()
	for _, v := range numbered("v", 200, size) {
		if _, err := u.Produce(u.ctx, "t", weir.Record{Value: []byte(v)}); errors.Is(err, weir.ErrDiskFull) && errors.Is(err, weir.ErrRejected) {
			break
		} else {
			check(u.t, err)
		}
		want = append(want, v)
	}
	if problems := u.problems(); len(want) == 0 || !strings.Contains(problems, "disk full") {
		u.t.Fatalf("after %d records, health says %q", len(want), problems)
	}
	same(u.t, u.consume("g", "t"), want)
	same(u.t, u.consume("g", "t"), nil)
	free()
	want = append(want, u.produce("t", numbered("later", 3, size)...)...)
	u.expectHealthy()
	return want
}

func TestDiskFillsAndIsFreed(t *testing.T) {
	// The sizes differ so that the disk fills in the middle of a batch, of a roll, and of the zeros ahead.
	for room := int64(3000); room < 10_000; room += 317 {
		r := newRig(t)
		r.create("t")
		check(t, vfs.WriteFile(r.disk, "/other", make([]byte, 10_000)))
		r.disk.SetCapacity(r.disk.Used() + room)
		want := fillAndFree(r.user, 100, func() { check(t, r.disk.RemoveAll("/other")) })
		r.restart(r.disk.PowerCut(0))
		r.expect("t", want...)
		same(t, r.consume("g", "t"), want[len(want)-3:])
	}
}

func TestFullDiskStillStartsCommitsAndDeletes(t *testing.T) {
	r := newRig(t)
	r.create("t")
	r.create("large")
	want := r.produce("t", "a", "b")
	r.produce("large", numbered("v", 5, 3000)...)
	disk := r.disk.PowerCut(0)
	disk.SetCapacity(disk.Used())
	r.restart(disk)
	same(t, r.consume("g", "t"), want)
	same(t, r.consume("g", "t"), nil)
	check(t, r.DeleteTopic(r.ctx, "large"))
	r.expect("t", append(want, r.produce("t", "c")...)...)
}

func TestRealDiskFillsAndIsFreed(t *testing.T) {
	if err := powercut.Available(); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs a small real disk: %v", err)
	}
	// With a min-free of one byte, it is the file system that refuses.
	for _, minFree := range []int64{4 << 20, 1} {
		disk, err := powercut.New(24 << 20)
		check(t, err)
		t.Cleanup(func() { check(t, disk.Close()) })
		other := filepath.Join(disk.Dir(), "other")
		check(t, vfs.WriteFile(vfs.OS, other, make([]byte, 6<<20)))
		cfg := embedded.Config{Dir: filepath.Join(disk.Dir(), "data"), MinFree: minFree, Logger: quiet}
		start := func() (*embedded.Broker, user) {
			b, err := embedded.Start(cfg)
			check(t, err)
			t.Cleanup(func() { check(t, b.Close()) })
			return b, dial(t, b.Addr())
		}
		b, u := start()
		want := fillAndFree(u, 200<<10, func() {
			if free, err := vfs.OS.Free(disk.Dir()); err != nil || free < minFree-512<<10 {
				t.Errorf("min-free is %d, and %d bytes are left (%v)", minFree, free, err)
			}
			if _, err := embedded.Start(cfg); !errors.Is(err, vfs.ErrLocked) {
				t.Errorf("a second broker: %v", err)
			}
			check(t, errors.Join(os.Remove(other), vfs.OS.SyncDir(disk.Dir())))
		})
		check(t, errors.Join(b.Close(), disk.Cut()))
		_, u = start()
		u.expect("t", want...)
		same(t, u.consume("g", "t"), want[len(want)-3:])
	}
}

func TestCommitsNeverOutgrowTheReserve(t *testing.T) {
	disk := simfs.New()
	b, err := broker.Open(broker.Config{Dir: dataDir, FS: disk, Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()
	disk.SetCapacity(disk.Used())
	entries := make([]ledger.Entry, 100)
	for i := range entries {
		entries[i] = ledger.Entry{Kind: ledger.EntryCommit, Group: "billing", Partition: int32(i)}
	}
	for range 3 * b.Limits().ReserveBytes / len(ledger.EncodeEntries(entries)) {
		check(t, b.Store(t.Context(), entries...))
	}
}

func TestDamagedBrokerStartsOnAFullDisk(t *testing.T) {
	r := newRig(t)
	r.create("t")
	r.produce("t", "lost")
	r.stop()
	disk := rewrite(t, r.disk, files(r.disk, "t", ".log")[0], gone)
	disk.SetCapacity(disk.Used())
	r.restart(disk)
	if !strings.Contains(r.problems(), "offsets 0 to 0") {
		t.Errorf("health says %q", r.problems())
	}
}

func TestEndIsNotGivenAfterAFailedFsync(t *testing.T) {
	r := newRig(t)
	r.create("t", unsynced...)
	r.produce("t", "acknowledged")
	failOnce(r.disk, simfs.Sync, ".log")
	for range 2 { // the first waits for the fsync, and the second comes after it
		if _, end, err := r.broker.Topics()[0].Partitions()[0].SyncedRange(r.ctx); err == nil {
			t.Fatalf("the end is given as %d, which leaves out an acknowledged record", end)
		}
	}
	<-r.broker.Done()
}
