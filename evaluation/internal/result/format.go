package result

import (
	"fmt"
	"math"
	"strconv"
)

// Number writes v to three figures, as the rounds agree on no more.
func Number(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64) // rounded first, so that 999,600 is 1.00M
	switch size := math.Abs(v); {
	case size >= 1e6:
		return Number(v/1e6) + "M"
	case size >= 1e3:
		return Number(v/1e3) + "k"
	case size >= 100 || size == 0:
		return fmt.Sprintf("%.0f", v)
	case size >= 10:
		return fmt.Sprintf("%.1f", v)
	case size >= 1:
		return fmt.Sprintf("%.2f", v)
	default:
		return fmt.Sprintf("%.3f", v)
	}
}

// String is the median, and half the range of the rounds as a share of it.
func (s Stat) String() string {
	switch {
	case s.N == 0:
		return "-"
	case s.N == 1 || s.Median == 0:
		return Number(s.Median)
	default:
		return fmt.Sprintf("%s ±%.0f%%", Number(s.Median), 50*(s.Max-s.Min)/s.Median)
	}
}

// Table lays one measurement out with a row for each system and a column for each
// workload, the header first. Rows and columns with nothing in them are left out.
func (r *Run) Table(name string, workloads []string) [][]string {
	var columns []column
	for _, w := range workloads {
		columns = append(columns, column{w, w, name})
	}
	return r.table(columns)
}

// Details is like Table, with a column for each of one workload's measurements.
func (r *Run) Details(workload string, names ...string) [][]string {
	var columns []column
	for _, name := range names {
		columns = append(columns, column{name, workload, name})
	}
	return r.table(columns)
}

// Across lays out one system, with a row for each workload that it ran and a column for each measurement.
func (r *Run) Across(system string, workloads []string, names ...string) [][]string {
	rows := [][]string{append([]string{"workload"}, names...)}
	for _, w := range workloads {
		row, rounds := []string{w}, 0
		for _, name := range names {
			stat := r.Stat(system, w, name)
			row = append(row, stat.String())
			rounds += stat.N
		}
		if rounds > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

type column struct{ title, workload, name string }

func (r *Run) table(columns []column) [][]string {
	header := []string{"system"}
	var kept []column
	for _, c := range columns {
		for _, s := range r.Systems {
			if r.Stat(s.Name, c.workload, c.name).N > 0 {
				header, kept = append(header, c.title), append(kept, c)
				break
			}
		}
	}
	if kept == nil {
		return nil
	}
	rows := [][]string{header}
	for _, s := range r.Systems {
		row, rounds := []string{s.Name}, 0
		for _, c := range kept {
			stat := r.Stat(s.Name, c.workload, c.name)
			row, rounds = append(row, stat.String()), rounds+stat.N
		}
		if rounds > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}
