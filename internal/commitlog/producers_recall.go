package commitlog

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// A log learns of its producers from its newest segment. On one machine that is enough, because a
// restart is rare. A node that has restarted may be elected at any time, and must then know every
// batch that a running producer could send again, even if the segment has only just begun.
const recallSegments = 256

// recallProducers adds to the table the producers of as much of the log as can be in flight at once,
// unless the newest segment has that much. It reports damage and passes over it, so call it again
// once that is mended.
func (l *Log) recallProducers() {
	l.writeMu.Lock() // so that no batch is applied meanwhile
	defer l.writeMu.Unlock()
	l.mu.Lock()
	segments, end := slices.Clone(l.segments), l.synced
	l.mu.Unlock()
	first, wanted := len(segments)-1, int64(l.env.UnsyncedBytes)+fullFrame-end.Pos
	if first == 0 || wanted <= 0 {
		return
	}
	for first > 0 && len(segments)-first <= recallSegments && wanted > 0 {
		first--
		wanted -= segments[first].size
	}
	recalled, skip := producers{}, max(0, -wanted)
	for i := first; i < len(segments); i++ {
		limit := end
		if i+1 < len(segments) {
			limit = Mark{Offset: segments[i+1].base, Pos: segments[i].size}
		}
		l.warn("read a segment's producers", l.eachHeader(segments[i], skip, limit, func(header record.Batch) { recalled.add(header, true) }))
		skip = 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, p := range recalled {
		l.producers.merge(id, p)
	}
}

// merge adds what has been recalled of a producer. The table may know of later batches, which are only proposed.
func (t producers) merge(id uint64, recalled *producer) {
	p := t[id]
	if p == nil || len(p.recent) == 0 {
		t.makeRoom()
		t[id] = recalled
		return
	}
	all := slices.Concat(p.recent, recalled.recent)
	slices.SortFunc(all, func(a, b stored) int { return cmp.Compare(a.offset, b.offset) })
	all = slices.Compact(all)
	if !slices.Contains(p.recent, all[len(all)-1]) {
		p.next, p.age = recalled.next, recalled.age
	}
	p.recent = append(p.room[:0], all[max(0, len(all)-limits.Window):]...)
}

// eachHeader calls visit with the header of each intact batch of a segment, from about the position skip on.
func (l *Log) eachHeader(s *segment, skip int64, limit Mark, visit func(header record.Batch)) error {
	if s.base == limit.Offset {
		return nil
	}
	if err := l.env.cache.acquire(l.env.FS, s); err != nil {
		return err
	}
	span := &Span{log: l, segment: s}
	defer span.Close()
	if err := span.start(limit, func(m Mark) bool { return m.Pos <= skip }); err != nil {
		return err
	}
	for sc := span.scanner; !sc.Done(); {
		if header := sc.Next(); header != nil {
			visit(header)
			continue
		}
		found, err := skipDamage(s.path, sc)
		if err != nil {
			return err
		}
		if start, _ := l.Range(); found.To > start {
			l.report(found.Damage)
		}
	}
	return nil
}
