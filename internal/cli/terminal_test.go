package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/recordtext"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain é 世界 \ "`:     `plain é 世界 \ "`,
		"a\tb\r\n":           `a\tb\r\n`,
		"\x1b]0;title\a\x7f": `\x1b]0;title\x07\x7f`,
		"\u009b2J\u202eabc":  `\u009b2J\u202eabc`,
		"\x9b\xff\ufffd":     `\x9b\xff` + "\ufffd",
	} {
		if got := escape(text); got != want {
			t.Errorf("escape(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestListingsAreSafeOnATerminal(t *testing.T) {
	const hostile = "a\u009b\u202e\tb"
	var out strings.Builder
	cmd := new(cobra.Command)
	cmd.SetOut(&out)

	rows := newTable("NAME", "OWNER", "LAG")
	rows.row(hostile, "", 7)
	want := "NAME              OWNER  LAG\n" + `a\u009b\u202e\tb  -      7` + "\n"
	if err := rows.print(cmd); err != nil || out.String() != want {
		t.Errorf("got %v and\n%swant\n%s", err, &out, want)
	}

	out.Reset()
	if err := printJSON(cmd, hostile); err != nil {
		t.Fatal(err)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != hostile {
		t.Errorf("%s came back as %q, %v", &out, back, err)
	}
	if strings.ContainsFunc(strings.TrimSpace(out.String()), recordtext.UnsafeRune) {
		t.Errorf("%q is not safe to show", &out)
	}
}
