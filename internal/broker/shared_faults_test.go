package broker

import (
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const queuesDir = "/data/" + datadir.QueuesName

func TestNoLeaseIsSentUntilItsAttemptIsWritten(t *testing.T) {
	b := newBench(t, simfs.New())
	topic := b.jobs("jobs", "", "").Topic
	w := b.worker("g", "jobs")
	first := w.takes(0, 1)
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write && strings.HasPrefix(op.Path, queuesDir) {
			return syscall.ENOSPC
		}
		return nil
	})
	_, err := w.say(Answer{Outcomes: []dispatch.Outcome{{Lease: first}}, Asks: []int{1}})
	succeeds(t, err)

	err = b.SyncQueues(t.Context())
	if e := errcode.From(err); e == nil || e.Code != errcode.DiskFull || e.Class != errcode.Unknown {
		t.Fatalf("got %v", err)
	}
	if _, sent, _ := w.Poll(unbounded); sent {
		t.Fatal("a lease was sent, and its attempt is in no file")
	}
	_, err = b.Lease(t.Context(), leaseRequest("g", topic.Name))
	failsWith(t, errcode.DiskFull, err)
	if problems := strings.Join(b.Problems(), "\n"); !strings.Contains(problems, "shared groups are paused") {
		t.Fatalf("the problems are %q", problems)
	}

	b.disk.Intercept(nil)
	w.gets(1, 1)
	newBench(t, b.disk.Kill()).worker("g", "jobs").takes(1, 2)
}

func TestAKeyWaitsForTheDisk(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "k", "k", "")
	w := b.worker("g", "jobs")
	first := w.takes(0, 1)
	stalled, release := b.disk.StallSyncs()
	defer release()
	_, err := w.say(Answer{Outcomes: []dispatch.Outcome{{Lease: first}}, Asks: []int{1, 1}})
	succeeds(t, err)
	<-stalled
	w.gets(2, 1) // an attempt needs no sync
	if running := b.view("g").Queues[0].Running; running != 1 {
		t.Fatalf("%d are running", running)
	}
	release()
	w.gets(1, 1)
}

func TestAFailedSyncEndsTheWaitForIt(t *testing.T) {
	disk := simfs.New()
	core, err := Open(benchConfig(disk))
	succeeds(t, err)
	b := &bench{core, t, disk}
	b.jobs("jobs", "")
	w := b.worker("g", "jobs")
	lease := w.takes(0, 1)
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			return syscall.EIO
		}
		return nil
	})
	_, err = w.say(Answer{Outcomes: []dispatch.Outcome{{Lease: lease}}, Confirm: true})
	if e := errcode.From(err); e == nil || e.Class != errcode.Unknown {
		t.Errorf("got %v", err)
	}
	<-b.Done()
	if b.Close() == nil {
		t.Error("the broker closed with no error")
	}
}

func TestSnapshotsKeepTheQueuesSmall(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.SnapshotBytes = 64 // 2 KiB for the queues
	b := openBench(t, cfg, disk)
	p := b.jobs("jobs", "k", "k")
	succeeds(t, b.send(p, 1000))
	succeeds(t, b.AlterQueue(t.Context(), "idle", p.Topic, QueueChanges{Attempts: new(uint32(3))}))
	w := b.worker("g", "jobs")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	for offset := range int64(1000) {
		w.ends(w.takes(2+offset, 1), dispatch.Done)
	}
	attempts := uint32(0)
	b.until("the log is small", func() bool { // a snapshot begins with a write, and groups go on during it
		attempts++
		succeeds(t, b.AlterQueue(t.Context(), "g", p.Topic, QueueChanges{Attempts: &attempts}))
		return (&bench{t: t, disk: disk.Kill()}).bytesUnder(queuesDir, commitlog.SegmentSuffix) < 4<<10
	})
	after := b.afterPowerCut()
	after.standsAt("g", 0, 2, 0)
	if q := after.view("g").Queues[0]; q.Failed != 1 || q.HeldByKey != 1 || after.view("idle").Queues[0].Attempts != 3 {
		t.Fatalf("%+v", q)
	}
}

// flip changes one byte of a file.
func flip(t *testing.T, disk *simfs.FS, path string, pos int) {
	t.Helper()
	data, err := vfs.ReadFile(disk, path)
	succeeds(t, err)
	data[pos] ^= 1
	succeeds(t, vfs.WriteFile(disk, path, data))
}

func TestDamageToTheQueuesRepeatsAndNeverLoses(t *testing.T) {
	disk := simfs.New()
	b := newBench(t, disk)
	b.jobs("jobs", "", "", "", "")
	w := b.worker("g", "jobs")
	w.ends(w.takes(0, 1), dispatch.Done)
	w.ends(w.takes(1, 1), dispatch.FailedForGood)
	w.ends(w.takes(2, 1), dispatch.Done)
	succeeds(t, b.Close())

	segment := commitlog.SegmentPath(queuesDir, 0)
	size, err := disk.Size(segment)
	succeeds(t, err)
	for pos := commitlog.SegmentHeaderSize; pos < int(size); pos += 7 {
		harmed := disk.Kill()
		flip(t, harmed, segment, pos)
		b := newBench(t, harmed)
		w := b.worker("g", "jobs")
		from := b.view("g").Partitions[0].Committed
		if from > 1 {
			t.Fatalf("with byte %d flipped, the group resumes at %d, past a record that it had not finished", pos, from)
		}
		for offset := from; offset < 4; offset++ {
			w.ends(w.takes(offset, 1), dispatch.Done)
		}
		b.afterPowerCut().standsAt("g", 4, 0, 0) // and the next start does not rewind again
	}
}

func TestDamageInATopicHoldsUpOnlyItsPartition(t *testing.T) {
	disk := simfs.New()
	b := newBench(t, disk)
	topic := b.topic("jobs", 2)[0].Topic
	succeeds(t, b.send(topic.Partitions()[0], 1))
	succeeds(t, b.Close())
	flip(t, disk, commitlog.SegmentPath(datadir.PartitionPath(topic.dir, 0), 0), 200)

	b = newBench(t, disk)
	w := b.worker("g", "jobs")
	for offset := range int64(10) {
		w.ends(w.takes(offset, 1), dispatch.Done)
	}
	b.until("the damage is named", func() bool { return strings.Contains(b.view("g").Queues[0].Problem, "offsets 0 to 9 cannot be read") })
	b.standsAt("g", 0, 11, 0)
	damaged := b.view("g").Partitions[0].Partition
	succeeds(t, b.Seek(t.Context(), "g", []Move{{damaged, 0, 10}}))
	w.takes(10, 1)
}
