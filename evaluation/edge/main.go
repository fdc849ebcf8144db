// Command edge measures forwarding and compression against their targets, with
// real processes on loopback. It runs on Linux.
//
//	go run -C evaluation ./edge -out results     every row; needs 11 GB under TMPDIR
//	go run -C evaluation ./edge link disk        some rows, printed and not saved
//	go run -C evaluation ./edge -scale 0.02      a quick look, at a fiftieth of the size
//
// It exits 1 if a target was missed, after it has measured and saved every row.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// rows has a measurement for each of result.EdgeRows.
var rows = map[string]func(*lab, context.Context) ([]result.Figure, error){
	"loopback": (*lab).loopback,
	"link":     (*lab).slowLink,
	"memory":   (*lab).memory,
	"disk":     (*lab).disk,
	"produce":  (*lab).produceWhileCompressing,
	"read":     (*lab).catchUp,
}

type options struct {
	out    string
	scale  float64
	rounds int
	rows   []string
}

func main() {
	log.SetFlags(0)
	o, err := parse()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func parse() (o options, err error) {
	flag.StringVar(&o.out, "out", "", "the `directory` in which to save each row's JSON; the report is drawn from results")
	flag.Float64Var(&o.scale, "scale", 1, "the share of the full size to run")
	flag.IntVar(&o.rounds, "rounds", 3, "of each measurement")
	flag.Usage = func() {
		log.Printf("Usage: edge [flags] [ROW...]\nRows: %s", strings.Join(result.EdgeRows, " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	o.rows = flag.Args()
	if len(o.rows) == 0 {
		o.rows = result.EdgeRows
	}
	for _, row := range o.rows {
		if rows[row] == nil {
			return o, fmt.Errorf("no row is named %q; there are %s", row, strings.Join(result.EdgeRows, ", "))
		}
	}
	if o.scale < 0.01 || o.scale > 1 || o.rounds < 1 || o.rounds > 20 {
		return o, errors.New("-scale must be from 0.01 to 1, and -rounds from 1 to 20")
	}
	return o, nil
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	var all []result.Figure
	var failures []error
	for _, row := range o.rows {
		figures, err := l.measure(ctx, row)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", row, err))
		}
		all = append(all, figures...)
	}
	if slices.ContainsFunc(all, func(f result.Figure) bool { return !f.Met() }) {
		failures = append(failures, errors.New("a target was missed"))
	}
	return errors.Join(printTable(all), errors.Join(failures...))
}

// measure runs one row, and saves it if there is a place for it.
func (l *lab) measure(ctx context.Context, row string) ([]result.Figure, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(l.rounds)*roundLimit)
	defer cancel()
	command := strings.Join(append([]string{"go run -C evaluation ./edge"}, os.Args[1:]...), " ")
	provenance := result.Describe(command, l.dir, l.root, "*.go", "go.mod")
	began := time.Now()
	figures, err := rows[row](l, ctx)
	if err != nil {
		return nil, err
	}
	log.Printf("%s took %v", row, time.Since(began).Round(time.Second))
	if l.out == "" {
		return figures, nil
	}
	provenance.Finish()
	return figures, result.Write(filepath.Join(l.out, result.EdgeFile(row)), result.Recorded[[]result.Figure]{Provenance: provenance, Result: figures})
}

func printTable(figures []result.Figure) error {
	verdict := func(met bool) string {
		if met {
			return "met"
		}
		return "MISSED"
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range result.FigureTable(figures, verdict) {
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}
