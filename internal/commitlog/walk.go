package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/record"
)

// Walk reads a whole log, and calls visit with each batch, which visit must not keep. It steps
// over damage, and returns whether it met any. The log reports the damage.
func (l *Log) Walk(visit func(record.Batch) error) (damaged bool, err error) {
	var buf []byte
	for offset, end := l.Range(); offset < end; {
		span, err := l.Read(offset, 1<<20)
		if d, ok := errors.AsType[Damage](err); ok {
			offset, damaged = d.To, true
			continue
		}
		if err != nil {
			return damaged, err
		}
		offset = span.To.Offset
		buf, err = span.Each(buf, visit)
		span.Close()
		if err != nil {
			return damaged, err
		}
	}
	return damaged, nil
}

// Each calls visit with each of the span's batches, which visit must not keep. It reads the
// batches into buf's memory, and returns the buffer for reuse.
func (s *Span) Each(buf []byte, visit func(record.Batch) error) ([]byte, error) {
	buf, err := s.AppendTo(buf[:0])
	for rest := buf; err == nil && len(rest) > 0; {
		var batch record.Batch
		if batch, rest, err = record.Split(rest); err == nil {
			err = visit(batch)
		}
	}
	return buf, err
}
