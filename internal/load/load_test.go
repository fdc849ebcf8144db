package load

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

func startBroker(t *testing.T, defaults embedded.TopicDefaults) (dial func() (*weir.Client, error), client *weir.Client) {
	t.Helper()
	b, err := embedded.Start(embedded.Config{Dir: t.TempDir(), Topics: defaults, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	dial = func() (*weir.Client, error) { return weir.Dial(t.Context(), b.Addr()) }
	if client, err = dial(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, err := range []error{client.Close(), b.Close()} {
			if err != nil {
				t.Error(err)
			}
		}
	})
	return dial, client
}

func TestRun(t *testing.T) {
	// A default capacity must not cost the scratch topic its records.
	dial, client := startBroker(t, embedded.TopicDefaults{Capacity: 1})
	for _, size := range []int{0, 3, 100} {
		w := Workload{Durability: "sync", Connections: 3, Batch: 5, ValueBytes: size, Partitions: 2, Keyed: size == 3, Duration: 20 * time.Millisecond}
		r, err := Run(t.Context(), dial, w)
		if err != nil {
			t.Fatal(err)
		}
		if r.Records < 15 || r.Records%5 != 0 || r.Producing < w.Duration || r.P50 <= 0 || r.P50 > r.P99 || r.P99 > r.Max {
			t.Errorf("implausible: %+v", r)
		}
	}
	if topics, err := client.ListTopics(t.Context()); err != nil || len(topics) > 0 {
		t.Errorf("left behind: %v, %v", topics, err)
	}
}

func TestReadBackCatchesAWrongTopic(t *testing.T) {
	_, client := startBroker(t, embedded.TopicDefaults{})
	acknowledged := []string{"0000000a-filler", "0000000b-filler", "0000000c-filler"}
	for topic, stored := range map[string][]string{
		"same":     acknowledged,
		"lost":     acknowledged[:2],
		"repeated": {acknowledged[1], acknowledged[1], acknowledged[1]},
		"altered":  {acknowledged[0], acknowledged[1], "0000000c-fiLler"},
	} {
		r := &run{topic: topic, filler: []byte("........-filler")}
		for _, value := range acknowledged {
			r.Records, r.sum = r.Records+1, r.sum+digest([]byte(value))
		}
		for _, value := range stored {
			if _, err := client.Produce(t.Context(), topic, weir.Record{Value: []byte(value)}); err != nil {
				t.Fatal(err)
			}
		}
		err := r.readBack(t.Context(), client)
		if caught := err != nil && strings.Contains(err.Error(), "not"); caught == (topic == "same") {
			t.Errorf("%s: %v", topic, err)
		}
	}
}
