package compat

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
)

// TestForwardWithKafka covers what Weir's own Kafka listener cannot stand in for.
func TestForwardWithKafka(t *testing.T) {
	t.Parallel()
	need(t, "kafka")
	kafka, withSCRAM := startKafka(t)
	t.Run("SCRAM", func(t *testing.T) { logsInWithSCRAM(t, withSCRAM) })
	for name, test := range map[string]func(*testing.T, string){
		"transactions": forwardsOnlyCommittedRecords,
		"refusals":     setsAsideWhatKafkaRefuses,
		"headers":      setsAsideWhatWeirRefuses,
		"itself":       refusesToForwardIntoItself,
	} {
		t.Run(name, func(t *testing.T) { test(t, kafka) })
	}
}

func createInKafka(t *testing.T, kafka, topic string, configs map[string]*string) {
	t.Helper()
	_, err := kadm.NewClient(franz(t, kafka)).CreateTopic(deadline(t), 1, 1, configs, topic)
	check(t, err)
}

func wantValues(t *testing.T, records []weir.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the values are %.100q, want %.100q", got, want)
	}
}

func forwardFails(t *testing.T, want string, command ...string) {
	t.Helper()
	r := launch(t, command...)
	select {
	case <-r.done:
	case <-deadline(t).Done():
		t.Fatal("the forwarder did not end")
	}
	if r.err == nil || !strings.Contains(r.log.String(), want) {
		t.Fatalf("the forwarder ended with %v, want %q", r.err, want)
	}
}

func forwardsOnlyCommittedRecords(t *testing.T, kafka string) {
	b := newBroker(t)
	createInKafka(t, kafka, "payments", nil)
	producer := franz(t, kafka, kgo.TransactionalID("till"), kgo.DefaultProduceTopic("payments"))
	begin := func(value string) {
		check(t, producer.BeginTransaction())
		check(t, producer.ProduceSync(deadline(t), kgo.StringRecord(value)).FirstErr())
	}
	for _, value := range []string{"first", "aborted", "second", "aborted"} {
		begin(value)
		check(t, producer.EndTransaction(deadline(t), value != "aborted"))
	}
	begin("open")
	admin := kadm.NewClient(franz(t, kafka))
	eventually(t, "four transactions have ended", func() bool {
		stable, err := admin.ListCommittedOffsets(deadline(t), "payments")
		return err == nil && stable["payments"][0].Offset == 8
	})
	var read kadm.Offsets
	read.AddOffset("payments", 0, 1, -1)
	check(t, admin.CommitAllOffsets(deadline(t), "books", read))

	run(t, "", weirCommand("forward", "payments", "-g", "in", "--from", "kafka://"+kafka, "--to", b.native, "-e", "--move-group", "books")...)
	wantValues(t, fromWeir(b.all("payments")), "first", "second")
	if got := b.group("books").Partitions[0].Committed; got != 1 {
		t.Errorf("the group is at %d, and has read one record", got)
	}
	check(t, producer.EndTransaction(deadline(t), kgo.TryAbort))
}

// A compacted topic takes no record without a key, which only Kafka itself can tell.
func setsAsideWhatKafkaRefuses(t *testing.T, kafka string) {
	b := newBroker(t)
	createInKafka(t, kafka, "latest", map[string]*string{"cleanup.policy": new("compact"), "max.message.bytes": new("2000")})
	records := numbered("state", 0, 1000)
	for i := range records {
		records[i].Key = records[i].Value
	}
	records[400].Key = nil
	records[700].Value = bytes.Repeat([]byte("x"), 3000)
	b.produce("latest", records...)
	records = fromWeir(b.all("latest"))

	out := weirCommand("forward", "latest", "-g", "out", "--from", b.native, "--to", "kafka://"+kafka, "-e")
	forwardFails(t, `topic "latest" partition 0 offset 400`, out...)
	run(t, "", append(out, "--dead-letter", "dead")...)
	got := fromFranz(poll(t, franz(t, kafka, kgo.ConsumeTopics("latest")), len(records)-2))
	same(t, "in Kafka", got, slices.Concat(records[:400], records[401:700], records[701:]))
	wantValues(t, fromWeir(b.all("dead")), string(records[400].Value), string(records[700].Value))
}

func setsAsideWhatWeirRefuses(t *testing.T, kafka string) {
	b := newBroker(t)
	createInKafka(t, kafka, "traced", nil)
	crowded := &kgo.Record{Value: []byte("crowded"), Headers: make([]kgo.RecordHeader, limits.Headers+1)}
	producer := franz(t, kafka, kgo.DefaultProduceTopic("traced"))
	check(t, producer.ProduceSync(deadline(t), kgo.StringRecord("before"), crowded, kgo.StringRecord("after")).FirstErr())

	run(t, "", weirCommand("forward", "traced", "-g", "in", "--from", "kafka://"+kafka, "--to", b.native, "-e", "--dead-letter", "traced.dead")...)
	wantValues(t, fromWeir(b.all("traced")), "before", "after")
	wantValues(t, fromFranz(poll(t, franz(t, kafka, kgo.ConsumeTopics("traced.dead")), 1)), "crowded")
}

func refusesToForwardIntoItself(t *testing.T, kafka string) {
	createInKafka(t, kafka, "loop", nil)
	byName := strings.Replace(kafka, "127.0.0.1", "localhost", 1)
	forwardFails(t, "into itself", weirCommand("forward", "loop", "-g", "loop", "--from", "kafka://"+kafka, "--to", "kafka://"+byName)...)
}

func logsInWithSCRAM(t *testing.T, kafka string) {
	b := newBroker(t)
	b.produce("secret", weir.Record{Value: []byte("there and back")})
	out := weirCommand("forward", "secret", "-g", "out", "--from", b.native, "-e",
		"--to", "kafka://"+kafka, "--to-sasl", "scram-sha-512", "--to-sasl-user", "edge")
	forwardFails(t, "SASL_AUTHENTICATION_FAILED", append(out, "--to-token", "coffee")...)
	run(t, "", append(out, "--to-token", "tea")...)
	run(t, "", weirCommand("forward", "secret", "-g", "in", "--to", b.native, "--prefix", "back.", "-e",
		"--from", "kafka://"+kafka, "--sasl", "scram-sha-256", "--sasl-user", "edge", "--token", "tea")...)
	wantValues(t, fromWeir(b.all("back.secret")), "there and back")
}
