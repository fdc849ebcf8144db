package sim

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// The checker asks a broker only what a client could, and compares the answers
// with the model. What it has seen then becomes part of the model: a broker that
// has shown something must show it again after any later crash.

// A place is one partition, in the model and in the broker.
type place struct {
	topic *topic
	*partition
	log *broker.Partition
}

func (p place) String() string { return fmt.Sprintf("%s/%d", p.log.Topic.Name, p.log.Index) }

// A view is all that a partition serves.
type view struct {
	start, end int64
	batches    []record.Batch
}

func look(log *broker.Partition) (v view, err error) {
	v.start, v.end = log.Range()
	data := make([]byte, 0, log.Bytes())
	for offset := v.start; offset < v.end; {
		span, err := log.Read(offset, 3000)
		if errcode.Is(err, errcode.OutOfRange) {
			if start, _ := log.Range(); start > v.start {
				return look(log) // a sync has just moved a ring on
			}
		}
		if span == nil {
			return v, cmp.Or(err, fmt.Errorf("nothing can be read at offset %d, before the end at %d", offset, v.end))
		}
		data, err = span.AppendTo(data)
		offset = span.To.Offset
		v.end = max(v.end, offset)
		span.Close()
		if err != nil {
			return v, err
		}
	}
	for len(data) > 0 {
		var b record.Batch
		if b, data, err = record.Split(data); err != nil {
			return v, err
		}
		v.batches = append(v.batches, b)
	}
	return v, nil
}

// checkAll checks a broker that has just started, and so has nothing in flight.
func (w *world) checkAll() error {
	for i, name := range topicNames {
		found, err := w.broker.Topic(name)
		if err != nil && !errcode.Is(err, errcode.UnknownTopic) {
			return err
		}
		if !w.checkTopic(&w.model.topics[i], name, found) {
			continue
		}
		for _, p := range w.places(i) {
			if err := w.checkPartition(p, true); err != nil {
				return err
			}
		}
		w.checkSize(w.places(i))
	}
	return nil
}

// checkTopic reports whether the topic exists, as it should.
func (w *world) checkTopic(t *topic, name string, found *broker.Topic) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := absent
	if found != nil {
		s = found.Settings()
	}
	switch {
	case !slices.Contains(t.settings, s):
		w.problem(&w.counts.Other, 1, "topic %s has the settings %v, not one of %v (zeros stand for no topic)", name, s, t.settings)
		for i := range t.partitions[s.Partitions:] {
			p := &t.partitions[int(s.Partitions)+i]
			for _, pin := range p.pins {
				w.counts.Lost += int(p.sent[pin.batch].count)
			}
		}
	case found == nil:
		*t = newTopic()
	case t.id != 0 && t.id != found.ID:
		w.problem(&w.counts.Other, 1, "topic %s has changed its identity", name)
	default:
		t.id, t.settings = found.ID, maybe[settings.Topic]{s}
		return true
	}
	return false
}

func (w *world) checkPartition(p place, restarted bool) error {
	v, err := look(p.log)
	if err != nil {
		return err
	}
	w.checkCommits(p)
	w.mu.Lock()
	defer w.mu.Unlock()
	stored := w.identify(p, v)
	w.checkPins(p, v, stored, restarted)
	if v.end < p.end {
		w.problem(&w.counts.Other, 1, "%v ends at %d, and once ended at %d", p, v.end, p.end)
	}
	if v.start < p.purged {
		w.problem(&w.counts.Other, 1, "%v starts at %d, and was purged up to %d", p, v.start, p.purged)
	}
	if s := p.log.Topic.Settings(); restarted && s.Capacity > 0 && s.WhenFull == settings.DropOldest && v.end-v.start > s.Capacity {
		w.problem(&w.counts.Other, 1, "%v holds %d to %d, more than its capacity of %d", p, v.start, v.end, s.Capacity)
	}

	p.start, p.end = v.start, v.end
	for _, s := range stored {
		p.pin(s.offset, s.batch, read)
	}
	if restarted && (v.start == 0 || len(stored) > 0) { // what is not here now must never come back
		for i := range p.sent {
			if (v.start == 0 || i > stored[0].batch) && !slices.ContainsFunc(stored, func(s pin) bool { return s.batch == i }) {
				p.sent[i].tries = 0
			}
		}
	}
	return nil
}

