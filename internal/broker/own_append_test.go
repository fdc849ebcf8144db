package broker

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (b *bench) fullTopic(name string) *Partition {
	b.t.Helper()
	return b.topic(name, 1, setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))[0]
}

// readAndRefill commits an offset, and has a producer take all the room that it may.
func (b *bench) readAndRefill(p *Partition, offset int64) (produced int) {
	b.t.Helper()
	succeeds(b.t, b.Seek(b.t.Context(), "reader", []Move{{Partition: p, From: -1, To: offset}}))
	for ; ; produced++ {
		if err := b.send(p, 1); err != nil {
			failsWith(b.t, errcode.TopicFull, err)
			return produced
		}
	}
}

func TestDueRecordsAndProducersShareAFullTopicsRoom(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	p := b.fullTopic("full")
	b.schedule("full", at(time.Second), numbered(6)...)
	b.pass(time.Minute)
	for round := range 3 {
		produced := b.readAndRefill(p, 4*int64(round+1))
		b.pass(0)
		if waiting := b.ScheduledCount(p.Topic); produced != 2 || waiting != 4-2*round {
			t.Fatalf("in round %d the producer got %d of 4 places, and %d due records still wait", round, produced, waiting)
		}
	}

	b.pass(time.Minute)
	b.Retain()
	if produced := b.readAndRefill(p, 16); produced != 4 {
		t.Fatalf("with nothing due, the producer got %d of 4 places", produced)
	}
}

func TestProducersDoNotStarveADeadLetter(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	dead := b.fullTopic("dead")
	b.jobs("jobs", "")
	spec := workerSpec("g", "jobs")
	spec.Changes.DeadLetter = new("dead")
	w := b.hire(spec)
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	b.until("the full topic is named", func() bool { return strings.Contains(b.view("g").Queues[0].Problem, "topic full") })

	b.readAndRefill(dead, 1)
	b.Retain()
	b.until("the letter is sent", func() bool { return b.view("g").Queues[0].DeadLetters == 1 })
}
