//go:build unix

package released

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/forward"
	"github.com/weirmq/weir/test/testport"
)

func TestForwardToAndFromTheReleasedBroker(t *testing.T) {
	old := testport.Next()
	serve := exec.Command(releasedBinary(t), "serve", "--data", t.TempDir(), "--listen", old, "--metrics", "off", "--durability", "fast")
	check(t, serve.Start())
	defer func() {
		check(t, serve.Process.Kill())
		_ = serve.Wait() // it was killed
	}()
	b, err := embedded.Start(embedded.Config{Dir: t.TempDir(), Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()
	c, err := weir.Dial(t.Context(), b.Addr())
	check(t, err)
	defer func() { check(t, c.Close()) }()
	records := make([]weir.Record, 10_000)
	for i := range records {
		records[i].Value = fmt.Append(nil, i)
	}
	_, err = c.Produce(t.Context(), "readings", records...)
	check(t, err)

	send := func(from, to, prefix string) {
		config := forward.Config{Topics: []string{"readings"}, Group: "up", Prefix: prefix, UntilEnd: true, Note: func(text string) { t.Log(text) }}
		config.From.Hosts = []string{from}
		config.To.Hosts = []string{to}
		check(t, forward.Run(t.Context(), config))
	}
	send(b.Addr(), old, "")
	send(old, b.Addr(), "back.")

	count := 0
	for m, err := range c.Read(t.Context(), "back.readings", weir.UntilEnd()) {
		check(t, err)
		if string(m.Value) != fmt.Sprint(count) {
			t.Fatalf("record %d is %q", count, m.Value)
		}
		count++
	}
	if count != len(records) {
		t.Fatalf("%d records came back", count)
	}
}
