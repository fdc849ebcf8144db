package broker

import (
	"fmt"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// Groups are loaded one by one, and nothing may act on the first of them as if they were all.

func TestAStartKeepsAFailedJobThatOtherGroupsHavePassed(t *testing.T) {
	for _, kind := range []string{"ordered", "shared"} {
		t.Run(kind, func(t *testing.T) {
			b := newBench(t, simfs.New())
			p := b.topic("t", 1, setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))[0]
			w := b.worker("slow", "t")
			w.ends(w.takes(0, 1), dispatch.FailedForGood)
			w.ends(w.takes(1, 1), dispatch.Done)
			succeeds(t, b.send(p, 1))
			if kind == "shared" {
				succeeds(t, b.AlterQueue(t.Context(), "quick", p.Topic, QueueChanges{}))
			}
			succeeds(t, b.Seek(t.Context(), "quick", []Move{{Partition: p, From: -1, To: 11}}))

			b.afterPowerCut().standsAt("slow", 0, 10, 0)
		})
	}
}

func TestASnapshotThatIsDueAtTheStartHasEveryGroup(t *testing.T) {
	const groups = 400
	name := func(i int) string { return fmt.Sprintf("g%03d", i) }
	open := func(disk *simfs.FS, snapshotBytes int) *bench {
		cfg := benchConfig(disk)
		cfg.Limits.Groups, cfg.Limits.SnapshotBytes = groups, snapshotBytes
		return openBench(t, cfg, disk)
	}
	b := open(simfs.New(), 1<<20)
	b.jobs("jobs", "")
	for i := range groups {
		spec := workerSpec(name(i), "jobs")
		spec.Changes.Attempts = new(uint32(7))
		b.hire(spec).takes(0, 1) // so that loading the group writes an entry
	}
	succeeds(t, b.SyncQueues(t.Context()))

	for range 5 {
		restarted := open(b.disk.Kill(), 1<<10)
		restarted.until("a snapshot has been taken", func() bool {
			_, err := restarted.disk.Size(commitlog.SegmentPath(queuesDir, 0))
			return err != nil
		})
		after := open(restarted.disk.Kill(), 1<<20)
		for i := range groups {
			if q := after.view(name(i)).Queues[0]; q.Attempts != 7 || q.Waiting != 1 {
				t.Fatalf("group %s has become %+v", name(i), q)
			}
		}
	}
}
