package crash

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// turnJournalOver sends batches until the journal has begun a file, filled it and
// dropped it. It looks only at the files' names.
func (r *run) turnJournalOver(ctx context.Context) error {
	inherited, err := r.journalFiles()
	if err != nil {
		return err
	}
	var begun string
	return poll(ctx, "the journal to turn over", func() (bool, error) {
		for range r.plan.producers {
			if err := r.producers.send(ctx); err != nil {
				return false, err
			}
		}
		names, err := r.journalFiles()
		if err != nil {
			return false, err
		}
		for _, name := range names {
			if begun == "" && !slices.Contains(inherited, name) {
				begun = name
			}
		}
		r.result.turnedOver = begun != "" && !slices.Contains(names, begun)
		return r.result.turnedOver, nil
	})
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
