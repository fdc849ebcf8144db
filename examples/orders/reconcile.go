package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/weirmq/weir"
)

// books is what the workers really did.
type books struct {
	ledger, emails, deadLetters []entry
}

// reconcile checks the books against what the shop placed.
func reconcile(ctx context.Context, c *weir.Client, cfg config) error {
	var b books
	for name, entries := range map[string]*[]entry{ledgerFile: &b.ledger, emailFile: &b.emails} {
		lines, err := os.ReadFile(filepath.Join(cfg.dir, name))
		if err != nil {
			return err
		}
		if *entries, err = parseEntries(lines); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for m, err := range c.Read(ctx, cfg.deadLetters(), weir.UntilEnd()) {
		if err != nil {
			return err
		}
		var e entry
		if err := json.Unmarshal(m.Value, &e); err != nil {
			return fmt.Errorf("dead letter %d: %w", m.Offset, err)
		}
		b.deadLetters = append(b.deadLetters, e)
	}
	return b.check(os.Stdout, cfg.orders)
}

func (b books) check(out io.Writer, orders int) error {
	charges, refused := tally(b.ledger)
	emails, _ := tally(b.emails)
	dead, _ := tally(b.deadLetters)
	var problems []error
	billed := 0
	for n := range orders {
		o, want := nthOrder(n, orders), 1
		if o.Cents <= 0 {
			want = 0
		}
		if charges[o] != want || (dead[o] == 0) != (want == 1) || emails[o] == 0 {
			problems = append(problems, fmt.Errorf("order %d has %d charges, %d emails and %d dead letters", o.ID, charges[o], emails[o], dead[o]))
		}
		billed += charges[o]
	}
	if stray := len(b.ledger) - refused - billed; stray > 0 {
		problems = append(problems, fmt.Errorf("%d charges match no order", stray))
	}
	if len(problems) > 0 {
		return fmt.Errorf("the books do not balance, in %d places:\n%w", len(problems), errors.Join(problems[:min(len(problems), 10)]...))
	}
	_, err := fmt.Fprintf(out, `
Reconciliation
  orders placed        %6d
  billed exactly once  %6d   (repeats refused by the ledger: %d)
  dead-lettered        %6d
  emailed              %6d   (duplicates: %d)
The books balance.
`, orders, billed, refused, len(dead), len(emails), len(b.emails)-len(emails))
	return err
}

func tally(entries []entry) (counts map[order]int, refused int) {
	counts = map[order]int{}
	for _, e := range entries {
		if e.Refused {
			refused++
		} else {
			counts[e.order]++
		}
	}
	return counts, refused
}
