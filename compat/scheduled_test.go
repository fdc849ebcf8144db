package compat

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
)

func TestScheduledRecordsReachFranz(t *testing.T) {
	t.Parallel()
	b, want := newBroker(t), awkward()
	_, err := b.Schedule(deadline(t), "jobs", weir.After(time.Hour), weir.Record{Value: []byte("not yet")})
	check(t, err)
	_, err = b.Schedule(deadline(t), "jobs", weir.After(100*time.Millisecond), want...)
	check(t, err)
	same(t, "once due", fromFranz(poll(t, franz(t, b.kafka, kgo.ConsumeTopics("jobs")), len(want))), want)
}
