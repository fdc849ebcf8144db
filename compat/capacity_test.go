package compat

import (
	"strings"
	"testing"

	"github.com/weirmq/weir"
)

// tunedProducer is confluent-kafka with these settings, each NAME=VALUE.
func tunedProducer(settings ...string) program {
	return external(func(j job) []string {
		return append(python("python/tuned_producer.py", j.address, j.topic), settings...)
	})
}

// librdkafka does not split a batch, and by default puts up to 10,000 records in one.
func TestLibrdkafkaSendsBatchesAboveATopicsCapacity(t *testing.T) {
	t.Parallel()
	need(t, "python")
	const count = 3000
	b := newBroker(t)
	b.create("jobs", 1, weir.Capacity(1000), weir.WhenFull("reject"))
	j := job{address: b.kafka, topic: "jobs"}
	oneBatch := tunedProducer("linger.ms=10000") // however slow the machine is

	first := start(t, oneBatch, j)
	first.send("first", count)
	first.finish()

	second := start(t, oneBatch, j)
	second.send("second", count)
	eventually(t, "the second batch is refused", func() bool { return strings.Contains(b.log.String(), "topic full") })
	if stored := len(b.all(j.topic)); stored != count {
		t.Fatalf("%d records are stored while the first batch is unread", stored)
	}

	_, err := b.SeekGroup(deadline(t), "workers", weir.Seek{Topic: j.topic, To: weir.FromOffset(count)})
	check(t, err)
	second.finish()
	unread := b.all(j.topic)
	if len(unread) != count || string(unread[0].Value) != "second-0" {
		t.Fatalf("the topic holds %d records, and should hold just the second batch", len(unread))
	}
}
