package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TestAdminCodesAreKafkas asks Weir and a real Kafka the same questions, and expects the same codes.
func TestAdminCodesAreKafkas(t *testing.T) {
	t.Parallel()
	need(t, "kafka")
	address, _ := startKafka(t)
	kafka := franz(t, address)
	weir := franz(t, newBroker(t).kafka)
	for _, client := range []*kgo.Client{kafka, weir} {
		eventually(t, "the topic is made", func() bool {
			codesOf(t, client, creation(newTopic("orders", 1, 1)))
			return client.ProduceSync(deadline(t), &kgo.Record{Topic: "orders"}).FirstErr() == nil
		})
		eventually(t, "groups have a coordinator", func() bool {
			codesOf(t, client, &kmsg.FindCoordinatorRequest{CoordinatorKey: "missing", CoordinatorKeys: []string{"missing"}})
			return codesOf(t, client, &kmsg.DeleteGroupsRequest{Groups: []string{"missing"}}) == "ErrorCode:69" // GROUP_ID_NOT_FOUND
		})
	}
	for _, q := range adminQuestions() {
		want := codesOf(t, kafka, q.request)
		got := codesOf(t, weir, q.request)
		if got != want {
			t.Errorf("%s, %s: Weir answers %s, and Kafka %s", kmsg.NameForKey(q.request.Key()), q.about, got, want)
		}
	}
}

var codeField = regexp.MustCompile(`(ErrorCode|LowWatermark):-?\d+`)

// codesOf returns the codes in a broker's reply, sorted. The request goes as it is, with no retry.
func codesOf(t *testing.T, client *kgo.Client, request kmsg.Request) string {
	t.Helper()
	reply, err := client.SeedBrokers()[0].Request(deadline(t), request)
	check(t, err)
	codes := codeField.FindAllString(fmt.Sprintf("%+v", reply), -1)
	slices.Sort(codes)
	return strings.Join(codes, " ")
}

type question struct {
	about   string
	request kmsg.Request
}

// adminQuestions follow one another, and begin with one record in the topic "orders".
// None alters the same resource twice, since Kafka never answers such an AlterConfigs.
func adminQuestions() []question {
	const (
		topic    = kmsg.ConfigResourceTypeTopic
		broker   = kmsg.ConfigResourceTypeBroker
		set      = kmsg.IncrementalAlterConfigOpSet
		remove   = kmsg.IncrementalAlterConfigOpDelete
		add      = kmsg.IncrementalAlterConfigOpAppend
		subtract = kmsg.IncrementalAlterConfigOpSubtract
	)
	validated := creation(newTopic("validated", 1, 1), newTopic("orders", 1, 1))
	validated.ValidateOnly = true
	validatedGrowth := growth(2, nil, "orders")
	validatedGrowth.ValidateOnly = true
	return []question{
		{"twice", creation(newTopic("twice", 1, 1), newTopic("once", 1, 1), newTopic("twice", 1, 1))},
		{"one that exists", creation(newTopic("orders", 1, 1))},
		{"bad names", creation(newTopic("a/b", 1, 1), newTopic("", 1, 1), newTopic("..", 1, 1))},
		{"no partitions", creation(newTopic("new", 0, 1))},
		{"no replicas", creation(newTopic("new", 1, 0))},
		{"three replicas", creation(newTopic("new", 1, 3))},
		{"an unknown config", creation(newTopic("new", 1, 1, "colour=red"))},
		{"a bad value", creation(newTopic("new", 1, 1, "retention.ms=7d"))},
		{"satisfied configs", creation(newTopic("satisfied", 1, 1, "min.insync.replicas=1", "message.timestamp.type=CreateTime"))},
		{"a list of replicas", creation(placed(newTopic("placed", -1, -1), 0, 1))},
		{"a list and a count", creation(placed(newTopic("new", 1, 1), 0, 1))},
		{"a list with a gap", creation(placed(newTopic("new", -1, -1), 1, 1))},
		{"another broker", creation(placed(newTopic("new", -1, -1), 0, 2))},
		{"validate only", validated},

		{"twice", deletion("once", "once")},
		{"ones that were never made", deletion("twice", "validated", "new")},
		{"a bad name", deletion("a/b")},
		{"one that exists", deletion("once")},

		{"a topic", description(topic, "orders")},
		{"an unknown topic", description(topic, "missing")},
		{"a bad name", description(topic, "a/b")},
		{"the broker", description(broker, "1")},
		{"every broker", description(broker, "")},
		{"another broker", description(broker, "2")},
		{"a broker that is no number", description(broker, "one")},

		{"a topic", replacement("orders", "retention.ms=1000000000")},
		{"a config twice", replacement("orders", "retention.ms=1", "retention.ms=2")},
		{"no value", replacement("orders", "retention.ms")},
		{"an unknown topic", replacement("missing", "retention.ms=1")},
		{"a bad name", replacement("a/b", "retention.ms=1")},
		{"an unknown config", replacement("orders", "colour=red")},
		{"a bad value", replacement("orders", "segment.bytes=1")},

		{"a topic", increment(set, "orders", "retention.ms=2000000000")},
		{"a config twice", increment(set, "orders", "retention.ms=1", "retention.ms=2")},
		{"no value", increment(set, "orders", "retention.ms")},
		{"an unknown topic", increment(set, "missing", "retention.ms=1")},
		{"a bad name", increment(set, "a/b", "retention.ms=1")},
		{"an unknown config", increment(set, "orders", "colour=red")},
		{"a deletion", increment(remove, "orders", "retention.ms")},
		{"deleting an unknown config", increment(remove, "orders", "colour")},
		{"adding to a number", increment(add, "orders", "retention.ms=1")},
		{"adding to a list", increment(add, "orders", "cleanup.policy=delete")},
		{"taking from a list", increment(subtract, "orders", "cleanup.policy=compact")},

		{"twice", growth(2, nil, "orders", "orders")},
		{"an unknown topic", growth(2, nil, "missing")},
		{"a bad name", growth(2, nil, "a/b")},
		{"as many", growth(1, nil, "orders")},
		{"fewer", growth(0, nil, "orders")},
		{"too few replicas", growth(3, []int32{1}, "orders")},
		{"another broker", growth(2, []int32{2}, "orders")},
		{"validate only", validatedGrowth},
		{"a list of replicas", growth(2, []int32{1}, "orders")},

		{"an unknown topic", truncation("missing", 0, 0)},
		{"a bad name", truncation("a/b", 0, 0)},
		{"an unknown partition", truncation("orders", 9, 0)},
		{"past the end", truncation("orders", 0, 2)},
		{"a negative offset", truncation("orders", 0, -2)},
		{"a partition twice", truncation("orders", 0, 1, 0)},
		{"to the end", truncation("orders", 0, -1)},
		{"before the start", truncation("orders", 0, 0)},

		{"twice", &kmsg.DeleteGroupsRequest{Groups: []string{"missing", "missing"}}},
		{"no name", &kmsg.DeleteGroupsRequest{Groups: []string{""}}},
	}
}
