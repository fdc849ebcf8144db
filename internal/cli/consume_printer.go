package cli

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
)

// outputGrace is how long a signal waits for a write to a pipe that nobody reads, by default.
const outputGrace = 2 * time.Second

// printer writes batches to stdout for consume.
type printer struct {
	file     *os.File // stdout, if that is a regular file
	commits  bool     // a batch is committed once it is printed
	grace    time.Duration
	progress *progress

	mu     sync.Mutex // guards the rest, and is held for a whole batch
	writer recordWriter
	err    error // of the first batch that failed, which may have left half a line
}

func newPrinter(cmd *cobra.Command, format string, separator []byte, commits bool) *printer {
	out := cmd.OutOrStdout()
	p := &printer{
		writer:   recordWriter{out: out, format: format, separator: separator, terminal: isTerminal(out)},
		commits:  commits,
		grace:    outputGrace,
		progress: hiddenProgress(),
	}
	if f, ok := out.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			p.file = f
		}
	}
	return p
}

// print returns nil once the batch is written out. After an error the write may
// have been abandoned, and still be under way.
func (p *printer) print(ctx context.Context, batch []weir.Message) error {
	done := make(chan error, 1)
	go func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.err == nil {
			p.err = p.write(batch)
		}
		done <- p.err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(p.grace):
		return ctx.Err()
	}
}

func (p *printer) write(batch []weir.Message) error {
	if err := p.writer.write(batch); err != nil {
		return err
	}
	p.progress.add(int64(len(batch)))
	// A commit survives a power cut, so what it stands for must do so too.
	if p.commits && p.file != nil {
		if err := p.file.Sync(); err != nil {
			return fmt.Errorf("cannot sync the output: %w", err)
		}
	}
	return nil
}
