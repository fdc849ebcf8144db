package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/recordtext"
	"github.com/weirmq/weir/internal/settings"
)

// stdinName stands for standard input among file names.
const stdinName = "-"

func init() { register(newProduceCommand) }

type produceFlags struct {
	conn                   *connection
	key, separator, format string
	headers                []string
	partition              int64
	acks                   bool
	schedule               scheduleFlags
}

func newProduceCommand() *cobra.Command {
	p := &produceFlags{format: formatLines}
	cmd := &cobra.Command{
		Use:     "produce TOPIC [FILE...]",
		Aliases: []string{"producer"},
		Short:   "Send records to a topic",
		Long: `Send records from files or stdin to a topic, which is created if it is missing.
Exit code 0 means that every record was acknowledged. --format takes:

  lines  each line that is not empty is a record
  json   each line is an object, as weir consume --format json or kcat -J prints
  raw    each file is one record, byte for byte`,
		Example: `  echo hello | weir produce greetings
  weir produce orders -K: -H source=import orders.txt
  weir produce jobs --delay 1h later.txt
  weir produce photos --format raw -k cat cat.jpg`,
		Args: needArgs("TOPIC", "[FILE...]"),
		RunE: func(cmd *cobra.Command, args []string) error { return p.run(cmd, args[0], args[1:]) },
	}
	f := cmd.Flags()
	f.StringVarP(&p.key, "key", "k", "", "`key` for every record that has none of its own")
	f.StringVarP(&p.separator, "key-separator", "K", "", "split each line into key and value at the first `sep`; \\t is a tab")
	f.StringArrayVarP(&p.headers, "header", "H", nil, "`name=value` to add to every record; may be repeated")
	f.VarP(partitionValue(&p.partition), "partition", "p", "send every record to this partition, whatever its key")
	f.BoolVar(&p.acks, "acks", false, "print PARTITION OFFSET, or a scheduled record's id, as each is acknowledged, in input order")
	p.schedule.add(cmd)
	addChoiceFlag(cmd, &p.format, "format", "form of the input", formatLines, formatJSON, formatRaw)
	p.conn = addConnectionFlags(cmd)
	return cmd
}

func (p *produceFlags) run(cmd *cobra.Command, topic string, files []string) error {
	if err := settings.CheckTopicName(topic); err != nil {
		return usageError{err}
	}
	form, err := p.inputForm(cmd)
	if err != nil {
		return err
	}
	when, err := p.schedule.when(cmd)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		files = []string{stdinName}
	}
	size, err := measureInputs(files)
	if err != nil {
		return err
	}
	return p.conn.with(cmd, func(client *weir.Client) error {
		// With no records this only finds or makes the topic, so that a refusal
		// comes before any input is taken.
		if err := client.ProduceAsync(cmd.Context(), topic, nil); err != nil {
			return err
		}
		form.MaxBytes = client.MaxRecordBytes()
		s := &sender{cmd: cmd, client: client, topic: topic, form: form, when: when, printAcks: p.acks}
		if cmd.Flags().Changed("partition") {
			s.partition = new(int(p.partition))
		}
		return s.run(files, size)
	})
}

func (p *produceFlags) inputForm(cmd *cobra.Command) (form recordtext.Form, err error) {
	form.Format = p.format
	if form.Separator, err = keySeparator(cmd, p.separator, p.format); err != nil {
		return form, err
	}
	if cmd.Flags().Changed("key") {
		if form.Separator != nil {
			return form, usagef("-k gives every record one key and -K gives each its own: use one of them")
		}
		form.Key = append([]byte{}, p.key...)
	}
	for _, h := range p.headers {
		name, value, ok := strings.Cut(h, "=")
		if !ok || name == "" {
			return form, usagef("bad header %q: write -H name=value", h)
		}
		form.Headers = append(form.Headers, weir.Header{Key: name, Value: append([]byte{}, value...)})
	}
	return form, nil
}

// keySeparator reads -K, with escapes such as \t. It is nil if the flag was not given.
func keySeparator(cmd *cobra.Command, text, format string) ([]byte, error) {
	if !cmd.Flags().Changed("key-separator") {
		return nil, nil
	}
	if unquoted, err := strconv.Unquote(`"` + text + `"`); err == nil && strings.Contains(text, `\`) {
		text = unquoted
	}
	switch {
	case format != formatLines:
		return nil, usagef("-K goes with --format lines, not %s", format)
	case text == "" || strings.Contains(text, "\n"):
		return nil, usagef("-K needs a separator within a line, as in -K: or -K '\\t'")
	}
	return []byte(text), nil
}

// partitionValue is a flag that takes a partition's number.
func partitionValue(target *int64) parsedValue[int64] {
	parse := func(s string) (int64, error) {
		n, err := parseCount(s)
		if err != nil || n > math.MaxInt32 {
			return 0, errors.New("write a partition's number, from 0")
		}
		return n, nil
	}
	return parsedValue[int64]{target, "number", parse, formatCount[int64]}
}

// measureInputs returns the files' total size, or 0 if that cannot be known. It
// tries them all first, so that a slip in the last name does not leave the
// others half sent.
func measureInputs(files []string) (int64, error) {
	total, known := int64(0), true
	for _, name := range files {
		info, err := statInput(name)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			return 0, fmt.Errorf("cannot read %s: %w; nothing was sent", inputLabel(name), err)
		}
		total += info.Size()
		known = known && info.Mode().IsRegular()
	}
	if !known {
		return 0, nil
	}
	return total, nil
}

func statInput(name string) (fs.FileInfo, error) {
	if name == stdinName {
		return os.Stdin.Stat()
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a directory")
	case !info.Mode().IsRegular():
		return info, nil // opening and closing a FIFO would end its writer
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return info, f.Close()
}

func inputLabel(name string) string {
	if name == stdinName {
		return "stdin"
	}
	return name
}
