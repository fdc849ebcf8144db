package broker

import (
	"maps"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// topicFiles is the contents of every file under the topics directory.
func (b *bench) topicFiles() map[string]string {
	files := map[string]string{}
	for _, path := range b.disk.Files("/data/topics") {
		data, err := vfs.ReadFile(b.disk, path)
		succeeds(b.t, err)
		files[path] = string(data)
	}
	return files
}

// The follower's limits and defaults would refuse or alter each of these changes.
func TestChangesApplyAlikeWhateverTheLimits(t *testing.T) {
	decider, disk := newBench(t, simfs.New()), simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits = limits.Limits{Partitions: 1, MinFree: 1 << 60, ReserveBytes: 8 << 10}
	cfg.Defaults = []settings.Value{setting(settings.Durability, settings.Fast)}
	follower := openBench(t, cfg, disk)

	var before map[string]string
	both := func(c Change, err error) {
		t.Helper()
		succeeds(t, err)
		if !maps.Equal(decider.topicFiles(), before) {
			t.Fatalf("deciding %+v changed the disk", c)
		}
		succeeds(t, decider.apply(c))
		succeeds(t, follower.apply(c))
		after := decider.topicFiles()
		if maps.Equal(after, before) || !maps.Equal(follower.topicFiles(), after) {
			t.Fatalf("%+v changed nothing, or left the two with different files", c)
		}
		before = after
	}
	both(decider.decideCreate("kept", []settings.Value{setting(settings.Partitions, 2)}))
	both(decider.decideCreate("doomed", nil))
	kept, err := decider.Topic("kept")
	succeeds(t, err)
	both(decider.decideAlter(kept, []settings.Value{setting(settings.Partitions, 4), setting(settings.Capacity, 99)}))
	_, deletion, err := decider.decideDelete("doomed")
	both(deletion, err)
	if got := follower.Topics(); len(got) != 1 || got[0].ID != kept.ID || got[0].Settings() != kept.Settings() {
		t.Fatalf("the follower has %+v", got)
	}
}

func TestStartMovesAsDecidedWithNoRetention(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 2)[1]
	succeeds(t, b.apply(StartMoved{Log: commitlog.LogID{Topic: p.Topic.ID, Partition: 1}, Start: 7}))
	topic, err := b.afterPowerCut().Topic("t")
	succeeds(t, err)
	for i, want := range []int64{0, 7} {
		if start, end := topic.Partitions()[i].Range(); start != want || end != 10 {
			t.Errorf("partition %d has %d to %d", i, start, end)
		}
	}
}

func TestRetentionEndsOnATopicThatAFailedDeletionReplaced(t *testing.T) {
	b := newBench(t, simfs.New())
	stale := b.topic("t", 1)[0]
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Rename {
			return syscall.ENOSPC
		}
		return nil
	})
	failsWith(t, errcode.DiskFull, b.DeleteTopic("t"))
	b.disk.Intercept(nil)
	failsWith(t, errcode.Unavailable, b.moveStart(stale, 5))
}
