package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/recordtext"
)

// addFormatFlag adds --format table|json, which wantJSON reads.
func addFormatFlag(cmd *cobra.Command) {
	format := "table"
	addChoiceFlag(cmd, &format, "format", "form of the output", "table", "json")
}

func wantJSON(cmd *cobra.Command) bool {
	return cmd.Flags().Lookup("format").Value.String() == "json"
}

// printJSON writes v to stdout as one indented document.
func printJSON(cmd *cobra.Command, v any) error {
	var doc bytes.Buffer
	enc := json.NewEncoder(&doc)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(v); err != nil {
		return err
	}
	// The encoder lets through some runes that a terminal acts on. They can
	// only be inside strings, where an escape means the same.
	var safe bytes.Buffer
	for _, r := range doc.String() {
		if r != '\n' && recordtext.UnsafeRune(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(cmd.OutOrStdout())
	return err
}

// table collects rows and prints them in aligned columns.
type table struct{ text bytes.Buffer }

// newTable starts a table. Without headings it suits rows of name and value.
func newTable(headings ...any) *table {
	t := new(table)
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

// row adds a row, or with no cells a blank line after which columns start
// afresh. An empty cell is shown as "-", so that awk counts columns rightly.
func (t *table) row(cells ...any) {
	for i, cell := range cells {
		if i > 0 {
			t.text.WriteByte('\t')
		}
		text := escape(fmt.Sprint(cell))
		if text == "" {
			text = "-"
		}
		t.text.WriteString(text)
	}
	t.text.WriteByte('\n')
}

// print writes the table to stdout.
func (t *table) print(cmd *cobra.Command) error {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	if _, err := t.text.WriteTo(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := aligned.WriteTo(cmd.OutOrStdout())
	return err
}
