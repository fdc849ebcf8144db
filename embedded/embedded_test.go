package embedded_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/weirmq/weir/embedded"
)

func TestAFailedStartNamesItsCauseAndHoldsNothing(t *testing.T) {
	quiet, busy, dir := slog.New(slog.DiscardHandler), t.TempDir(), t.TempDir()
	running, err := embedded.Start(embedded.Config{Dir: busy, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	for cause, cfg := range map[string]embedded.Config{
		"no data directory":  {},
		"locked":             {Dir: busy},
		running.Addr():       {Dir: dir, Listen: running.Addr()},
		"durability must be": {Dir: dir, Topics: embedded.TopicDefaults{Durability: "safe"}},
		"max-record-bytes":   {Dir: dir, MaxRecordBytes: 1 << 30},
	} {
		cfg.Logger = quiet
		if _, err := embedded.Start(cfg); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want an error with %q, got %v", cause, err)
		}
	}
	after, err := embedded.Start(embedded.Config{Dir: dir, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range []*embedded.Broker{running, after, after} {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
		<-b.Done()
		if b.Err() != nil {
			t.Error(b.Err())
		}
	}
}
