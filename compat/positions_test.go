package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
)

// begun starts a member of a group that is at the start of topic "orders", and waits until it has committed five records.
func begun(t *testing.T, b *broker, consume program) *running {
	t.Helper()
	b.produce("orders", numbered("old", 0, 5)...)
	_, err := b.SeekGroup(deadline(t), "billing", weir.Seek{Topic: "orders", To: weir.FromStart()})
	check(t, err)
	consumer := start(t, consume, job{address: b.kafka, topic: "orders", group: "billing"})
	b.awaitCommits("billing")
	return consumer
}

func TestATopicIsMadeAgainUnderAMember(t *testing.T) {
	eachDriver(t, func(t *testing.T, d driver) {
		b := newBroker(t)
		consumer := begun(t, b, d.consume)
		check(t, b.DeleteTopic(deadline(t), "orders"))
		b.create("orders", 1)
		b.dial() // so that it knows the new topic
		b.produce("orders", numbered("new", 0, 8)...)
		eventually(t, "the group has read the new topic", func() bool {
			partitions := b.group("billing").Partitions
			return len(partitions) == 1 && partitions[0].Committed == 8
		})
		consumer.stop()
		var want strings.Builder
		for i := range 8 {
			fmt.Fprintf(&want, "0 new-%d\n", i)
		}
		if _, got, _ := strings.Cut(consumer.out.String(), "old-4\n"); got != want.String() {
			t.Fatalf("it got\n%s", got)
		}
	})
}

func kcatMember(settings ...string) program {
	return external(func(j job) []string {
		args := []string{"kcat", "-b", j.address, "-u", "-f", `%p %s\n`, "-G", j.group}
		for _, setting := range settings {
			args = append(args, "-X", setting)
		}
		return append(args, j.topic)
	})
}

// The session is longer than any wait here, so the second can read only by taking the first one's place.
func TestAStaticMemberResumesAtOnce(t *testing.T) {
	t.Parallel()
	need(t, "kcat")
	b := newBroker(t)
	static := kcatMember("group.instance.id=w1", "session.timeout.ms=290000")
	begun(t, b, static).stop()
	if members := b.group("billing").Members; len(members) != 1 {
		t.Fatalf("a static member that has stopped leaves the members %v", members)
	}
	b.produce("orders", numbered("later", 0, batch)...)
	exactlyOnce(t, awaitBatch(t, "later", start(t, static, job{address: b.kafka, topic: "orders", group: "billing"})))
}

func TestAStaticMemberOfFranz(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	for range 2 {
		b.produce("orders", numbered("order", 0, 1)...)
		client := franz(t, b.kafka, kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.InstanceID("w1"), kgo.SessionTimeout(2*patience))
		check(t, client.CommitRecords(deadline(t), poll(t, client, 1)...))
		client.Close()
	}
	b.awaitCommits("billing")
}

func TestAGroupThatStartsAtTheEndHasNoLag(t *testing.T) {
	t.Parallel()
	need(t, "kcat")
	b := newBroker(t)
	b.create("orders", 2)
	b.produce("orders", numbered("history", 1, batch)...)
	consumer := start(t, kcatMember(), job{address: b.kafka, topic: "orders", group: "billing"})
	eventually(t, "it is at both ends", func() bool { return strings.Count(consumer.log.String(), "Reached end") == 2 })
	b.produce("orders", numbered("live", 0, 1)...)
	b.awaitCommits("billing")
	consumer.stop()
	b.awaitCommits("billing")
}

func TestWhatARingDropsUnderAMemberIsMissed(t *testing.T) {
	eachDriver(t, func(t *testing.T, d driver) {
		b := newBroker(t)
		b.create("orders", 1, weir.Capacity(10))
		begun(t, b, d.consume)
		flood := franz(t, b.kafka, kgo.ManualFlushing()) // in one batch, of which ten records are kept
		for _, r := range toFranz("orders", numbered("flood", 0, 100)) {
			flood.Produce(deadline(t), r, nil)
		}
		check(t, flood.Flush(deadline(t)))
		eventually(t, "the group has missed 90", func() bool { return b.group("billing").Partitions[0].Missed == 90 })
	})
}
