package wire

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

func TestALongListOfErrorsIsEncodedWithNoGarbage(t *testing.T) {
	failure := errcode.New(errcode.Invalid, "%s", strings.Repeat("x", 100))
	for _, m := range []Message{
		&Produced{Results: slices.Repeat([]ProduceResult{{Err: failure}}, limits.ListLength)},
		&Committed{Errs: slices.Repeat([]*errcode.Error{failure}, limits.ListLength)},
		&Topics{Topics: slices.Repeat([]Topic{{Name: "t", Err: failure}}, limits.ListLength)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		body := Append(nil, m)
		runtime.ReadMemStats(&after)
		// The race detector's build allocates twice for slices.Grow.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(len(body))*5/2 {
			t.Errorf("%T: %d bytes were allocated for %d", m, allocated, len(body))
		}
		if again := blank(m); Decode(body, again) != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%T did not come back as it went", m)
		}
	}
}
