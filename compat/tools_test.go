package compat

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// TestTools runs Kafka's own tools, each pair on a broker of its own.
func TestTools(t *testing.T) {
	t.Parallel()
	need(t, "kafka")
	pair := func(name string, test func(t *testing.T, b *broker, tool func(input, class, args string) string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBroker(t)
			test(t, b, func(input, class, args string) string {
				command := java("org.apache.kafka.tools."+class, "--bootstrap-server", b.kafka)
				return run(t, input, append(command, strings.Fields(args)...)...)
			})
		})
	}

	pair("console", func(t *testing.T, b *broker, tool func(_, _, _ string) string) {
		tool("one\ntwo\nthree\n", "ConsoleProducer", "--topic orders")
		printed := tool("", "consumer.ConsoleConsumer", "--topic orders --group billing --from-beginning --max-messages 2")
		matches(t, printed, `(?m)^one\ntwo\n`)
		matches(t, tool("", "consumer.group.ConsumerGroupCommand", "--timeout 120000 --describe --group billing"), `billing +orders +0 +2 +3 +1 `)
	})

	pair("lag", func(t *testing.T, b *broker, tool func(_, _, _ string) string) {
		b.produce("orders", numbered("order", 0, 5)...)
		start(t, kafkaGoConsume, job{address: b.kafka, topic: "orders", group: "billing"})
		b.awaitCommits("billing")
		owner := regexp.QuoteMeta(b.group("billing").Partitions[0].Owner)
		matches(t, tool("", "consumer.group.ConsumerGroupCommand", "--timeout 120000 --describe --group billing"), `billing +orders +0 +5 +5 +0 +`+owner+` +/127.0.0.1`)
		matches(t, tool("", "consumer.group.ConsumerGroupCommand", "--timeout 120000 --list"), `(?m)^billing$`)
	})

	pair("performance", func(t *testing.T, b *broker, tool func(_, _, _ string) string) {
		b.create("orders", 3)
		matches(t, tool("", "ProducerPerformance", "--topic orders --num-records 20000 --record-size 100 --throughput -1"), `(?m)^20000 records sent`)
		if got := len(b.all("orders")); got != 20000 {
			t.Fatalf("%d records are stored", got)
		}
		matches(t, tool("", "ConsumerPerformance", "--topic orders --num-records 20000 --timeout 120000"), `, 20000, `)
	})

	pair("verifiable", func(t *testing.T, b *broker, tool func(_, _, _ string) string) {
		const count = 1000
		matches(t, tool("", "VerifiableProducer", fmt.Sprint("--topic orders --max-messages ", count)), fmt.Sprintf(`"sent":%d,"acked":%[1]d`, count))
		printed := tool("", "VerifiableConsumer", fmt.Sprint("--topic orders --group-id billing --verbose --max-messages ", count))
		if got := strings.Count(printed, `"record_data"`); got != count {
			t.Fatalf("it got %d records", got)
		}
		matches(t, printed, fmt.Sprintf(`"offsets_committed".*"offset":%d\}.*"success":true`, count))
	})
}

func matches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("no match for %s in:\n%s", pattern, tail(text, 2000))
	}
}
