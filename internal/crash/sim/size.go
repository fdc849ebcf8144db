package sim

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A cap on a topic's size removes a segment only while the topic is over the cap. So once
// any has gone, these come to more than the cap: what the topic holds, what it was sent and
// may have lost since, and the segment that went last. The model bounds each from above.

// segmentHeader is the most that a segment adds to its batches, and it has at least one or is the newest.
const segmentHeader = 32

// pressOnCap is a short workload that takes one topic well past its cap, as few of the others do.
// It checks the topic after each produce, and crashes it once.
func (s *simulation) pressOnCap() {
	const produces = 25
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w := s.newWorld(moment{disk: simfs.New(), model: newModel(), story: "a topic passes its cap"}, s.seed)
	w.start()
	if w.sound() {
		w.expectNoError("making a topic", w.createWith(0, settings.Topic{
			Partitions: pick[int64](w, 1, 2, 3), Durability: pick(w, s.modes...),
			SyncIntervalMs: time.Minute.Milliseconds(), SegmentBytes: 4 << 10, RetentionBytes: 24 << 10,
		}))
	}
	for i := 0; i < produces && w.sound(); i++ {
		w.advance(time.Minute)
		w.expectNoError("producing", w.produce(ctx, 0))
		w.expectNoError("reading", w.checkLive())
		w.checkSize(w.places(0))
	}
	w.checkCrashes(w.now("afterwards"))
	w.stop()
	if len(w.problems) > 0 && !s.failed {
		s.fail(w)
	}
}

// checkSize follows checkPartition of each partition of a topic, with no produce under way.
func (w *world) checkSize(places []place) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(places) == 0 {
		return
	}
	limit, segmentBytes := places[0].topic.onlyCap()
	var held, lost, removed int64
	for _, p := range places {
		inLog, unpinned, last := p.weigh(segmentBytes)
		held, lost = held+inLog, lost+unpinned
		if w.model.writesFailed { // a segment that could not be removed still counts, in each partition
			removed += last
		} else {
			removed = max(removed, last)
		}
	}
	if removed > 0 && held+lost+removed <= limit {
		w.problem(&w.counts.Lost, 1, "size retention removed more than it had to from topic %s: at most %d bytes are left under a cap of %d, with %d in the last segment to go and %d lost unacknowledged or unsynced",
			places[0].log.Topic.Name, held, limit, removed, lost)
	}
}

// onlyCap is the lowest cap that the topic has had, or 0 if anything else may have removed records.
func (t *topic) onlyCap() (limit, segmentBytes int64) {
	if slices.ContainsFunc(t.ever, func(s settings.Topic) bool { return s.RetentionMs > 0 || s.Capacity > 0 }) {
		return 0, 0
	}
	if slices.ContainsFunc(t.partitions[:], func(p partition) bool { return p.mayPurge > 0 }) {
		return 0, 0
	}
	for _, s := range t.ever {
		if s.RetentionBytes > 0 && (limit == 0 || s.RetentionBytes < limit) {
			limit = s.RetentionBytes
		}
		segmentBytes = max(segmentBytes, s.SegmentBytes)
	}
	return limit, segmentBytes
}

// weigh bounds the bytes that a partition holds, those that were sent to it and may
// never have been kept, and those of the last segment that it removed.
func (p *partition) weigh(segmentBytes int64) (held, unpinned, lastRemoved int64) {
	pinned := make([]int, len(p.sent))
	held = segmentHeader
	for _, pin := range p.pins {
		b := &p.sent[pin.batch]
		pinned[pin.batch]++
		switch end := pin.offset + b.count; {
		case end > p.start:
			held += b.size()
		case end == p.start:
			lastRemoved = max(segmentBytes, b.size())
		}
	}
	if p.start > 0 && lastRemoved == 0 { // it ended with a batch that was never acknowledged
		lastRemoved = max(segmentBytes, largestBatch+segmentHeader)
	}
	for i := range p.sent {
		b := &p.sent[i]
		unpinned += int64(max(0, b.copies-pinned[i])) * b.size()
	}
	return held, unpinned, lastRemoved
}

// size is the most that a batch adds to a log.
func (b *batch) size() int64 { return int64(len(b.data)) + segmentHeader }
