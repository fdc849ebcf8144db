package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// tool runs one of Kafka's tools with the token for a right, and returns all that it printed.
// Some tools exit with 0 after a refusal, so the tests go by what is printed and what changes.
func (b *guardedBroker) tool(right, class, args string) string {
	b.t.Helper()
	properties := filepath.Join(b.t.TempDir(), "client.properties")
	check(b.t, os.WriteFile(properties, fmt.Appendf(nil, `security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="weir" password="%s";
`, b.tokens[right]), 0o600))
	line := append(java(class, "--bootstrap-server", b.kafka, "--command-config", properties), strings.Fields(args)...)
	printed, err := command(deadline(b.t), line...).CombinedOutput()
	if err != nil && !strings.Contains(string(printed), "AuthorizationException") {
		b.t.Fatalf("%s %s: %v\n%s", class, args, err, printed)
	}
	return string(printed)
}

func TestAdminTools(t *testing.T) {
	t.Parallel()
	need(t, "kafka")
	const refused = "AuthorizationException"
	each := func(name string, test func(t *testing.T, b *guardedBroker)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newGuardedBroker(t))
		})
	}

	each("kafka-topics", func(t *testing.T, b *guardedBroker) {
		const class = "org.apache.kafka.tools.TopicCommand"
		b.tool("admin", class, "--create --topic orders --partitions 2 --config retention.ms=3600000 --config min.insync.replicas=1")
		matches(t, b.tool("consume", class, "--describe --topic orders"), `PartitionCount: 2\s+ReplicationFactor: 1\s+Configs: retention.ms=3600000\n`)
		b.tool("admin", class, "--alter --topic orders --partitions 3")
		matches(t, b.tool("consume", class, "--delete --topic orders"), refused)
		b.expectTopic(3, time.Hour, 0)
		b.tool("admin", class, "--delete --topic orders")
		b.expectNoTopics()
	})

	each("kafka-configs", func(t *testing.T, b *guardedBroker) {
		const class = "org.apache.kafka.tools.ConfigCommand"
		b.create("orders", 1)
		b.tool("admin", class, "--alter --topic orders --add-config retention.ms=3600000")
		matches(t, b.tool("produce", class, "--describe --topic orders"), `retention.ms=3600000 `)
		matches(t, b.tool("produce", class, "--describe --broker 1 --all"), `num.partitions=1 `)
		matches(t, b.tool("produce", class, "--alter --topic orders --delete-config retention.ms"), refused)
		b.expectTopic(1, time.Hour, 0)
		b.tool("admin", class, "--alter --topic orders --delete-config retention.ms")
		b.expectTopic(1, 0, 0)
	})

	each("kafka-delete-records", func(t *testing.T, b *guardedBroker) {
		const class = "org.apache.kafka.tools.DeleteRecordsCommand"
		b.produce("orders", numbered("order", 0, 5)...)
		offsets := filepath.Join(t.TempDir(), "offsets.json")
		check(t, os.WriteFile(offsets, []byte(`{"version": 1, "partitions": [{"topic": "orders", "partition": 0, "offset": 3}]}`), 0o600))
		matches(t, b.tool("consume", class, "--offset-json-file "+offsets), refused)
		b.expectTopic(1, 0, 0)
		matches(t, b.tool("admin", class, "--offset-json-file "+offsets), `low_watermark: 3`)
		b.expectTopic(1, 0, 3)
		matches(t, b.log.String(), `a client purged a topic.* records=3 .*token=admin`)
	})

	each("kafka-consumer-groups", func(t *testing.T, b *guardedBroker) {
		const class = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
		const reset = "--timeout 120000 --reset-offsets --group billing --topic orders --execute "
		b.produce("orders", numbered("order", 0, 5)...)
		b.tool("consume", class, reset+"--to-offset 2")
		matches(t, b.tool("produce", class, reset+"--to-latest"), refused)
		b.expectLag(3)
		b.tool("consume", class, reset+"--to-earliest")
		b.expectLag(5)
	})
}
