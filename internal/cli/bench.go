package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/load"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/units"
)

// maxBenchBytes bounds the values that bench holds in memory for one round of batches.
const maxBenchBytes = 1 << 30

func init() { register(newBenchCommand) }

type benchFlags struct {
	conn                 *connection
	modes                []string
	connections, batches []int
	size, partitions     int64
	duration             time.Duration
	keyed                bool
}

func newBenchCommand() *cobra.Command {
	b := &benchFlags{size: 100, partitions: 1, duration: time.Second}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a broker's throughput and latency",
		Long: `Measure a running broker, once for each mode, number of connections and batch size.

Each connection sends a batch and waits for its acknowledgement. p50 and p99 are
the median and the 99th percentile of that wait. Only acknowledged records count,
and all of them are read back and checked. Each run uses a scratch topic, which
is removed afterwards, even after Ctrl-C.`,
		Example: `  weir bench
  weir bench --mode sync --connections 1,16 --batch 100 --size 1KiB --duration 10s`,
		Args: needArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return b.run(cmd) },
	}
	f := cmd.Flags()
	f.StringSliceVar(&b.modes, "mode", settings.DurabilityNames, "durability `modes`")
	f.IntSliceVarP(&b.connections, "connections", "c", []int{16}, "`numbers` of producer connections")
	f.IntSliceVar(&b.batches, "batch", []int{1, 10, 100}, "`numbers` of records in a batch")
	f.Var(sizeValue(&b.size), "size", "size of each value")
	f.VarP(countValue(&b.partitions), "partitions", "p", "partitions of the scratch topic")
	f.VarP(durationValue(&b.duration), "duration", "d", "length of each run")
	f.BoolVar(&b.keyed, "keyed", false, "give each record a key, which spreads each batch over the partitions")
	addFormatFlag(cmd)
	b.conn = addConnectionFlags(cmd)
	return cmd
}

func (b *benchFlags) workloads() ([]load.Workload, error) {
	switch {
	case len(b.modes) == 0 || slices.ContainsFunc(b.modes, func(m string) bool { return !slices.Contains(settings.DurabilityNames, m) }):
		return nil, usagef("--mode takes one or more of %s", strings.Join(settings.DurabilityNames, ", "))
	case min(slices.Min(b.connections), slices.Min(b.batches)) < 1 || b.duration == 0:
		return nil, usagef("--connections, --batch and --duration must be more than 0")
	case b.partitions < 1 || b.partitions > limits.ListLength:
		return nil, usagef("--partitions must be from 1 to %d", limits.ListLength)
	case float64(slices.Max(b.connections))*float64(slices.Max(b.batches))*float64(max(b.size, 100)) > maxBenchBytes:
		return nil, usagef("--connections times --batch times --size must not pass %s", units.FormatSize(maxBenchBytes))
	}
	var all []load.Workload
	for _, mode := range b.modes {
		for _, connections := range b.connections {
			for _, batch := range b.batches {
				all = append(all, load.Workload{
					Durability: mode, Connections: connections, Batch: batch,
					ValueBytes: int(b.size), Partitions: int(b.partitions), Keyed: b.keyed, Duration: b.duration,
				})
			}
		}
	}
	return all, nil
}

func (b *benchFlags) run(cmd *cobra.Command) error {
	workloads, err := b.workloads()
	if err != nil {
		return err
	}
	bar := startProgress(cmd, "measuring", inRuns, int64(len(workloads)))
	var results []load.Result
	for _, w := range workloads {
		var result load.Result
		if result, err = load.Run(cmd.Context(), func() (*weir.Client, error) { return b.conn.dial(cmd) }, w); err != nil {
			break
		}
		results = append(results, result)
		bar.add(1)
	}
	bar.stop()
	if cmd.Context().Err() != nil && err != nil && !errors.Is(err, load.ErrTopicLeft) {
		err = fmt.Errorf("interrupted after %d of %s", len(results), plural(len(workloads), "run"))
	}
	if len(results) > 0 {
		err = errors.Join(err, printBench(cmd, results))
	}
	return err
}

type benchJSON struct {
	Mode                 string  `json:"mode"`
	Connections          int     `json:"connections"`
	Batch                int     `json:"batch"`
	Size                 int     `json:"size"`
	Partitions           int     `json:"partitions"`
	Keyed                bool    `json:"keyed"`
	Records              int64   `json:"records"`
	Seconds              float64 `json:"seconds"`
	RecordsPerSecond     int64   `json:"records_per_second"`
	P50Ms                float64 `json:"p50_ms"`
	P99Ms                float64 `json:"p99_ms"`
	MaxMs                float64 `json:"max_ms"`
	ReadRecordsPerSecond int64   `json:"read_records_per_second"`
}

func printBench(cmd *cobra.Command, results []load.Result) error {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	entries := make([]benchJSON, len(results))
	rows := newTable("MODE", "CONNECTIONS", "BATCH", "RECORDS/S", "MB/S", "P50", "P99", "READ-RECORDS/S")
	for i, r := range results {
		e := benchJSON{
			Mode: r.Durability, Connections: r.Connections, Batch: r.Batch, Size: r.ValueBytes, Partitions: r.Partitions, Keyed: r.Keyed,
			Records: r.Records, Seconds: r.Producing.Seconds(), RecordsPerSecond: int64(float64(r.Records) / r.Producing.Seconds()),
			P50Ms: ms(r.P50), P99Ms: ms(r.P99), MaxMs: ms(r.Max), ReadRecordsPerSecond: int64(float64(r.Records) / r.Reading.Seconds()),
		}
		entries[i] = e
		rows.row(e.Mode, e.Connections, e.Batch, formatCount(e.RecordsPerSecond), fmt.Sprintf("%.1f", float64(e.RecordsPerSecond)*float64(e.Size)/1e6),
			fmt.Sprintf("%.2fms", e.P50Ms), fmt.Sprintf("%.2fms", e.P99Ms), formatCount(e.ReadRecordsPerSecond))
	}
	if wantJSON(cmd) {
		return printJSON(cmd, entries)
	}
	return rows.print(cmd)
}
