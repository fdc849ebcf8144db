package httpapi

import (
	"net/url"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/limits"
)

func TestALongWaitIsCutShort(t *testing.T) {
	for text, want := range map[string]time.Duration{"5s": 5 * time.Second, "1000h": limits.FetchWait} {
		q := query{values: url.Values{"wait": {text}}}
		if got := q.wait(); got != want || q.err != nil {
			t.Errorf("wait=%s waits for %v: %v", text, got, q.err)
		}
	}
}
