package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/recordtext"
)

const (
	chunkRecords = 1000 // handed to the client in one call
	maxWarnings  = 5
)

// sender moves records from files to a topic. One goroutine reads, the client's
// goroutine reports acknowledgements, and run waits for both.
type sender struct {
	cmd       *cobra.Command
	client    *weir.Client
	topic     string
	partition *int
	form      recordtext.Form
	when      *weir.When // nil unless the records are scheduled
	printAcks bool

	progress *progress
	counts   progressUnit
	stop     context.CancelFunc // ends the reading

	// handing is held while a chunk is handed to the client. A read cannot be
	// cancelled, so run may leave the reader behind; by taking this lock after
	// stop, it knows that nothing more will be sent.
	handing sync.Mutex

	// The reader's own.
	chunk  []weir.Record
	lines  []int  // of each record in chunk
	arena  []byte // holds chunk's keys and values
	warned []string

	// The acknowledging goroutine's own, until the client is flushed. With when, the reader's.
	acked, ackedLater int64 // before and after the first failure
	failure           error
	ackText           []byte
}

// run sends the files, whose total size is 0 if unknown.
func (s *sender) run(files []string, size int64) error {
	ctx, stop := context.WithCancel(s.cmd.Context())
	defer stop()
	s.stop = stop
	s.form.Warn = s.warn
	s.startProgress(files, size)
	defer s.progress.stop()

	read := make(chan error, 1)
	go func() { read <- s.sendFiles(ctx, files) }()
	var readErr error
	select {
	case readErr = <-read:
	case <-ctx.Done():
		readErr = ctx.Err()
	}
	stop()
	s.handing.Lock()
	defer s.handing.Unlock()

	// What was sent is seen through even after a signal, so that the count is exact.
	flushErr := s.client.Flush(context.WithoutCancel(ctx))
	s.progress.stop()
	return s.report(readErr, flushErr)
}

func (s *sender) startProgress(files []string, size int64) {
	typed := slices.Contains(files, stdinName) && isTerminal(s.cmd.InOrStdin())
	if typed {
		notef(s.cmd, "Reading from the terminal; end with Ctrl-D.")
	}
	s.counts = inRecords
	if size > 0 {
		s.counts = inBytes
	}
	if typed || s.printAcks && isTerminal(s.cmd.OutOrStdout()) {
		s.progress = hiddenProgress()
	} else {
		s.progress = startProgress(s.cmd, "producing", s.counts, size)
	}
}

func (s *sender) report(readErr, flushErr error) error {
	count := plural(s.acked, "record") + " acknowledged before it"
	switch {
	case s.failure != nil:
		if s.ackedLater > 0 {
			count += ", and " + formatCount(s.ackedLater) + " after it"
		}
		if errors.Is(flushErr, weir.ErrOutcomeUnknown) { // it speaks for every chunk
			count += "; it and some that follow may or may not be stored"
		}
		return fmt.Errorf("%w\n%s", s.failure, count)
	case flushErr != nil:
		return flushErr
	case errors.Is(readErr, context.Canceled):
		return fmt.Errorf("interrupted before the end of the input; %s acknowledged", plural(s.acked, "record"))
	case readErr != nil:
		return fmt.Errorf("%w\n%s, and nothing sent after it", readErr, count)
	}
	verb := "produced"
	if s.when != nil {
		verb = "scheduled"
	}
	notef(s.cmd, "%s %s", verb, plural(s.acked, "record"))
	return nil
}

// warn says each thing once, and not many.
func (s *sender) warn(message string) {
	if len(s.warned) < maxWarnings && !slices.Contains(s.warned, message) {
		s.warned = append(s.warned, message)
		notef(s.cmd, "weir: warning: %s", message)
	}
}

