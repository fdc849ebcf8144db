package broker

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func anyTopics([]string) error { return nil }

func TestAGroupHasOneKind(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	m := b.join("ordered", "t")
	w := b.worker("shared", "t")

	_, err := b.Work(t.Context(), workerSpec("ordered", "t"))
	failsWith(t, errcode.WrongKind, err)
	if !strings.Contains(err.Error(), "--kind shared") {
		t.Error(err)
	}
	_, err = b.Join(MemberSpec{Group: "shared", Topics: []string{"t"}})
	failsWith(t, errcode.WrongKind, err)
	failsWith(t, errcode.WrongKind, b.SeekIdle(t.Context(), "shared", []Move{{p, -1, 1}}, "tool"))
	failsWith(t, errcode.Invalid, b.SetKind(t.Context(), "ordered", true, anyTopics))
	failsWith(t, errcode.Invalid, b.SetKind(t.Context(), "shared", false, anyTopics))

	// Each keeps its kind with no members, and goes on from its commit under the other.
	succeeds(t, <-startCommit(m, b.grants(m)[0], 4))
	m.Leave()
	w.ends(w.takes(0, 1), dispatch.Done)
	w.takes(1, 1)
	w.ends(w.takes(2, 1), dispatch.Done)
	w.Leave()
	_, err = b.Work(t.Context(), workerSpec("ordered", "t"))
	failsWith(t, errcode.WrongKind, err)
	succeeds(t, b.SetKind(t.Context(), "ordered", true, anyTopics))
	succeeds(t, b.SetKind(t.Context(), "shared", false, anyTopics))
	for _, b := range []*bench{b.afterPowerCut(), b} {
		b.worker("ordered", "t").takes(4, 1)
		if offset := b.grants(b.join("shared", "t"))[0].Offset; offset != 1 {
			t.Errorf("the group goes on from %d", offset)
		}
	}
}

func TestACrashWhileChangingKindKeepsTheCommit(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	succeeds(t, b.Seek(t.Context(), "g", []Move{{p, -1, 4}}))
	var states []*simfs.FS
	b.disk.Observe(func(_ simfs.Op, after *simfs.FS) { states = append(states, after) })
	succeeds(t, b.SetKind(t.Context(), "g", true, anyTopics))
	succeeds(t, b.SetKind(t.Context(), "g", false, anyTopics))
	b.disk.Observe(nil)

	kinds := map[bool]bool{}
	for i, state := range states {
		for _, disk := range []*simfs.FS{state.Kill(), state.PowerCut(uint64(i))} {
			after := newBench(t, disk)
			after.standsAt("g", 4, 6, 0)
			shared := after.view("g").Shared
			kinds[shared] = true
			succeeds(t, after.Store(t.Context()))
			if after.offsets.HasCommits("g") == shared {
				t.Fatalf("after operation %d the group is shared (%v), and its commits say otherwise", i, shared)
			}
		}
	}
	if len(kinds) != 2 {
		t.Fatal("the crashes did not meet both kinds")
	}
}

func TestSeekAndDeleteOfASharedGroup(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	w := b.worker("g", "t")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	lease := w.takes(1, 1)
	succeeds(t, b.Seek(t.Context(), "g", []Move{{p, 0, 7}}))
	if news, err := w.next(); err != nil || news.Revoked != lease {
		t.Fatalf("got %+v, %v", news, err)
	}
	b.afterPowerCut().standsAt("g", 7, 3, 0)
	w.takes(7, 1)

	succeeds(t, b.DeleteGroup(t.Context(), "g"))
	_, err := w.next()
	failsWith(t, errcode.GroupDeleted, err)
	if groups := slices.Concat(b.Groups(), b.afterPowerCut().Groups()); len(groups) > 0 {
		t.Fatal(groups)
	}
	if offset := b.grants(b.join("g", "t"))[0].Offset; offset != 0 {
		t.Fatalf("a new group of the name begins at %d", offset)
	}
}

func TestRetryAndSkip(t *testing.T) {
	b := newBench(t, simfs.New())
	topic := b.topic("t", 1)[0].Topic
	w := b.worker("g", "t")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	w.ends(w.takes(1, 1), dispatch.FailedUntil)
	w.ends(w.takes(2, 1), dispatch.Done)
	w.takes(3, 1)
	for offset, why := range map[int64]string{2: "finished", 3: "running", 4: "not been tried", 99: "not reached"} {
		if _, err := b.Retry(t.Context(), "g", Selection{Topic: topic, Offset: offset}); !errcode.Is(err, errcode.Invalid) || !strings.Contains(err.Error(), why) {
			t.Errorf("a retry of offset %d: %v", offset, err)
		}
	}
	if n, err := b.Retry(t.Context(), "g", Selection{Topic: topic, Offset: 1}); n != 1 || err != nil {
		t.Fatal(n, err)
	}
	w.ends(w.takes(1, 2), dispatch.FailedUntil)
	if n, err := b.Skip(t.Context(), "g", Selection{Topic: topic, Partition: -1, All: true}); n != 2 || err != nil {
		t.Fatal(n, err)
	}
	b.afterPowerCut().standsAt("g", 3, 7, 0)
}

