// Report draws the tables and graphs of docs/report.md from the JSON in evaluation/results.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weirmq/weir/evaluation/internal/report"
	"github.com/weirmq/weir/evaluation/internal/result"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "report:", err)
		os.Exit(1)
	}
}

func run() error {
	root, err := result.Root()
	if err != nil {
		return err
	}
	results := flag.String("results", filepath.Join(root, "evaluation", "results"), "the `directory` of recorded JSON")
	page := flag.String("page", filepath.Join(root, "docs", "report.md"), "the `file` to fill in; its graphs go in img/ beside it")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	}
	empty, err := report.Draw(*results, *page)
	for _, name := range empty {
		fmt.Fprintf(os.Stderr, "report: nothing is recorded for %s\n", name)
	}
	return err
}
