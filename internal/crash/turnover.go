package crash

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// turnoverRounds bounds the wait in batches, so that a slow machine has as many as a fast one. They take a minute at least.
const turnoverRounds = 6000

// turnJournalOver sends batches until the journal has begun a file, filled it and
// dropped it. It looks only at the files' names.
func (r *run) turnJournalOver(ctx context.Context) error {
	inherited, err := r.journalFiles()
	if err != nil {
		return err
	}
	var begun string
	for round := range turnoverRounds {
		for range r.plan.producers {
			if err := r.send(ctx); err != nil {
				return err
			}
		}
		names, err := r.journalFiles()
		if err != nil {
			return err
		}
		for _, name := range names {
			if begun == "" && !slices.Contains(inherited, name) {
				begun = name
			}
		}
		if begun != "" && !slices.Contains(names, begun) {
			r.result.turnedOver = true
			return nil
		}
		if err := sleep(ctx, time.Duration(min(2+round, 10))*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for the journal to turn over: %w", err)
		}
	}
	return fmt.Errorf("the journal has not turned over after %d batches", turnoverRounds*r.plan.producers)
}

func (r *run) journalFiles() (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(r.data, "journal"))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".journal") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
