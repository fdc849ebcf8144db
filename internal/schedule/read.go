package schedule

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
)

const (
	// turnBytes is the size at which one turn stops taking more records to store, read or move.
	turnBytes = 1 << 20
	// spanBytes is how much of the log a scan reads at a time.
	spanBytes = 256 << 10
)

// scan calls visit with each batch from the one that holds offset, until it reaches end or has
// read limit bytes. visit must not keep the batch. scan steps over damage, and returns the offset
// that it reached.
func (s *Store) scan(offset, end, limit int64, visit func(record.Batch) error) (int64, error) {
	buf := s.spare
	defer func() {
		if cap(buf) <= 2*spanBytes {
			s.spare = buf
		}
	}()
	for read := int64(0); offset < end && read < limit; {
		span, err := s.log.Read(offset, min(limit, spanBytes))
		if d, ok := errors.AsType[commitlog.Damage](err); ok {
			s.lose(d)
			offset = d.To
			continue
		}
		if err != nil {
			return offset, err
		}
		offset, read = span.To.Offset, read+span.Size()
		buf, err = span.Each(buf, visit)
		span.Close()
		if err != nil {
			return offset, err
		}
	}
	return offset, nil
}

// lose gives up the records whose entries are damaged. The log has reported the damage.
func (s *Store) lose(d commitlog.Damage) {
	s.mu.Lock()
	dropped := s.state.dropOffsets(d.From, d.To)
	s.mu.Unlock()
	if dropped > 0 {
		s.cfg.Logger.Error("scheduled records are lost to damage", "records", dropped, "file", d.File)
	}
}

// withinBytes returns as many of the first items as fit in limit, and at least one.
func withinBytes(items []item, limit int64) []item {
	for i, it := range items {
		limit -= int64(it.size)
		if limit < 0 {
			return items[:max(i, 1)]
		}
	}
	return items
}

// load reads the entries of items, and returns them in the items' order, as they would
// be moved. It leaves out those that are damaged. The caller holds turn.
func (s *Store) load(items []item) ([]Entry, error) {
	// The items are read in the log's order, so that each batch is read once.
	offset := func(i int) int64 { return s.state.offset(items[i]) }
	wanted := make([]int, len(items))
	for i := range wanted {
		wanted[i] = i
	}
	slices.SortFunc(wanted, func(i, j int) int { return cmp.Compare(offset(i), offset(j)) })

	entries := make([]Entry, len(items))
	keep := func(at int64, e Entry) error {
		if len(wanted) > 0 && offset(wanted[0]) == at {
			e.Kind, e.Time, e.Record = EntryMoved, items[wanted[0]].Due, bytes.Clone(e.Record)
			entries[wanted[0]] = e
			wanted = wanted[1:]
		}
		return nil
	}
	for len(wanted) > 0 {
		// Entries that lie close together share a read. Their sizes give the length of that read.
		first, last, size := offset(wanted[0]), offset(wanted[0]), int64(1)
		for _, i := range wanted[1:] {
			if offset(i) != last+1 || size >= spanBytes {
				break
			}
			last, size = last+1, size+int64(items[i].size)+record.HeaderSize
		}
		reached, err := s.scan(first, last+1, size, func(b record.Batch) error { return Entries(b, keep) })
		if err != nil {
			return nil, err
		}
		for len(wanted) > 0 && offset(wanted[0]) < reached { // damaged
			wanted = wanted[1:]
		}
	}
	return slices.DeleteFunc(entries, func(e Entry) bool { return !e.HoldsRecord() }), nil
}

// loadRecords is load, with the records decoded.
func (s *Store) loadRecords(items []item) ([]Record, error) {
	entries, err := s.load(items)
	records := make([]Record, len(entries))
	for i, e := range entries {
		records[i] = Record{Position: Position{e.Time, e.ID}, Partition: e.Partition}
		if err := record.Decode(e.Record, &records[i].Record); err != nil {
			return nil, fmt.Errorf("record %d of %s: %w", e.ID, datadir.ScheduledName, err)
		}
	}
	return records, err
}

// List returns the next records that a topic will get after a position, which is zero
// for the first call. It returns up to limit records and about maxBytes, and none at the end.
func (s *Store) List(topic uint64, after Position, limit int, maxBytes int64) ([]Record, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.cfg.Running(); err != nil {
		return nil, err
	}
	for s.state.topics[topic] != nil {
		items := withinBytes(s.state.topics[topic].first(max(limit, 1), after, never), maxBytes)
		records, err := s.loadRecords(items)
		if len(records) > 0 || len(items) == 0 || err != nil {
			return records, err
		}
		after = items[len(items)-1].Position // all were damaged
	}
	return nil, nil
}

// NextID is above every id that has been given out.
func (s *Store) NextID() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.end + 1
}

// Export calls emit with batches of moved entries for a topic's records with ids below end. It
// holds up no other work while emit runs. A record that Export leaves out has been cancelled, is
// lost to damage, or was on the disk in its topic before Export returned.
func (s *Store) Export(topic uint64, end int64, emit func(record.Batch) error) error {
	for from := int64(0); from < end; {
		entries, next, err := s.loadFrom(topic, from, end)
		if err != nil {
			return err
		}
		var batches batcher
		for _, e := range entries {
			batches.add(e)
		}
		for _, b := range batches.finish() {
			if err := emit(b); err != nil {
				return err
			}
		}
		from = next
	}
	return nil
}

// loadFrom loads one turn's worth of a topic's records in a range of ids, and says where to go on.
func (s *Store) loadFrom(topic uint64, from, end int64) (entries []Entry, next int64, err error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	t := s.state.topics[topic]
	if t == nil {
		return nil, end, nil
	}
	var items []item
	for it := range t.from(from) {
		if it.ID >= end || len(items) == roundRecords {
			break
		}
		items = append(items, it)
	}
	if len(items) == 0 {
		return nil, end, nil
	}
	items = withinBytes(items, turnBytes)
	entries, err = s.load(items)
	return entries, items[len(items)-1].ID + 1, err
}