func (s *sender) sendFiles(ctx context.Context, files []string) error {
	for _, name := range files {
		if name == stdinName {
			if err := s.sendFile(ctx, inputLabel(name), s.cmd.InOrStdin()); err != nil {
				return err
			}
			continue
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := closeAfter(f, s.sendFile(ctx, name, f)); err != nil {
			return err
		}
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *sender) sendFile(ctx context.Context, name string, in io.Reader) error {
	// Sending before each read is the whole batching policy: a read of a file
	// brings thousands of lines, and a read of a terminal brings one.
	var sendErr error
	records := recordtext.NewReader(readerFunc(func(p []byte) (int, error) {
		if sendErr = s.sendChunk(ctx, name); sendErr != nil {
			return 0, sendErr
		}
		n, err := in.Read(p)
		if s.counts == inBytes {
			s.progress.add(int64(n))
		}
		return n, err
	}), s.form)

	for sendErr == nil {
		rec, err := records.Next()
		if err == nil {
			s.add(rec, records.Line())
		}
		if sendErr == nil && (err != nil || len(s.chunk) == chunkRecords) {
			sendErr = s.sendChunk(ctx, name)
		}
		switch {
		case sendErr != nil:
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return inputError(name, records.Line(), err)
		}
	}
	return sendErr
}

func inputError(name string, line int, err error) error {
	if line == 0 {
		return fmt.Errorf("%s: %w", name, err)
	}
	return fmt.Errorf("%s, line %d: %w", name, line, err)
}

// add puts a record in the chunk, which outlasts the reader's hold on its bytes.
func (s *sender) add(rec weir.Record, line int) {
	rec.Key, rec.Value, rec.Partition = s.keep(rec.Key), s.keep(rec.Value), s.partition
	rec.Headers = slices.Clone(rec.Headers) // those of -H are shared
	for i, h := range rec.Headers {
		rec.Headers[i].Value = s.keep(h.Value)
	}
	s.chunk, s.lines = append(s.chunk, rec), append(s.lines, line)
}

// keep copies b out of the reader's buffer. Null stays null, and empty empty.
func (s *sender) keep(b []byte) []byte {
	if len(b) == 0 {
		return b
	}
	s.arena = append(s.arena, b...)
	return s.arena[len(s.arena)-len(b):]
}

func (s *sender) sendChunk(ctx context.Context, name string) error {
	s.handing.Lock()
	defer s.handing.Unlock()
	if len(s.chunk) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	send := s.produceChunk
	if s.when != nil {
		send = s.scheduleChunk
	}
	if err := send(ctx, name); err != nil {
		return err
	}
	s.chunk, s.lines, s.arena = s.chunk[:0], s.lines[:0], s.arena[:0]
	return nil
}

func (s *sender) produceChunk(ctx context.Context, name string) error {
	lines := slices.Clone(s.lines)
	err := s.client.ProduceAsync(ctx, s.topic, func(positions []weir.Position, err error) {
		s.acknowledged(name, lines, positions, err)
	}, s.chunk...)
	if err != nil {
		return inputError(name, lines[0], err)
	}
	return nil
}

// acknowledged counts a chunk's outcome. --acks ends at the first failure, so
// that its nth line is always about the nth record.
func (s *sender) acknowledged(name string, lines []int, positions []weir.Position, err error) {
	s.ackText = s.ackText[:0]
	for i, p := range positions {
		switch {
		case p.Offset < 0 && s.failure == nil:
			s.failure = inputError(name, lines[i], err)
		case p.Offset < 0:
		case s.failure != nil:
			s.ackedLater++
		default:
			s.acked++
			if s.printAcks {
				s.ackText = append(strconv.AppendInt(s.ackText, int64(p.Partition), 10), ' ')
				s.ackText = append(strconv.AppendInt(s.ackText, p.Offset, 10), '\n')
			}
		}
	}
	if s.counts == inRecords {
		s.progress.add(int64(len(positions)))
	}
	if len(s.ackText) > 0 {
		if _, err := s.cmd.OutOrStdout().Write(s.ackText); err != nil && s.failure == nil {
			s.failure = fmt.Errorf("cannot print acknowledgements: %w", err)
		}
	}
	if s.failure != nil {
		s.stop()
	}
}
