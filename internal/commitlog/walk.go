package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/record"
)

// Walk reads a whole log, and lends each batch to visit. It steps over damage,
// which the log reports, and says whether there was any.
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

// Each lends the span's batches to visit, one by one. It reads them into buf's
// memory, and returns that for another use.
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
