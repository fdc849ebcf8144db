package cli

import (
	"fmt"
	"testing"
)

func FuzzSeekTarget(f *testing.F) {
	for _, seed := range []string{"+1", " +1,000 ", "+", "+-1", "++1", "+99999999999999999999", "end", "@-2h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var target, again seekTarget
		if target.Set(text) != nil || !target.relative {
			return
		}
		err := again.Set(fmt.Sprint("+", target.skip))
		if err != nil || target.skip < 0 || again.skip != target.skip {
			t.Errorf("%q was read as +%d, and that as +%d: %v", text, target.skip, again.skip, err)
		}
	})
}
