package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/units"
)

// requestBytes bounds the records of one request to schedule, unless it has only one.
const requestBytes = 512 << 10

// scheduleFlags are produce's --delay and --at.
type scheduleFlags struct {
	delay time.Duration
	at    time.Time
}

func (s *scheduleFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Var(parsedValue[time.Duration]{&s.delay, "duration", parseDelay, units.FormatDuration}, "delay",
		"have the broker append the records after this long, up to 10 years")
	f.Var(parsedValue[time.Time]{&s.at, "time", parseDueTime, time.Time.String}, "at",
		"have the broker append the records at this time, as in 2026-03-01T09:00:00Z")
}

func parseDelay(s string) (time.Duration, error) {
	if strings.HasPrefix(strings.TrimSpace(s), "-") {
		return 0, errors.New("a delay cannot be negative; nothing was sent")
	}
	d, err := units.ParseDuration(s)
	if d > limits.MaxDelay {
		return 0, errors.New("a delay can be 10 years at most; nothing was sent")
	}
	return d, err
}

func parseDueTime(s string) (time.Time, error) {
	t, err := parseTime(strings.TrimPrefix(strings.TrimSpace(s), "@"), time.Now())
	if err != nil {
		return t, errors.New("write a time like 2026-03-01T09:00:00Z, 2026-03-01 09:00 (local), or Unix seconds or milliseconds")
	}
	return t, nil
}

// when is nil if the records are not to be scheduled.
func (s *scheduleFlags) when(cmd *cobra.Command) (*weir.When, error) {
	switch delayed, dated := cmd.Flags().Changed("delay"), cmd.Flags().Changed("at"); {
	case delayed && dated:
		return nil, usagef("--delay and --at both say when the records are due: use one of them")
	case delayed:
		return new(weir.After(s.delay)), nil
	case dated:
		return new(weir.At(s.at)), nil
	}
	return nil, nil
}

// scheduleChunk sends the chunk one request at a time. Each is stored whole or not at
// all, so after a failure the input is stored exactly up to the line that is named.
func (s *sender) scheduleChunk(ctx context.Context, name string) error {
	for records, lines := s.chunk, s.lines; len(records) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := fitRequest(records)
		// What is sent is seen through even after a signal, so that the count is exact.
		ids, err := s.client.Schedule(context.WithoutCancel(ctx), s.topic, *s.when, records[:n]...)
		if errors.Is(err, weir.ErrOutcomeUnknown) {
			err = fmt.Errorf("%w\n%s from there on may or may not be scheduled, all or none", err, plural(n, "record"))
		}
		if err != nil {
			s.failure = inputError(name, lines[0], err)
			return s.failure
		}
		if err := s.scheduled(ids); err != nil {
			s.failure = err
			return err
		}
		records, lines = records[n:], lines[n:]
	}
	return nil
}

// fitRequest is how many of the records go in the next request.
func fitRequest(records []weir.Record) int {
	const framing = 32 // more than a record's, or a header's
	size := 0
	for i, r := range records {
		size += framing + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += framing + len(h.Key) + len(h.Value)
		}
		if size > requestBytes {
			return max(i, 1)
		}
	}
	return len(records)
}

// scheduled counts the records of a request, and for --acks prints their ids.
func (s *sender) scheduled(ids []int64) error {
	s.acked += int64(len(ids))
	if s.counts == inRecords {
		s.progress.add(int64(len(ids)))
	}
	if !s.printAcks {
		return nil
	}
	s.ackText = s.ackText[:0]
	for _, id := range ids {
		s.ackText = append(strconv.AppendInt(s.ackText, id, 10), '\n')
	}
	if _, err := s.cmd.OutOrStdout().Write(s.ackText); err != nil {
		return fmt.Errorf("cannot print acknowledgements: %w", err)
	}
	return nil
}
