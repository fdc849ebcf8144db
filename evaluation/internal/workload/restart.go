package workload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
)

// TimeRestart puts Weir under keyed load over 1,000 partitions, and cuts the power
// as soon as a file of its journal is full. It times the next start, and then
// reads back all that was acknowledged. The page cache holds none of the files.
func (c *Cutter) TimeRestart(ctx context.Context) (result.Values, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*cellLimit)
	defer cancel()
	defaults, err := limits.Limits{}.WithDefaults()
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	c.newTopic(shape{16, 100, 100, 1000})
	c.uncapped = true
	var journalBytes int64
	acked, total, err := c.produceAndKill(ctx, func(time.Duration) (full bool, err error) {
		journalBytes, err = sizeOfJournal(c.Process.Dir)
		return journalBytes > int64(defaults.JournalBytes), err
	})
	if err != nil {
		return nil, err
	}
	if err := c.disk.Cut(); err != nil {
		return nil, err
	}
	if err := c.Env.Restart(ctx, c.System.Server, c.Process); err != nil {
		return nil, err
	}
	values := result.Values{result.Start: ms(c.Process.StartTime), result.Records: float64(total), result.Journal: float64(journalBytes) / 1e6}
	return values, c.readAcknowledged(ctx, acked)
}

func sizeOfJournal(dataDir string) (total int64, _ error) {
	entries, err := os.ReadDir(filepath.Join(dataDir, datadir.JournalName))
	for _, entry := range entries {
		// A file may be dropped meanwhile. It is then kept as a temporary one, for reuse.
		if info, err := entry.Info(); err == nil && !strings.HasSuffix(entry.Name(), vfs.TempSuffix) {
			total += info.Size()
		}
	}
	return total, err
}

// readAcknowledged is readBack for a topic that may also hold records that were never acknowledged.
func (c *Cutter) readAcknowledged(ctx context.Context, acked []int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	check := newChecker(c.topic, c.connections)
	left := check.missing(acked)
	err := c.Client.Read(ctx, c.topic, func(value []byte) bool {
		n, ok := check.add(value)
		if ok && n < acked[value[0]] {
			left--
		}
		return ok && left > 0
	})
	if err := check.verdict(acked, err); err != nil {
		return fmt.Errorf("after the cut: %w", err)
	}
	return nil
}
