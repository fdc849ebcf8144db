package compat

import (
	"context"
	"testing"

	"github.com/weirmq/weir"
)

// TestMixedGroup has a cooperative, an eager and a native member share a group.
func TestMixedGroup(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.create("orders", 6)
	j := job{address: b.kafka, topic: "orders", group: "billing"}
	native := func(ctx context.Context, j job) error {
		return b.Consume(ctx, j.group, []string{j.topic}, func(_ context.Context, m weir.Message) error {
			j.print(m.Partition, m.Value)
			return nil
		})
	}
	producer := start(t, franzProduce, j)
	var members []*running
	for _, kind := range []struct {
		name    string
		consume program
	}{{"native", native}, {"cooperative", franzConsume}, {"eager", saramaConsume}} {
		members = append(members, start(t, kind.consume, j))
		eventually(t, kind.name+" has joined", func() bool { return len(b.group(j.group).Members) == len(members) })
		awaitFlow(t, "joining-"+kind.name, producer, 6/len(members), members...)
	}
	producer.send("shared", batch)
	exactlyOnce(t, awaitBatch(t, "shared", members...))
	for i, m := range members {
		if _, partitions := received("shared", m); len(partitions) != 2 {
			t.Fatalf("member %d of 3 read partitions %v of 6", i, partitions)
		}
	}

	b.awaitCommits(j.group)
	members[1].stop()
	members[2].stop()
	producer.send("inherited", batch)
	exactlyOnce(t, awaitBatch(t, "inherited", members[0]))
	exactlyOnce(t, awaitBatch(t, "shared", members...))
}
