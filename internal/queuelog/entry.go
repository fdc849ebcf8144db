package queuelog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// A record of __queues has a group's name for its key, and that group's entries,
// back to back, for its value. docs/storage.md gives their bytes.

// The bits of a job's flags. The lowest two are its state.
const (
	stateMask = 3
	flagAlone = 4
	flagSolo  = 8
	flagKey   = 16
	allFlags  = stateMask | flagAlone | flagSolo | flagKey
)

func appendEntry(b []byte, e *dispatch.Entry) []byte {
	b = append(b, byte(e.Kind))
	if e.Kind == dispatch.EntryDelete {
		return b
	}
	b = binary.BigEndian.AppendUint64(b, e.Topic)
	if e.Kind == dispatch.EntrySettings {
		s := e.Settings
		b = appendNumbers(b, int64(s.Attempts), s.FirstBackoff.Milliseconds(), s.MaxBackoff.Milliseconds())
		return appendText(b, s.DeadLetter)
	}
	b = appendNumbers(b, int64(e.Partition), e.Offset, e.Offset-e.Committed)
	switch e.Kind {
	case dispatch.EntryJob:
		return appendJob(b, &e.Job)
	case dispatch.EntryFinished:
		return b
	}
	return appendNumbers(b, e.Missed)
}

func appendJob(b []byte, j *dispatch.Job) []byte {
	flags := byte(j.State)
	if j.Alone {
		flags |= flagAlone
	}
	if j.Solo {
		flags |= flagSolo
	}
	if j.Key == 0 {
		b = append(b, flags)
	} else {
		b = binary.BigEndian.AppendUint64(append(b, flags|flagKey), j.Key)
	}
	since := max(0, j.Since.Milliseconds())
	var wait int64
	if j.State == dispatch.Waiting && j.Due > j.Since {
		wait = max(0, (j.Due+time.Millisecond-1).Milliseconds()-since) // rounded up, so that it is never early
	}
	since = min(since, latest) // otherwise a clock that is far ahead would write an entry that no start can read
	b = appendNumbers(b, int64(j.Size), int64(j.Attempts), int64(j.Outages), int64(j.Losses), since, wait)
	return appendText(b, j.Error)
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(appendNumbers(b, int64(len(text))), text...)
}

// DecodeBatch calls visit with each entry of a batch, and the name of its group.
// After an error it may have visited some of them.
func DecodeBatch(b record.Batch, visit func(group string, e dispatch.Entry)) error {
	records := b.Records()
	for r := (record.Record{}); records.Next(&r); {
		group := string(r.Key)
		for e, err := range DecodeEntries(r.Value) {
			if err != nil {
				return fmt.Errorf("the batch at offset %d of %s: %w", b.Offset(), datadir.QueuesName, err)
			}
			visit(group, e)
		}
	}
	return records.Err()
}

// DecodeEntries reads one record's value. It ends after an error.
func DecodeEntries(value []byte) iter.Seq2[dispatch.Entry, error] {
	return func(yield func(dispatch.Entry, error) bool) {
		for d := (decoder{data: value}); len(d.data) > 0; {
			e := d.entry()
			if d.failed {
				yield(dispatch.Entry{}, errors.New("it holds an entry that this release does not know"))
				return
			}
			if !yield(e, nil) {
				return
			}
		}
	}
}

// A decoder returns zeros once it has failed.
type decoder struct {
	data   []byte
	failed bool
}

// latest is the year 2200, in milliseconds. A time plus a delay then fits a time.Duration.
const latest = 230 * 365 * 24 * 3600 * 1000

func (d *decoder) entry() (e dispatch.Entry) {
	e.Kind = dispatch.EntryKind(d.number(int64(dispatch.EntryDelete)))
	if e.Kind == 0 {
		d.fail()
	}
	if e.Kind == dispatch.EntryDelete {
		return e
	}
	e.Topic = d.uint64()
	if e.Kind == dispatch.EntrySettings {
		e.Settings = d.settings()
		return e
	}
	e.Partition = int32(d.number(limits.ListLength - 1))
	e.Offset = d.number(math.MaxInt64 - 1)
	e.Committed = e.Offset - d.number(e.Offset)
	switch e.Kind {
	case dispatch.EntryJob:
		e.Job = d.job()
	case dispatch.EntryPosition, dispatch.EntrySeek:
		e.Missed = d.number(math.MaxInt64)
	}
	return e
}

func (d *decoder) settings() (s dispatch.Settings) {
	s.Attempts = uint32(d.number(math.MaxUint32))
	s.FirstBackoff = d.milliseconds(limits.MaxDelay.Milliseconds())
	s.MaxBackoff = d.milliseconds(limits.MaxDelay.Milliseconds())
	s.DeadLetter = string(d.take(d.number(limits.NameBytes)))
	if s.FirstBackoff == 0 || s.FirstBackoff > s.MaxBackoff {
		d.fail()
	}
	return s
}

func (d *decoder) job() (j dispatch.Job) {
	flags := d.number(allFlags)
	j.State, j.Alone, j.Solo = dispatch.State(flags&stateMask), flags&flagAlone != 0, flags&flagSolo != 0
	if flags&flagKey != 0 {
		j.Key = d.uint64()
	}
	j.Size = uint32(d.number(math.MaxUint32))
	j.Attempts = uint32(d.number(math.MaxUint32))
	j.Outages = uint32(d.number(math.MaxUint32))
	j.Losses = uint32(d.number(math.MaxUint32))
	j.Since = d.milliseconds(latest)
	j.Due = j.Since + d.milliseconds(2*limits.MaxDelay.Milliseconds())
	j.Error = string(d.take(d.number(limits.ErrorBytes)))
	return j
}

func (d *decoder) fail() { d.data, d.failed = nil, true }

func (d *decoder) number(most int64) int64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 || n > uint64(most) {
		d.fail()
		return 0
	}
	d.data = d.data[size:]
	return int64(n)
}

func (d *decoder) milliseconds(most int64) time.Duration {
	return time.Duration(d.number(most)) * time.Millisecond
}

func (d *decoder) uint64() uint64 {
	if b := d.take(8); !d.failed {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (d *decoder) take(n int64) []byte {
	if n > int64(len(d.data)) {
		d.fail()
		return nil
	}
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}
