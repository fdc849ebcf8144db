package compat

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir"
)

func TestAStatelessQuixApplicationRuns(t *testing.T) {
	t.Parallel()
	need(t, "quix")
	const group = "quixstreams-default"
	b := newBroker(t)
	script, err := filepath.Abs("quix/shout.py")
	check(t, err)
	// Even a stateless application makes a directory for state where it runs.
	app := launch(t, "env", "-C", t.TempDir(), installed("quix", "bin", "python"), script, b.kafka)
	eventually(t, "the application has made its topics and joined", func() bool { return len(b.group(group).Members) == 1 })

	// By default it skips what came before it was ready.
	eventually(t, "records flow", func() bool {
		b.produce("words", weir.Record{Value: []byte(`{"word":"ready"}`)})
		return len(b.all("shouts")) > 0
	})
	var words []weir.Record
	var want []string
	for i := range batch {
		words = append(words, weir.Record{Value: fmt.Appendf(nil, `{"word":"tea-%d"}`, i)})
		want = append(want, fmt.Sprintf(`{"word":"TEA-%d"}`, i))
	}
	b.produce("words", words...)
	b.awaitCommits(group)
	app.stop()

	var got []string
	for _, m := range b.all("shouts") {
		if !strings.Contains(string(m.Value), "READY") {
			got = append(got, string(m.Value))
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the application wrote %v", got)
	}
}
