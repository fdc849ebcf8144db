package compat

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/test/testport"
)

// startKafka runs one node of Apache Kafka, and returns its two addresses. The second
// needs SCRAM, with the user "edge" and the password "tea".
func startKafka(t *testing.T) (address, withSCRAM string) {
	dir := t.TempDir()
	address = testport.Next()
	withSCRAM = testport.Next()
	properties := filepath.Join(dir, "server.properties")
	check(t, os.WriteFile(properties, fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%s,CONTROLLER://%s,SASL_PLAINTEXT://%[4]s
sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
controller.quorum.voters=1@%[2]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
log.dirs=%[3]s/data
log.retention.ms=-1
log.cleaner.dedupe.buffer.size=2000000
log.message.timestamp.after.max.ms=9223372036854775807
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=120000
`, address, testport.Next(), dir, withSCRAM), 0o600))
	run(t, "", java("kafka.tools.StorageTool", "format", "--cluster-id", "d2Vpci1jb21wYXQtdGVzdA", "--config", properties,
		"--add-scram", "SCRAM-SHA-256=[name=edge,password=tea]", "--add-scram", "SCRAM-SHA-512=[name=edge,password=tea]")...)
	start(t, func(ctx context.Context, j job) error {
		cmd := command(ctx, java("kafka.Kafka", properties)...)
		cmd.Stdout, cmd.Stderr, cmd.Cancel = j.out, j.log, func() error { return cmd.Process.Kill() }
		return cmd.Run()
	}, job{})
	client := franz(t, address)
	eventually(t, "Kafka is ready", func() bool { return client.Ping(deadline(t)) == nil })
	return address, withSCRAM
}

// keepProducing calls produce with 0, 1, 2 and so on, until the function that it returns is called.
func keepProducing(t *testing.T, produce func(i int) error) (stop func()) {
	const most = 100_000
	ctx, cancel := context.WithCancel(t.Context())
	var producer sync.WaitGroup
	producer.Go(func() {
		for i := 0; i < most && ctx.Err() == nil; i++ {
			if err := produce(i); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		producer.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// TestMigration follows docs/kafka.md: a topic and a group move out to a real Kafka and in
// again, while producers run.
func TestMigration(t *testing.T) {
	t.Parallel()
	need(t, "kafka")
	kafka, _ := startKafka(t)
	first, second := newBroker(t), newBroker(t)
	client := franz(t, kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	admin := kadm.NewClient(client)
	inKafka := func() (total int) {
		ends, _ := admin.ListEndOffsets(deadline(t), "orders") // the topic may not be there yet
		ends.Each(func(o kadm.ListedOffset) { total += int(max(o.Offset, 0)) })
		return total
	}
	resume := func(where, address string, unread []weir.Record) {
		consumer := franz(t, address, kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
		same(t, "the group in "+where, byPartition(fromFranz(poll(t, consumer, len(unread)))), unread)
		consumer.Close()
	}

	// Partition 0 starts at 10, so its offsets change in the copy.
	first.create("orders", 2)
	first.produce("orders", numbered("purged", 0, 10)...)
	_, err := first.PurgeTopic(deadline(t), "orders", weir.Purge{Before: weir.FromOffset(10), Partitions: []int{0}})
	check(t, err)
	first.produce("orders", numbered("early", 0, 100)...)
	first.produce("orders", numbered("early", 1, 100)...)
	first.produce("orders", awkward()...)
	for partition, offset := range []int64{10 + 30, 50} {
		_, err = first.SeekGroup(deadline(t), "billing", weir.Seek{Topic: "orders", Partitions: []int{partition}, To: weir.FromOffset(offset)})
		check(t, err)
	}

	out := weirCommand("forward", "orders", "-g", "out", "--from", first.native, "--to", "kafka://"+kafka)
	stopProducing := keepProducing(t, func(i int) error {
		_, err := first.Produce(t.Context(), "orders", weir.Record{Key: fmt.Append(nil, i), Value: []byte("to Weir")})
		return err
	})
	forwarder := launch(t, out...)
	eventually(t, "live records are in Kafka", func() bool { return inKafka() > 1000 })
	forwarder.stop()
	run(t, "", append(out, "-e", "--move-group", "billing")...)
	stopProducing()
	run(t, "", append(out, "-e")...)
	records := byPartition(fromWeir(first.all("orders")))
	same(t, "in Kafka", byPartition(fromFranz(poll(t, franz(t, kafka, kgo.ConsumeTopics("orders")), inKafka()))), records)
	resume("Kafka", kafka, skipping(records, 30, 50))

	var read kadm.Offsets
	read.AddOffset("orders", 0, 70, -1)
	read.AddOffset("orders", 1, 90, -1)
	check(t, admin.CommitAllOffsets(deadline(t), "billing", read))
	in := weirCommand("forward", "orders", "-g", "in", "--from", "kafka://"+kafka, "--to", second.native)
	stopProducing = keepProducing(t, func(i int) error {
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: int32(i % 2), Value: fmt.Append(nil, "to Kafka ", i)}).FirstErr()
	})
	second.create("orders", 2)
	forwarder = launch(t, in...)
	eventually(t, "live records are in Weir", func() bool { return len(second.all("orders")) > len(records)+100 })
	forwarder.stop()
	run(t, "", append(in, "-e", "--move-group", "billing")...)
	stopProducing()
	run(t, "", append(in, "-e")...)
	records = byPartition(fromFranz(poll(t, franz(t, kafka, kgo.ConsumeTopics("orders")), inKafka())))
	same(t, "back in Weir", byPartition(fromWeir(second.all("orders"))), records)
	resume("Weir", second.kafka, skipping(records, 70, 90))
}

func byPartition(records []weir.Record) []weir.Record {
	slices.SortStableFunc(records, func(a, b weir.Record) int { return *a.Partition - *b.Partition })
	return records
}

// skipping leaves out the first skip[p] records of each partition p.
func skipping(records []weir.Record, skip ...int) (rest []weir.Record) {
	for _, r := range records {
		skip[*r.Partition]--
		if skip[*r.Partition] < 0 {
			rest = append(rest, r)
		}
	}
	return rest
}
