package backup

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// scheduleValues schedules count records of size bytes, and returns the first one's id.
func scheduleValues(t testing.TB, b *broker.Broker, topic *broker.Topic, when broker.When, count, size int) (firstID int64) {
	t.Helper()
	batch := record.Begin(nil)
	for i := range count {
		batch = batch.Append(&record.Record{Key: []byte("k"), Value: fmt.Appendf(nil, "%0*d", size, i)})
	}
	batch.Seal(0, 0, count)
	done := make(chan error, 1)
	b.Schedule(topic, when, batch, nil, func(id int64, err error) {
		firstID = id
		done <- err
	})
	must(t, <-done)
	return firstID
}

func listScheduled(t testing.TB, b *broker.Broker, name string) string {
	t.Helper()
	topic, err := b.Topic(name)
	must(t, err)
	records, err := b.Scheduled(topic, broker.ScheduledPosition{}, 10_000, 1<<30)
	must(t, err)
	return fmt.Sprint(records)
}

func TestScheduledRecordsKeepTheirIDsAndTimes(t *testing.T) {
	b := open(t, simfs.New())
	jobs, gone := create(t, b, "jobs")[0].Topic, create(t, b, "gone")[0].Topic
	first := scheduleValues(t, b, jobs, broker.When{Delay: 2 * time.Hour}, 3000, 500)
	scheduleValues(t, b, jobs, broker.When{At: time.Now().Add(time.Hour)}, 2, 1)
	scheduleValues(t, b, gone, broker.When{Delay: time.Hour}, 5, 1)
	_, err := b.CancelScheduled(jobs, first+1)
	must(t, err)

	// The topic "gone" is deleted after its scheduled records are in the archive.
	var archive bytes.Buffer
	must(t, Write(t.Context(), b, writerFunc(func(p []byte) {
		if archive.Len() == 0 {
			must(t, b.DeleteTopic("gone"))
		}
		archive.Write(p)
	})))
	later := scheduleValues(t, b, create(t, b, "other")[0].Topic, broker.When{Delay: time.Hour}, 1, 1)

	restored, summary := restore(t, archive.Bytes())
	if summary.Scheduled != 3001 {
		t.Errorf("the summary counts %d scheduled records, want 3001", summary.Scheduled)
	}
	if listScheduled(t, restored, "jobs") != listScheduled(t, b, "jobs") {
		t.Error("the restored broker lists other scheduled records")
	}
	if id := scheduleValues(t, restored, restored.Topics()[0], broker.When{Delay: time.Hour}, 1, 1); id <= later {
		t.Errorf("the restored broker gave out id %d, and the old one had reached %d", id, later)
	}
}

func TestARecordThatFallsDueDuringABackupIsInIt(t *testing.T) {
	const count = 3000
	b := open(t, simfs.New())
	p := create(t, b, "jobs", settings.Value{Name: settings.Capacity, Value: 10}, settings.Value{Name: settings.WhenFull, Value: settings.Reject})[0]
	produce(t, b, p, 1, 1) // the topic is now full
	scheduleValues(t, b, p.Topic, broker.When{}, count, 500)

	var archive bytes.Buffer
	release := sync.OnceFunc(func() {
		_, err := b.AlterTopic("jobs", settings.Value{Name: settings.Capacity, Value: 0})
		must(t, err)
		must(t, b.AppendDue())
	})
	must(t, Write(t.Context(), b, writerFunc(func(p []byte) {
		release()
		archive.Write(p)
	})))
	_, summary := restore(t, archive.Bytes())
	if summary.Records != 10+count || summary.Scheduled == 0 || summary.Scheduled == count {
		t.Errorf("got %+v; want all the records in their topic, and only those read before then scheduled as well", summary)
	}
}
