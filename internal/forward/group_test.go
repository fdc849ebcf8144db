package forward

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestAStopCommitsAllThatWasSent(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, p)
		from.create(testTopic, 2)
		from.fill(testTopic, 0, 20_000, 100)
		from.fill(testTopic, 1, 20_000, 100)
		to.link.delay.Store(int64(50 * time.Millisecond))
		j := start(t, from, to)
		await(t, "records arrive", func() bool { return to.count(testTopic) > 0 })
		j.stop()
		if stored := to.count(testTopic); from.committed() != stored {
			t.Fatalf("%d records are stored, and %d committed", stored, from.committed())
		}
		to.link.delay.Store(0)
		start(t, from, to, untilEnd).succeeds()
		mirrored(t, from, to)
	})
}

func TestTwoForwardersShareTheWork(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, viaWeir)
		from.create(testTopic, 4)
		for p := range 4 {
			from.fill(testTopic, p, 5000, 100)
		}
		to.link.delay.Store(int64(50 * time.Millisecond))
		start(t, from, to)
		await(t, "records arrive", func() bool { return to.count(testTopic) > 0 })
		start(t, from, to, untilEnd).succeeds()
		mirrored(t, from, to)
	})
}

func TestASeekSendsRecordsAgain(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, viaWeir)
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 10, 5)
		start(t, from, to)
		from.awaitCommitted(10)
		from.seek(testGroup, testTopic, 0, 6)
		from.awaitCommitted(10)
		want := from.contents(testTopic)[0]
		same(t, to.contents(testTopic)[0], slices.Concat(want, want[6:]))
	})
}

func TestDeletingATopicEndsTheWaitForItsEnd(t *testing.T) {
	t.Parallel()
	for _, remade := range []bool{false, true} {
		from, to := newNode(t, viaWeir), newNode(t, viaWeir)
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 10, 5)
		to.link.goDown()
		j := start(t, from, to, untilEnd)
		await(t, "the group has a member", func() bool { return len(from.group(testGroup).Members) > 0 })
		time.Sleep(300 * time.Millisecond) // for it to read to the end, since a fetch would notice the deletion
		check(t, from.DeleteTopic(t.Context(), testTopic))
		if remade {
			from.create(testTopic, 1)
		}
		j.fails(`the source: topic "readings"`)
	}
}

func moving(group string) func(*Config) {
	return func(c *Config) {
		c.UntilEnd = true
		c.MoveGroups = []string{group}
	}
}

func wantCommits(t *testing.T, n *node, group string, want ...int64) {
	t.Helper()
	var got []int64
	for _, p := range n.group(group).Partitions {
		got = append(got, p.Committed)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("group %s is at %v, want %v", group, got, want)
	}
}

func TestMoveGroup(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, p)
		from.create(testTopic, 4)
		to.create(testTopic, 4)
		for p := range 4 {
			from.fill(testTopic, p, 100, 5)
			to.fill(testTopic, p, 7, 9)
		}
		start(t, from, to, untilEnd).succeeds()
		// Partition 0 gets its last 20 records twice, as after a crash, and partition 1 a stranger's.
		from.seek(testGroup, testTopic, 0, 80)
		to.fill(testTopic, 1, 3, 9)
		from.fill(testTopic, 1, 50, 5)
		from.fill(testTopic, 2, 50, 5)
		for p, offset := range []int64{30, 60, 120, 100} {
			from.seek("billing", testTopic, p, offset)
		}
		start(t, from, to, moving("billing")).succeeds()
		wantCommits(t, to, "billing", 37, 67, 127, 107)
	})
}

func TestMoveGroupNeverSkips(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 3)
	to.create(testTopic, 2)
	for p := range 3 {
		from.fill(testTopic, p, 10, 5)
		start(t, from, to, untilEnd).succeeds()
	}
	// Partitions 0 and 2 share a partition.
	for p, offset := range []int64{4, 5, 8} {
		from.seek("billing", testTopic, p, offset)
	}
	start(t, from, to, moving("billing")).succeeds()
	wantCommits(t, to, "billing", 4, 5)

	// Partition 1 gets a record that is never forwarded.
	from.fill(testTopic, 1, 1, 5)
	from.seek(testGroup, testTopic, 1, 11)
	j := start(t, from, to, moving("billing"))
	j.succeeds()
	j.saidOnce("cannot find the place")
	wantCommits(t, to, "billing", 0, 0)
}

func TestMoveGroupAfterTheDestinationGrew(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 2)
	to.create(testTopic, 1)
	for _, p := range []int{1, 0} {
		from.fill(testTopic, p, 10, 5)
		start(t, from, to, untilEnd).succeeds()
	}
	// The unread records of partition 1 stay in partition 0 there, before that partition's own.
	_, err := to.AlterTopic(t.Context(), testTopic, weir.Partitions(2))
	check(t, err)
	from.seek("billing", testTopic, 0, 8)
	from.seek("billing", testTopic, 1, 5)
	start(t, from, to, moving("billing")).succeeds()
	wantCommits(t, to, "billing", 0, 0)
}

func TestMoveGroupWithEqualRecordsInTwoPartitions(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 2)
	to.create(testTopic, 1)
	for p := range 2 {
		from.produce(testTopic, weir.Record{Value: []byte("tick"), Time: time.UnixMilli(1000), Partition: &p})
		from.seek("billing", testTopic, p, 0)
	}
	start(t, from, to, moving("billing")).succeeds()
	wantCommits(t, to, "billing", 0)
}

func TestMoveGroupRefusals(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 1)
	from.fill(testTopic, 0, 1, 5)
	start(t, from, to, moving("nobody")).fails("it has no commit in readings")

	running := start(t, from, to, func(c *Config) { c.Group = "billing" })
	await(t, "the group has a member", func() bool { return len(from.group("billing").Members) > 0 })
	start(t, from, to, moving("billing")).fails("it has members at the source")
	running.stop()
	await(t, "the member has left", func() bool { return len(from.group("billing").Members) == 0 })

	check(t, from.AlterGroup(t.Context(), "billing", weir.GroupChanges{Kind: "shared"}))
	start(t, from, to, func(c *Config) { c.Group = "billing" }).fails("shared")
}
