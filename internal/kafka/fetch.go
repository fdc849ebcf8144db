package kafka

// Fetch. Records are served uncompressed, and as soon as there are any: a minimum
// above one byte is taken for one. There are no sessions and no transactions, so
// the session id is 0 and the last stable offset is the end.

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

const (
	// fetchBytes is the most records in a reply, beyond its first. It leaves room
	// for the rest of the reply in a buffer of 4 MiB.
	fetchBytes = 4<<20 - 64<<10
	// entryBytes is the most that a reply spends on a topic or a partition, beyond its name or records.
	entryBytes = 42
	// sourceBytes is the memory that a fetch keeps for each topic and partition, while it waits.
	sourceBytes = 384
	// freeBytes is how many bytes of records a reply may hold without a buffer from the budget.
	//
	// Weir's own protocol streams a fetch from the disk, but a Kafka reply begins with
	// its length and each batch with its checksum, so it must be built whole. While
	// memory is scarce, replies are no larger than this, or than their first record.
	freeBytes = 32 << 10
)

// source is one partition of a fetch.
type source struct {
	partition *broker.Partition // nil if it has failed
	offset    int64             // as asked
	from      int64             // the same, or the end if only lost records lie between
	maxBytes  int
	answer    *kmsg.FetchResponseTopicPartition
	count     int64 // of the records in the answer
}

// fetch is one request, and its reply so far.
type fetch struct {
	*conn
	reader   string // the client's broker.ReaderName
	sources  []source
	resp     kmsg.FetchResponse
	framing  int       // the reply's bytes that are not records, at most
	deadline time.Time // of the wait for records
}

func (c *conn) fetch(req *kmsg.FetchRequest) error {
	f := &fetch{conn: c, reader: c.readerName(), framing: entryBytes}
	f.resp.Topics = make([]kmsg.FetchResponseTopic, len(req.Topics))
	for i, t := range req.Topics {
		answers := make([]kmsg.FetchResponseTopicPartition, len(t.Partitions))
		for j, from := range t.Partitions {
			p, err := f.find(t.Topic, from.Partition, from.FetchOffset)
			answers[j].Default()
			answers[j].Partition, answers[j].ErrorCode = from.Partition, c.topicCode(err)
			answers[j].HighWatermark, answers[j].RecordBatches = -1, []byte{}
			f.sources = append(f.sources, source{partition: p, offset: from.FetchOffset, from: from.FetchOffset, maxBytes: int(from.PartitionMaxBytes), answer: &answers[j]})
		}
		f.resp.Topics[i].Topic, f.resp.Topics[i].Partitions = t.Topic, answers
		f.framing += len(t.Topic) + entryBytes*(1+len(answers))
	}
	if req.MinBytes > 0 {
		f.deadline = time.Now().Add(min(time.Duration(req.MaxWaitMillis)*time.Millisecond, limits.FetchWait))
	}
	c.releaseFrame()
	c.charge.Resize(2*f.framing + sourceBytes*(len(f.resp.Topics)+len(f.sources)))
	return f.serve(min(int(req.MaxBytes), fetchBytes))
}

// find returns a partition that the client may now read at that offset.
func (f *fetch) find(topic string, index int32, offset int64) (*broker.Partition, error) {
	p, err := f.partition(access.Consume, topic, index)
	if err == nil {
		err = f.checkSameTopic(p.Topic)
	}
	if err == nil {
		err = f.awaitAcknowledged(p, offset)
	}
	if err != nil {
		return nil, err
	}
	f.arrivals.note(f.reader, p, offset)
	f.noteResumed(p, offset)
	return p, nil
}

// awaitAcknowledged waits for what fast mode has acknowledged, if offset is past the end.
// Told that such an offset is out of range, a client would jump elsewhere.
func (c *conn) awaitAcknowledged(p *broker.Partition, offset int64) (err error) {
	if _, end := p.Range(); offset > end {
		_, _, err = p.SyncedRange(c.Context())
	}
	return err
}

func (f *fetch) serve(limit int) error {
	for {
		f.awaitNews()
		if f.Listeners.Scarce() { // a large reply would be built for nothing
			limit = min(limit, freeBytes)
		}
		reply, need := f.build(limit)
		switch {
		case reply != nil:
			_, err := f.Write(reply)
			return err
		case need == 0: // the news was only lost records
		case limit > freeBytes:
			limit = freeBytes
		default: // the first record alone is too large
			if _, err := f.charge.Buffer(f.Context(), need); err != nil {
				return err
			}
		}
	}
}