// identify finds what was sent for each batch that is served.
func (w *world) identify(p place, v view) (stored []pin) {
	copies := make([]int, len(p.sent))
	next, last := v.start, -1
	for n, b := range v.batches {
		count := int(b.Count())
		if b.Offset() != next && (n > 0 || b.Offset() > next || b.End() <= next) {
			w.problem(&w.counts.Reordered, count, "%v serves offset %d where %d is due", p, b.Offset(), next)
		}
		next = b.End()
		i, found := slices.BinarySearchFunc(p.sent, serialOf(b), func(s batch, serial uint32) int { return cmp.Compare(s.serial, serial) })
		if !found {
			w.problem(&w.counts.NeverSent, count, "%v offset %d holds a batch that was never sent there", p, b.Offset())
			continue
		}
		sent := &p.sent[i]
		copies[i]++
		switch {
		case !sameRecords(b, sent.data):
			w.problem(&w.counts.Altered, count, "%v offset %d differs from batch %d as it was sent", p, b.Offset(), sent.serial)
		case sent.tries == 0:
			w.problem(&w.counts.NeverSent, count, "%v offset %d holds batch %d, which was refused or cut off", p, b.Offset(), sent.serial)
		case copies[i] > min(sent.tries, sent.copies):
			w.problem(&w.counts.Duplicated, count, "%v offset %d holds batch %d once more", p, b.Offset(), sent.serial)
		case i < last, sent.follows && n > 0 && i > last+1:
			w.problem(&w.counts.Reordered, count, "%v offset %d holds batch %d out of its order", p, b.Offset(), sent.serial)
		}
		stored, last = append(stored, pin{b.Offset(), i, read}), i
	}
	return stored
}

func serialOf(b record.Batch) uint32 {
	var first record.Record
	if records := b.Records(); !records.Next(&first) || len(first.Value) < 4 {
		return 0
	}
	return binary.BigEndian.Uint32(first.Value)
}

func sameRecords(a, b record.Batch) bool {
	return a.Count() == b.Count() && bytes.Equal(a[record.HeaderSize:], b[record.HeaderSize:])
}

// checkPins holds the broker to its word.
func (w *world) checkPins(p place, v view, stored []pin, restarted bool) {
	for _, promised := range p.pins {
		b := &p.sent[promised.batch]
		offset, end := promised.offset, promised.offset+b.count
		i, found := slices.BinarySearchFunc(stored, offset, func(s pin, offset int64) int { return cmp.Compare(s.offset, offset) })
		switch {
		case offset < v.start && !p.topic.mayExpire(p.partition, b, min(end, v.start), v.end, w.model.now):
			w.problem(&w.counts.Lost, int(min(end, v.start)-offset), "%v starts at %d, but offset %d was not due to expire", p, v.start, offset)
		case end <= v.start, found && stored[i].batch == promised.batch:
		case offset >= v.end && promised.strength == written && !restarted: // not yet synced, so not yet shown
		case offset < v.end && promised.strength == read:
			w.problem(&w.counts.OffsetsChanged, int(b.count), "%v offset %d was read as batch %d, and is now another", p, offset, b.serial)
		default:
			w.problem(&w.counts.Lost, int(b.count), "%v lacks batch %d at offset %d; it ends at %d", p, b.serial, offset, v.end)
		}
	}
}

func (w *world) checkCommits(p place) {
	for g, group := range groupNames {
		c, ok := w.broker.Committed(group, p.log)
		if !ok {
			c.Offset = noCommit
		}
		start, _ := p.log.Range()
		w.update(func() {
			if ok && (c.Offset < start || c.Missed > 0) && !p.topic.hasHadRetention() {
				w.problem(&w.counts.Other, 1, "group %s is at %d in %v, which starts at %d, and has missed %d: a purge is not missed", group, c.Offset, p, start, c.Missed)
			}
			if !slices.Contains(p.commits[g], c.Offset) {
				w.problem(&w.counts.CommitsBack, 1, "group %s is at %d in %v, not at one of %v", group, c.Offset, p, p.commits[g])
			}
			p.commits[g] = maybe[int64]{c.Offset}
		})
	}
}

// checkHealth is for after the checks that read: no crash and no failed
// operation harms synced data, so any report of damage is false.
func (w *world) checkHealth() {
	for _, d := range w.broker.Damage() {
		w.update(func() { w.problem(&w.counts.FalseDamage, 1, "%v", d) })
	}
}

// verify holds the offline check to the same: a torn tail is not damage.
func (w *world) verify() {
	disk := w.disk.Kill()
	if _, err := disk.List(filepath.Join(dataDir, datadir.TopicsName)); err != nil || w.archive != nil {
		return // it is not a data directory yet
	}
	report, err := offline.Verify(disk, dataDir)
	if err == nil {
		err = report.Err()
	}
	if err != nil {
		w.update(func() { w.problem(&w.counts.FalseDamage, 1, "verify: %v", err) })
	}
}
