package compat

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// guardedBroker has a token for each right, under that right's name. Its own client is an admin.
type guardedBroker struct {
	*broker
	tokens map[string]string
}

func newGuardedBroker(t *testing.T) *guardedBroker {
	t.Helper()
	file := filepath.Join(t.TempDir(), "tokens")
	tokens := map[string]string{}
	for _, right := range []string{"produce", "consume", "admin"} {
		tokens[right] = strings.TrimSpace(run(t, "", weirCommand("token", "create", right, "--rights", right, "--tokens", file)...))
	}
	b := serve(t, t.TempDir(), "--tokens", file)
	client, err := weir.Dial(deadline(t), b.native, weir.Token(tokens["admin"]), weir.RetryFor(patience), weir.Logger(slog.New(slog.DiscardHandler)))
	check(t, err)
	b.Client = client
	return &guardedBroker{b, tokens}
}

// expectTopic checks how many partitions "orders" has, its retention, and where its first partition starts.
func (b *guardedBroker) expectTopic(partitions int, retention time.Duration, start int64) {
	b.t.Helper()
	info, ranges, err := b.DescribeTopic(deadline(b.t), "orders")
	check(b.t, err)
	if info.Partitions != partitions || info.Retention != retention || ranges[0].Start != start {
		b.t.Fatalf("want %d partitions, a retention of %v and a start of %d, and got %+v with %+v", partitions, retention, start, info, ranges)
	}
}

// expectLag checks how far the group "billing" is behind in its first partition.
func (b *guardedBroker) expectLag(lag int64) {
	b.t.Helper()
	partitions := b.group("billing").Partitions
	if len(partitions) == 0 || partitions[0].Lag != lag {
		b.t.Fatalf("want a lag of %d, and got %+v", lag, partitions)
	}
}

func (b *guardedBroker) expectNoTopics() {
	b.t.Helper()
	topics, err := b.ListTopics(deadline(b.t))
	check(b.t, err)
	if len(topics) > 0 {
		b.t.Fatalf("there are topics: %+v", topics)
	}
}