// hasNews reports whether any partition has records or an error to tell.
func (f *fetch) hasNews() bool {
	for _, s := range f.sources {
		if s.answer.ErrorCode != 0 {
			return true
		}
		if _, end := s.partition.Range(); s.from != end {
			return true
		}
	}
	return false
}

func (f *fetch) mayWait() bool {
	return !f.hasNews() && time.Now().Before(f.deadline) && f.Context().Err() == nil
}

func (f *fetch) awaitNews() {
	if !f.mayWait() {
		return
	}
	ctx, cancel := context.WithDeadline(f.Context(), f.deadline)
	defer cancel()
	f.charge.Polling(cancel)
	wake := make(chan struct{}, 1)
	for _, s := range f.sources {
		s.partition.Watch(wake)
		defer s.partition.Unwatch(wake)
	}
	for !f.hasNews() {
		select {
		case <-wake:
		case <-ctx.Done():
			f.deadline = time.Time{} // the wait may have been cut short
			return
		}
	}
}

// build makes the reply. If the budget cannot spare its buffer now, it returns
// the size that it needs instead. If there is nothing to tell yet, it returns neither.
func (f *fetch) build(limit int) (reply []byte, need int) {
	f.reading.take()
	defer f.reading.end()
	bench := takeBench()
	defer benchPool.Put(bench)
	defer func() { // the reply has its own copy, and may outlive the turn by long
		for _, s := range f.sources {
			s.answer.RecordBatches = []byte{}
		}
	}()

	size := f.gather(bench, limit)
	switch {
	case size == 0 && f.mayWait():
		return nil, 0
	case size <= freeBytes:
		reply = make([]byte, 0, f.framing+size)
	default:
		if reply = f.charge.SpareBuffer(f.framing + size); reply == nil {
			return nil, f.framing + size
		}
	}
	for _, s := range f.sources {
		if s.count > 0 {
			s.partition.RecordsOut.Add(s.count)
			s.partition.BytesOut.Add(int64(len(s.answer.RecordBatches)))
		}
	}
	return f.appendReply(reply, &f.resp), 0
}

// gather fills in each partition's answer, and returns the size of all their records.
func (f *fetch) gather(bench *bench, limit int) int {
	e := &bench.out
	e.buf, e.force = e.buf[:0], true
	for i := range f.sources {
		s := &f.sources[i]
		s.count = 0
		if s.partition == nil {
			continue
		}
		at := len(e.buf)
		if room := limit - at; room > 0 || e.force {
			e.limit, e.next, e.full, e.added = at+min(room, s.maxBytes), s.from, false, 0
			s.answer.ErrorCode = f.topicCode(f.read(bench, s.partition))
			if s.answer.ErrorCode == offsetOutOfRange {
				f.noteOvertaken(s)
			}
			if s.answer.ErrorCode != 0 {
				e.buf, e.added = e.buf[:at], 0
			}
			s.count = e.added
			if len(e.buf) > at {
				s.answer.RecordBatches = e.buf[at:]
			} else if s.answer.ErrorCode == 0 && !e.full {
				s.from = e.next
			}
			if e.full && room <= s.maxBytes { // the rest would be read for nothing
				limit = 0
			}
		}
		s.answer.LogStartOffset, s.answer.HighWatermark = s.partition.Range()
		if s.from == s.answer.HighWatermark { // so that a consumer that stops at the end does stop
			s.answer.HighWatermark = s.offset
		}
		s.answer.LastStableOffset = s.answer.HighWatermark
	}
	return len(e.buf)
}

// read encodes one run of a partition's batches, or more while all are gaps.
func (f *fetch) read(bench *bench, p *broker.Partition) error {
	e := &bench.out
	defer e.finish()
	for from := e.next; e.added == 0 && !e.full; {
		span, err := p.Read(e.next, int64(e.limit-len(e.buf)))
		if span == nil {
			return err
		}
		bench.weir, err = span.AppendTo(bench.weir[:0])
		span.Close()
		// The log has just checked these batches.
		for data := bench.weir; len(data) > 0 && err == nil && !e.full; {
			batch := record.Batch(data[:record.Batch(data).Size()])
			data, err = data[len(batch):], e.add(batch)
		}
		if err != nil {
			return err
		}
		if lost := e.next - from - e.added; lost > 0 && e.added > 0 {
			f.Listeners.Logger.Warn("a Kafka consumer meets lost records", "client", f.RemoteAddr(),
				"topic", p.Topic.Name, "partition", p.Index, "from", from, "lost", lost)
		}
	}
	return nil
}
