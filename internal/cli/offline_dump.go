package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/recordtext"
	"github.com/weirmq/weir/internal/vfs"
)

func init() { register(newDumpCommand) }

func newDumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump FILE",
		Short: "List what is in a file of a stopped broker",
		Long: `List what is in a file of a stopped broker, one item to a line.

FILE is a segment (.log), an index (.idx), a file of the journal, or a checkpoint,
settings, format or node file. Bad bytes are listed and skipped; weir verify says
whether they are damage. After a crash, a partition's newest records may be only
in the journal, until the broker next starts. A cluster's keys are never shown.`,
		Example: `  weir dump weir-data/topics/*-orders.topic/0/00000000000000000000.log
  weir dump weir-data/__offsets/00000000000000000000.log --records --format json`,
		Args: needArgs("FILE"),
	}
	records := cmd.Flags().Bool("records", false, "list each batch's records too")
	format := "lines"
	addChoiceFlag(cmd, &format, "format", "form of the output", "lines", "json")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		out := bufio.NewWriter(cmd.OutOrStdout())
		err := offline.Dump(vfs.OS, args[0], *records, func(item offline.Item) error {
			if cmd.Context().Err() != nil {
				return errors.New("interrupted")
			}
			if format == "json" {
				return writeItemJSON(out, item)
			}
			return writeItemText(out, item)
		})
		flushErr := out.Flush()
		if err == nil {
			err = flushErr
		}
		return err
	}
	return cmd
}

// writeItemText writes the kind and then name=value pairs. Users' bytes are always quoted.
func writeItemText(w io.Writer, item offline.Item) error {
	quote := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return strconv.Quote(string(b))
	}
	words := []string{item.Kind}
	for _, f := range item.Fields {
		switch v := f.Value.(type) {
		case time.Time:
			words = append(words, f.Name+"="+string(recordtext.AppendTime(nil, v)))
		case []byte:
			words = append(words, f.Name+"="+quote(v))
		case []record.Header:
			for _, h := range v {
				words = append(words, "header="+quote(h.Name)+":"+quote(h.Value))
			}
		default:
			words = append(words, fmt.Sprintf("%s=%v", f.Name, v))
		}
	}
	_, err := fmt.Fprintln(w, strings.Join(words, " "))
	return err
}

// writeItemJSON writes one object. A record's fields have the names that consume gives them.
func writeItemJSON(w io.Writer, item offline.Item) error {
	b := recordtext.AppendJSONBytes([]byte{'{'}, "kind", []byte(item.Kind))
	for _, f := range item.Fields {
		b = append(b, ',')
		switch v := f.Value.(type) {
		case time.Time:
			b = recordtext.AppendJSONBytes(b, f.Name, recordtext.AppendTime(nil, v))
		case string:
			b = recordtext.AppendJSONBytes(b, f.Name, []byte(v))
		case []byte:
			b = recordtext.AppendJSONBytes(b, f.Name, v)
		case []record.Header:
			headers := make([]weir.Header, len(v))
			for i, h := range v {
				headers[i] = weir.Header{Key: string(h.Name), Value: h.Value}
			}
			b = recordtext.AppendJSONHeaders(fmt.Appendf(b, "%q:", f.Name), headers)
		default:
			b = fmt.Appendf(b, "%q:%d", f.Name, v)
		}
	}
	_, err := w.Write(append(b, "}\n"...))
	return err
}
