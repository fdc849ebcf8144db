package compat

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/test/testport"
)

// startKafka runs one node of Apache Kafka, and returns its address.
func startKafka(t *testing.T) string {
	dir, address := t.TempDir(), testport.Next()
	properties := filepath.Join(dir, "server.properties")
	check(t, os.WriteFile(properties, fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%s,CONTROLLER://%s
controller.quorum.voters=1@%[2]s
controller.listener.names=CONTROLLER
log.dirs=%[3]s/data
log.retention.ms=-1
log.cleaner.dedupe.buffer.size=2000000
log.message.timestamp.after.max.ms=9223372036854775807
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=120000
`, address, testport.Next(), dir), 0o600))
	run(t, "", java("kafka.tools.StorageTool", "format", "--cluster-id", "d2Vpci1jb21wYXQtdGVzdA", "--config", properties)...)
	start(t, func(ctx context.Context, j job) error {
		cmd := command(ctx, java("kafka.Kafka", properties)...)
		cmd.Stdout, cmd.Stderr, cmd.Cancel = j.out, j.log, func() error { return cmd.Process.Kill() }
		return cmd.Run()
	}, job{})
	client := franz(t, address)
	eventually(t, "Kafka is ready", func() bool { return client.Ping(deadline(t)) == nil })
	return address
}

// TestMigration follows docs/kafka.md: a topic and a group move in from a real Kafka, and out again.
func TestMigration(t *testing.T) {
	t.Parallel()
	need(t, "kafka", "python")
	kafka, b := startKafka(t), newBroker(t)
	client := franz(t, kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	admin := kadm.NewClient(client)
	_, err := admin.CreateTopic(deadline(t), 2, 1, nil, "orders")
	check(t, err)
	records := awkward()
	half := len(records) / 2
	sent := toFranz("orders", slices.Concat(records[:10], records))
	for _, r := range sent[10+half:] {
		r.Partition = 1
	}
	check(t, client.ProduceSync(deadline(t), sent...).FirstErr())
	at := func(offsets ...int64) (o kadm.Offsets) {
		for p, offset := range offsets {
			o.AddOffset("orders", int32(p), offset, -1)
		}
		return o
	}
	// Partition 0 starts at 10 in Kafka, so its offsets change in the copy.
	deleted, err := admin.DeleteRecords(deadline(t), at(10))
	check(t, err)
	check(t, deleted.Error())
	eventually(t, "Kafka takes a commit", func() bool { return admin.CommitAllOffsets(deadline(t), "billing", at(10+30, 50)) == nil })

	run(t, "", python("python/copy_topic.py", kafka, b.kafka, "orders", "billing")...)
	same(t, "in Weir", byPartition(fromWeir(b.all("orders"))), records)
	resume := func(where, address string, unread []weir.Record) {
		consumer := franz(t, address, kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
		same(t, "the group in "+where, byPartition(fromFranz(poll(t, consumer, len(unread)))), unread)
		consumer.Close()
	}
	resume("Weir", b.kafka, slices.Concat(records[30:half], records[half+50:]))

	again := launch(t, python("python/copy_topic.py", b.kafka, kafka, "orders", "billing")...)
	<-again.done
	if again.err == nil || !strings.Contains(again.log.String(), "already has records") {
		t.Fatalf("a copy onto records ended with %v", again.err)
	}
	_, err = admin.DeleteTopic(deadline(t), "orders")
	check(t, err)
	eventually(t, "Kafka has deleted the topic", func() bool {
		topics, err := kadm.NewClient(franz(t, kafka)).ListTopics(deadline(t))
		return err == nil && !topics.Has("orders")
	})
	_, err = b.SeekGroup(deadline(t), "billing", weir.Seek{Topic: "orders", To: weir.FromOffset(70)})
	check(t, err)
	run(t, "", python("python/copy_topic.py", b.kafka, kafka, "orders", "billing")...)
	same(t, "in Kafka", byPartition(fromFranz(poll(t, franz(t, kafka, kgo.ConsumeTopics("orders")), len(records)))), records)
	resume("Kafka", kafka, slices.Concat(records[70:half], records[half+70:]))
}

func byPartition(records []weir.Record) []weir.Record {
	slices.SortStableFunc(records, func(a, b weir.Record) int { return *a.Partition - *b.Partition })
	return records
}
