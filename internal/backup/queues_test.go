package backup

import (
	"bytes"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// leaseAll takes every record of "jobs" that is ready.
func leaseAll(t *testing.T, b *broker.Broker) []broker.TimedLease {
	t.Helper()
	leases, err := b.Lease(t.Context(), broker.LeaseRequest{
		Group: "workers", Topic: "jobs", Limit: 1000, Duration: time.Hour, Reserve: func(int) error { return nil },
	})
	must(t, err)
	return leases
}

func answer(t *testing.T, b *broker.Broker, lease broker.TimedLease, kind dispatch.OutcomeKind) {
	t.Helper()
	ref, err := b.ParseLease(lease.Name)
	must(t, err)
	must(t, b.AnswerLease(t.Context(), ref, dispatch.Outcome{Kind: kind, Error: "no such user"}))
}

func TestARestoredQueueRepeatsAndNeverLoses(t *testing.T) {
	b := open(t, simfs.New())
	p := create(t, b, "jobs", settings.Value{Name: settings.DropFinished, Value: 1})[0]
	produce(t, b, p, 1, 10_000) // more than the archive's buffer, so that it is written as it goes
	must(t, b.AlterQueue(t.Context(), "workers", p.Topic, broker.QueueChanges{Attempts: new(uint32(1))}))
	produce(t, b, create(t, b, "earlier")[0], 1, 10_000)
	leases := leaseAll(t, b)
	answer(t, b, leases[0], dispatch.Done)
	answer(t, b, leases[8], dispatch.Done)
	answer(t, b, leases[9], dispatch.FailedForGood)

	// Records 1 to 7 finish while the topic before theirs is being copied.
	var archive bytes.Buffer
	running := leases[1:8]
	must(t, Write(t.Context(), b, writerFunc(func(data []byte) {
		for _, lease := range running {
			answer(t, b, lease, dispatch.Done)
		}
		running = nil
		b.Retain()
		archive.Write(data)
	})))

	restored, summary := restore(t, archive.Bytes())
	again := leaseAll(t, restored)
	if len(again) != 7 || again[0].Offset != 1 || again[0].Count != 1 || summary.Groups != 1 {
		t.Fatalf("%d groups were restored, with %d records to run", summary.Groups, len(again))
	}
	view, err := restored.Group("workers")
	must(t, err)
	if q := view.Queues[0]; q.Attempts != 1 || q.Failed != 1 || view.Partitions[0].Missed != 0 {
		t.Fatalf("%+v", view)
	}
}
