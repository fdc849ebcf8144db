package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/weirmq/weir/embedded"
)

// The demo starts its roles by running its own executable, so the test binary must be able to be it.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_ORDERS") != "" {
		main()
		return
	}
	m.Run()
}

func runDemo(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(args, "--orders", "600", "--rate", "2000")...)
	cmd.Env = append(os.Environ(), "RUN_ORDERS=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{
		`billing +600 done, lag +0`,
		`group billing crashed`,
		`billed exactly once +599 +\(repeats refused by the ledger: [1-9]`,
		`dead-lettered +1\n`,
		`emailed +600 +\(duplicates: 1\)`,
		`The books balance`,
	} {
		if !regexp.MustCompile(want).Match(out) {
			t.Errorf("nothing matches %q in:\n%s", want, out)
		}
	}
}

func TestDemo(t *testing.T) { runDemo(t) }

func TestDemoWithARunningBroker(t *testing.T) {
	b, err := embedded.Start(embedded.Config{Dir: t.TempDir(), Logger: warnings()})
	if err != nil {
		t.Fatal(err)
	}
	runDemo(t, "--broker", b.Addr())
	if err := b.Close(); err != nil {
		t.Error(err)
	}
}

func TestReconciliationFindsEachFault(t *testing.T) {
	const orders = 100
	var good books
	for n := range orders {
		e := entry{order: nthOrder(n, orders)}
		good.emails = append(good.emails, e)
		if e.Cents > 0 {
			good.ledger = append(good.ledger, e)
		} else {
			good.deadLetters = append(good.deadLetters, e)
		}
	}
	if err := good.check(io.Discard, orders); err != nil {
		t.Fatal(err)
	}
	with := func(entries []entry, e entry) []entry { return append(slices.Clone(entries), e) }
	for name, b := range map[string]books{
		"billed twice":      {with(good.ledger, good.ledger[3]), good.emails, good.deadLetters},
		"not billed":        {good.ledger[1:], good.emails, good.deadLetters},
		"never ordered":     {with(good.ledger, entry{order: order{ID: 777}}), good.emails, good.deadLetters},
		"no email":          {good.ledger, good.emails[1:], good.deadLetters},
		"no dead letter":    {good.ledger, good.emails, nil},
		"wrong dead letter": {good.ledger, good.emails, with(good.deadLetters, good.ledger[0])},
	} {
		if b.check(io.Discard, orders) == nil {
			t.Errorf("%s: the books balance", name)
		}
	}
}

func TestLedgerOutlivesAWorkerThatDiedWhileWriting(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, ledgerFile)
	if err := os.WriteFile(path, []byte(`{"id":1}`+"\n"+`{"id":2,"customer":"a name that is longer than the two lines that will follow it, but is cut sh`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := newLedger(dir).charge([]order{{ID: 1}, {ID: 2}}); err != nil {
		t.Fatal(err)
	}
	lines, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	got, err := parseEntries(lines)
	if want := []entry{{order{ID: 1}, false}, {order{ID: 1}, true}, {order{ID: 2}, false}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("the ledger holds %v (%v), want %v", got, err, want)
	}
}
