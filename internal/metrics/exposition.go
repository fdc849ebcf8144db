package metrics

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
)

// family is a metric whose values are read at each scrape.
type family struct{ name, kind, help string }

func gauge(name, help string) *family { return &family{name, "gauge", help} }

func counter(name, help string) *family { return &family{name, "counter", help} }

type label struct{ name, value string }

func partitionLabel(index int32) label { return label{"partition", strconv.Itoa(int(index))} }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// An exposition writes series in Prometheus's text format as they are read.
// Prometheus's own library first gathers and sorts them all, at some 750 bytes
// each, and there are three for every group in every partition that it reads.
type exposition struct {
	w    *bufio.Writer
	last *family
	err  error // the first that w returned
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// add writes one series. All those of a family must be added together.
func (e *exposition) add(f *family, value float64, labels ...label) {
	line := e.w.AvailableBuffer()
	if f != e.last {
		line = fmt.Appendf(line, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.name, f.help, f.kind)
		e.last = f
	}
	line = append(line, f.name...)
	separator := byte('{')
	for _, l := range labels {
		line = append(line, separator)
		line = append(line, l.name...)
		line = append(line, `="`...)
		line = append(line, labelEscaper.Replace(l.value)...)
		line = append(line, '"')
		separator = ','
	}
	if len(labels) > 0 {
		line = append(line, '}')
	}
	line = strconv.AppendFloat(append(line, ' '), value, 'g', -1, 64)
	_, e.err = e.w.Write(append(line, '\n')) // a bufio.Writer goes on returning its first error
}

// failed reports whether the scraper has gone.
func (e *exposition) failed() bool { return e.err != nil }
