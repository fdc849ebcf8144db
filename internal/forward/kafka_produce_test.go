package forward

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// franz-go takes longer to buffer so long a round than the destination takes to refuse its beginning.
func TestNothingInARoundOvertakesARefusedRecord(t *testing.T) {
	t.Parallel()
	to := newNode(t, viaKafka, withLimits(limits.Limits{RecordBytes: 1000}))
	to.create(testTopic, 1)
	k, err := newKafkaSide(&Config{Silence: patience}, to.endpoint(), &outage{})
	check(t, err)
	defer k.close()

	var runs runBuilder
	runs.add(0, &record.Record{Value: make([]byte, 2000)})
	for offset := range int64(5 * roundRecords) {
		runs.add(1+offset, &record.Record{})
	}
	bt := &batch{lane: &lane{topic: topicInfo{name: testTopic}}}
	for _, r := range runs.finish() {
		bt.add(r)
	}
	// This stands in for franz-go's own sender, which may still be awake from the last round.
	ctx, stop := context.WithCancel(t.Context())
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stop()
	sender.Go(func() {
		for k.client.Flush(ctx) == nil && ctx.Err() == nil {
			runtime.Gosched()
		}
	})
	for range 3 { // the first round also has to find the topic
		k.send(t.Context(), []*batch{bt}, func(results []result) {
			if res := results[0]; res.outcome != refused || res.prefix != 0 {
				t.Fatalf("the result is %+v", res)
			}
		})
		if stored := to.contents(testTopic)[0]; len(stored) > 0 {
			t.Fatalf("%d records have overtaken the refused one", len(stored))
		}
	}
}
