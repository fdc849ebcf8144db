package offline

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
)

var queuesLog = commitlog.SegmentPath(filepath.Join(dataDir, datadir.QueuesName), 0)

func lease(b *broker.Broker, limit int) []broker.TimedLease {
	return must(b.Lease(context.Background(), broker.LeaseRequest{
		Group: "workers", Topic: "orders", Limit: limit, Duration: time.Hour, Reserve: func(int) error { return nil },
	}))
}

// newQueueFixture adds the shared group workers, which has finished all but offset 22 of partition 0.
func newQueueFixture(t *testing.T) *fixture {
	f := newFixture(t)
	b := openBroker(f.disk, new(clock))
	for _, l := range lease(b, 100) {
		outcome := dispatch.Outcome{Kind: dispatch.Done}
		if l.Offset == 22 {
			outcome = dispatch.Outcome{Kind: dispatch.FailedForGood, Error: "no such user"}
		}
		check(b.AnswerLease(t.Context(), must(b.ParseLease(l.Name)), outcome))
	}
	check(b.Close())
	return f
}

func TestDumpOfQueues(t *testing.T) {
	var failed []Field
	check(Dump(newQueueFixture(t).disk, queuesLog, true, func(item Item) error {
		if item.Kind == "job" {
			failed = item.Fields
		}
		return nil
	}))
	if len(failed) != 8 || failed[3].Value != int64(22) || failed[4].Value != "failed" {
		t.Fatalf("the last job is %v", failed)
	}
}

func TestRepairOfQueuesLosesNoJob(t *testing.T) {
	f := newQueueFixture(t)
	f.flip(queuesLog, must(f.disk.Size(queuesLog))/2, 1)
	if damage := must(Repair(f.disk, dataDir, nil)).Damage(); len(damage) != 1 || !strings.Contains(damage[0].Remedy, "shared groups resume") {
		t.Fatalf("the damage is %+v", damage)
	}
	check(must(Verify(f.disk, dataDir)).Err())
	b := openBroker(f.disk, new(clock))
	defer func() { check(b.Close()) }()
	var again []int64
	for _, l := range lease(b, 100) {
		if l.Partition == 0 {
			again = append(again, l.Offset)
		}
	}
	if !slices.Equal(again, []int64{22, 23}) {
		t.Fatalf("the group resumes with %v", again)
	}
}

func TestAQueuePastTheEndIsDamage(t *testing.T) {
	f := newQueueFixture(t)
	f.remove(filepath.Join(f.topic, "1", commitlog.CheckpointName))
	f.edit(commitlog.SegmentPath(filepath.Join(f.topic, "1"), 0), func(data []byte) []byte { return data[:commitlog.SegmentHeaderSize] })
	const want = "a group has committed past its end"
	if err := must(Verify(f.disk, dataDir)).Err(); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("verify says %v", err)
	}
	b := openBroker(f.disk, new(clock))
	defer func() { check(b.Close()) }()
	if offset := produceNext(b, must(b.Topic("orders")).Partitions()[1]); offset != 2 {
		t.Fatalf("a new record has offset %d, which the group has finished", offset)
	}
}
