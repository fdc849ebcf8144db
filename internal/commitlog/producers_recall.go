package commitlog

import (
	"github.com/weirmq/weir/internal/record"
)

// A log learns of its producers from its newest segment. On one machine that is enough, because a
// restart is rare. A node that has restarted may be elected at any time, and must then know every
// batch that a running producer could send again, even if the segment has only just begun.
const (
	recallBytes    = 4 << 20 // how far back a node looks for producers
	recallSegments = 16
)

// recallProducers fills the table again from the last recallBytes of the log, unless the newest
// segment has that much. It passes over damage, and a segment that cannot be read.
func (l *Log) recallProducers() {
	first, wanted := len(l.segments)-1, recallBytes-l.next.Pos
	if first == 0 || wanted <= 0 {
		return
	}
	for first > 0 && len(l.segments)-first <= recallSegments && wanted > 0 {
		first--
		wanted -= l.segments[first].size
	}
	table := producers{}
	for i, s := range l.segments[first:] {
		skip := int64(0)
		if i == 0 {
			skip = max(0, -wanted)
		}
		l.warn("read a segment's producers", l.eachHeader(s, skip, func(header record.Batch) { table.add(header, true) }))
	}
	l.producers = table
}

// eachHeader calls visit with the header of each intact batch of a segment, from about the position skip on.
func (l *Log) eachHeader(s *segment, skip int64, visit func(header record.Batch)) error {
	span, limit, err := l.open(max(s.base, l.start))
	if span == nil {
		return err
	}
	defer span.Close()
	if span.segment != s { // s is empty, or lies before the start
		return nil
	}
	if err := span.start(limit, func(m Mark) bool { return m.Pos <= skip }); err != nil {
		return err
	}
	for sc := span.scanner; !sc.Done() && sc.Err() == nil; {
		if header := sc.Next(); header != nil {
			visit(header)
		} else {
			sc.Resync()
		}
	}
	return span.scanner.Err()
}
