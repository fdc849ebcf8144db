package settings

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
)

func TestNames(t *testing.T) {
	for name, ok := range map[string]bool{
		"orders": true, "A-z_0.9": true, "...": true, "_x": true, strings.Repeat("a", 200): true,
		"": false, ".": false, "..": false, "a/b": false, `a\b`: false, "a b": false, "é": false, "a\x00": false,
		"__offsets": false, strings.Repeat("a", 201): false,
	} {
		if err := CheckTopicName(name); (err == nil) != ok {
			t.Errorf("topic %q: %v", name, err)
		}
	}
	for name, ok := range map[string]bool{"billing": true, "../é 群": true, "": false, "a\nb": false, "\x1b[2J": false, "\xff": false} {
		if err := CheckGroupName(name); (err == nil) != ok {
			t.Errorf("group %q: %v", name, err)
		}
	}
}

func TestWith(t *testing.T) {
	want := Topic{3, Fast, 5, 4096, 1000, 1 << 20, 10, Reject, 1, Zstd}
	if got, err := Default().With(want.Values()...); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Default().With(Value{SegmentBytes, 4095}); !errcode.Is(err, errcode.Invalid) || !strings.Contains(err.Error(), "4 KiB") {
		t.Errorf("a small segment: %v", err)
	}
	if _, err := Default().With(Value{"colour", 1}); !errcode.Is(err, errcode.Unsupported) {
		t.Errorf("an unknown setting: %v", err)
	}
}

func TestSettingsThatAreOffAreNotListed(t *testing.T) {
	for _, v := range Default().Values() {
		if v.Name == DropFinished || v.Name == Compression {
			t.Errorf("%s is listed, which the first release takes for damage", v.Name)
		}
	}
}