func TestCapacityCountsASharedGroupsLag(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1, setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))[0]
	w := b.worker("g", "t")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	for offset := int64(1); offset < 30; offset++ {
		failsWith(t, errcode.TopicFull, b.send(p, 1))
		w.ends(w.takes(offset, 1), dispatch.Done)
		succeeds(t, b.send(p, 1))
	}
	for _, b := range []*bench{b.afterPowerCut(), b} {
		b.Retain()
		b.standsAt("g", 0, 10, 0) // the failed record is kept, far behind the capacity
		topic, err := b.Topic("t")
		succeeds(t, err)
		failsWith(t, errcode.TopicFull, b.send(topic.Partitions()[0], 1))
	}
}

func TestRecordsThatExpireUnfinishedAreMissed(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("ring", 1, setting(settings.Capacity, 10))[0]
	w := b.worker("g", "ring")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	w.ends(w.takes(1, 1), dispatch.Done)
	running := w.takes(2, 1)
	succeeds(t, b.send(p, 15)) // it now holds 15 to 24
	w.takes(15, 1)
	w.ends(running, dispatch.Done) // it was handled, so it is not missed
	b.view("g")
	succeeds(t, b.SyncQueues(t.Context()))
	b.standsAt("g", 15, 10, 13)
	b.afterPowerCut().standsAt("g", 15, 10, 13)
}

func TestDropFinished(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1, setting(settings.DropFinished, 1))[0]
	startsAt := func(when string, want int64) {
		t.Helper()
		b.Retain()
		if start, _ := p.Range(); start != want {
			t.Fatalf("%s, the topic starts at %d; want %d", when, start, want)
		}
	}
	startsAt("with no group", 0)
	reader := b.join("reader", "t")
	w := b.worker("workers", "t")
	w.ends(w.takes(0, 1), dispatch.Done)
	w.ends(w.takes(1, 1), dispatch.Done)
	running := w.takes(2, 1)
	w.ends(w.takes(3, 1), dispatch.Done)
	startsAt("with a reader that has yet to commit", 0)
	succeeds(t, <-startCommit(reader, b.grants(reader)[0], 1))
	startsAt("behind the reader", 1)
	succeeds(t, b.DeleteGroup(t.Context(), "reader"))
	startsAt("behind a running job", 2)

	_, done := b.SnapshotQueues()
	w.ends(running, dispatch.Done)
	startsAt("during a backup", 2)
	done()
	startsAt("after the backup", 4)

	succeeds(t, b.send(p, emptySegmentBytes/100))
	_, end := p.Range()
	succeeds(t, b.Seek(t.Context(), "workers", []Move{{p, 4, end}}))
	startsAt("with all finished", end)
	if p.Bytes() > 100 {
		t.Fatalf("the topic still takes %d bytes", p.Bytes())
	}
	b.afterPowerCut().standsAt("workers", end, 0, 0)
}

func TestMaxPendingBoundsAGroupAndTheBroker(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.Pending, cfg.Limits.Groups = 5, 10
	b := openBench(t, cfg, disk)
	p := b.jobs("t", "k", "k", "k", "k", "k", "")
	groups := strings.Split("abcdefgh", "")[:limits.PendingGroups]
	var first hand
	for _, name := range slices.Backward(groups) {
		first = b.worker(name, "t")
		first.ends(first.takes(0, 1), dispatch.FailedForGood)
		first.ask()
		if q := b.view(name).Queues[0]; q.HeldByKey != 4 || !strings.Contains(q.Problem, "max-pending of 5") {
			t.Fatalf("%s: %+v", name, q)
		}
	}
	if left, err := first.Remainder([]dispatch.Place{p.place(6)}); left != OnlyFailed || err != nil {
		t.Fatal(left, err)
	}
	late := b.worker("late", "t")
	late.ask()
	late.s.feed()
	if q := b.view("late").Queues[0]; q.Running != 0 || !strings.Contains(q.Problem, "together") {
		t.Fatalf("%+v", q)
	}

	succeeds(t, b.DeleteGroup(t.Context(), groups[1]))
	b.Retain()
	late.gets(0, 1)
}
