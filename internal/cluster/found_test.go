package cluster

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/test/testport"
)

func TestAnUnfinishedRecoveryAsksOnlyToBeRunAgain(t *testing.T) {
	place := Place{Dir: filepath.Join(t.TempDir(), "a"), Peer: testport.Next(), Logger: slog.New(slog.DiscardHandler)}
	text, err := Init(place)
	must(t, err)
	// A topic with no settings makes the recovery fail after it has begun.
	obstacle := filepath.Join(place.Dir, "topics", "0123456789abcdef-broken.topic")
	must(t, os.Mkdir(obstacle, 0o700))
	if _, err := Recover(place); err == nil {
		t.Fatal("the recovery got past a topic with no settings")
	}

	place.Join, place.Key = []string{place.Peer}, func() (JoinKey, error) { return ParseJoinKey(text) }
	if err := Settle(t.Context(), place); err == nil || errors.Is(err, ErrRetired) || !strings.Contains(err.Error(), "run it again") {
		t.Fatalf("a start with the flags for joining got: %v", err)
	}
	must(t, os.Remove(obstacle))
	_, err = Recover(place)
	must(t, err)
	must(t, Settle(t.Context(), place))
}
