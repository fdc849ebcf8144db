package sim

import (
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/settings"
)

// addGroups gives topic "t" an ordered group and a shared one, both at its start. The shared one has taken up its records.
func (b *bare) addGroups() {
	b.t.Helper()
	ctx := b.t.Context()
	check(b.t, b.Seek(ctx, "ordered", []broker.Move{{Partition: b.partition("t", 0)}}))
	worker, err := b.Work(ctx, broker.WorkerSpec{
		MemberSpec: broker.MemberSpec{Group: "shared", Topics: []string{"t"}, Session: time.Hour}, Slots: 1, Batch: 1,
	})
	check(b.t, err)
	worker.Leave()
	check(b.t, b.SyncQueues(ctx))
}

// expectGroupsFrom checks that both groups are at an offset from least to most, and have missed nothing.
func (b *bare) expectGroupsFrom(least, most int64) {
	b.t.Helper()
	b.Retain()
	for _, name := range []string{"ordered", "shared"} {
		view, err := b.Group(name)
		check(b.t, err)
		if v := view.Partitions[0]; v.Committed < least || v.Committed > most || v.Missed != 0 {
			b.t.Fatalf("group %s is at %d and has missed %d, want it from %d to %d", name, v.Committed, v.Missed, least, most)
		}
	}
}

// crashWhilePurging purges partition 0 of "t", whose records end at end, and crashes after each operation.
func (b *bare) crashWhilePurging(before, end int64) {
	t := b.t
	t.Helper()
	states := watch(b.disk, func() {
		_, err := b.Purge(t.Context(), b.partition("t", 0), before)
		check(t, err)
	})
	states = append(states, b.disk.Kill())
	for i, state := range states {
		for _, disk := range crashesOf(state) {
			check(t, verify(t, disk).Err())
			after := openBare(t, disk, b.journalBytes)
			p := after.partition("t", 0)
			start, stop := p.Range()
			acknowledged := i == len(states)-1
			if stop != end || start != before && (start != 0 || acknowledged) || len(after.readable(p)) > 0 {
				t.Fatalf("after %d operations of a purge before %d, the partition has %d to %d", i+1, before, start, stop)
			}
			after.expectGroupsFrom(start, before)

			_, err := after.Purge(t.Context(), p, before)
			check(t, err)
			after.expectGroupsFrom(before, before)
			check(t, after.try(p, 1, nil)) // which fails unless it gets the offset end
			after.expectHealthy()
			after.stop()
		}
	}
}

func TestCrashAtEachOperationOfPurging(t *testing.T) {
	for _, short := range []int64{0, 3} { // of the end
		b, end := withSealedSegments(t, 2)
		b.compress("t")
		b.addGroups()
		b.crashWhilePurging(end-short, end)
	}
}

func TestPurgeOfBatchesThatAreOnlyInTheJournal(t *testing.T) {
	for _, before := range []int64{7, 10} {
		b := withJournal(t, neverTurns)
		b.create("t", 2, settings.Value{Name: settings.Durability, Value: settings.Sync})
		b.put("t", 5)
		b.put("t", 5)
		b.addGroups()
		expectOnlyInJournal(t, b.disk, "t", 0)
		b.crashWhilePurging(before, 10)

		b = b.cutPower()
		other := b.partition("t", 1)
		if start, end := other.Range(); start != 0 || end != 10 || len(b.readable(other)) > 0 {
			t.Fatalf("the other partition has %d to %d", start, end)
		}
	}
}
