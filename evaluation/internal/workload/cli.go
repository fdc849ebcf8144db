package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

func runWeir(ctx context.Context, c Cell, args ...string) ([]byte, error) {
	return c.Env.RunWeir(ctx, append(args, "--broker", c.Process.Addr)...)
}

// cliProduce times `weir produce` of a file, from its start to its exit.
func cliProduce(ctx context.Context, c Cell) (_ result.Values, err error) {
	lines := min(int(2e6*c.Duration.Seconds())+1, system.MaxBytes/c.valueBytes)
	line := func(to []byte, n int) []byte { return fmt.Appendf(to, "%0*d", c.valueBytes, n) }
	text := make([]byte, 0, lines*(c.valueBytes+1))
	for n := range lines {
		text = append(line(text, n), '\n')
	}
	path := filepath.Join(c.Env.Work, "lines")
	defer func() { err = errors.Join(err, os.Remove(path)) }()
	if err := errors.Join(os.WriteFile(path, text, 0o644), Flush(c.Env.Work)); err != nil {
		return nil, err
	}
	began := time.Now()
	if _, err := runWeir(ctx, c, "produce", c.topic.Name, path); err != nil {
		return nil, err
	}
	values := timing(lines, time.Since(began), nil)
	err = c.Client.Read(ctx, c.topic, func(value []byte) bool {
		if len(value) != c.valueBytes || !bytes.HasPrefix(text, value) {
			return false
		}
		text = text[len(value)+1:]
		return len(text) > 0
	})
	if err == nil && len(text) > 0 {
		err = errors.New("the topic differs from the file")
	}
	return values, err
}

// cliBench is what `weir bench` reports for 16 connections and batches of 100.
func cliBench(ctx context.Context, c Cell) (result.Values, error) {
	out, err := runWeir(ctx, c, "bench", "--mode", "sync", "--connections", "16", "--batch", "100", "--duration", c.Duration.String(), "--format", "json")
	if err != nil {
		return nil, err
	}
	var runs []struct {
		Rate float64 `json:"records_per_second"`
	}
	if err := json.Unmarshal(out, &runs); err != nil || len(runs) != 1 {
		return nil, errors.Join(fmt.Errorf("weir bench did not print one run: %s", out), err)
	}
	return result.Values{result.Rate: runs[0].Rate}, nil
}
