package client

import (
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/record"
)

// unbounded stands for no limit, on an offset or on a count of records.
const unbounded = math.MaxInt64

// A cursor is a reader's place in one partition.
type cursor struct {
	partitionID
	topicName string
	stop      int64  // the first offset not to deliver, or unbounded
	claim     *claim // nil outside a group

	// The fetching half, guarded by the fetcher's mutex.
	fetchOffset  int64 // where the next fetch begins
	queue        []chunk
	queuedBytes  int
	requested    bool // the latest fetch includes the cursor
	orderIndex   int  // its index in fetcher.order, as of that fetch
	ended        bool // nothing more will be fetched
	paused       bool // nothing is fetched for now
	readyOrTaken bool

	// The decoding half, which belongs to whoever has taken the cursor.
	position    int64         // the offset to deliver next
	chunk       chunk         // what is left of the current chunk
	records     record.Reader // what is left of the current batch
	batchOffset int64         // the offset of the next of those records
	batchEnd    int64
	batchTime   time.Time // when the broker appended the batch
}

func newCursor(topicName string, id partitionID, from, stop int64) *cursor {
	return &cursor{partitionID: id, topicName: topicName, stop: stop, fetchOffset: from, position: from}
}

// hasMore reports whether readCursor would find anything. The caller holds both halves.
func (cur *cursor) hasMore() bool {
	if cur.position >= cur.stop {
		return false
	}
	c := &cur.chunk
	return cur.batchOffset < cur.batchEnd || len(c.batches) > 0 || c.resume > cur.position || c.err != nil || len(cur.queue) > 0
}

// readCursor returns what comes next, if it has been fetched: up to limit
// consecutive messages, in buf's memory; or a gap; or an error.
func readCursor[H Header](f *fetcher, cur *cursor, buf []Message[H], limit int) ([]Message[H], *Gap, error) {
	msgs := buf[:0]
	c := &cur.chunk
	chunkBytes := 0 // taken from the queue by this call
	for len(msgs) < limit && cur.position < cur.stop {
		switch {
		case c.resume > cur.position:
			if len(msgs) > 0 {
				return msgs, nil, nil
			}
			gap := &Gap{Topic: cur.topicName, Partition: int(cur.partition), From: cur.position, To: min(c.resume, cur.stop)}
			cur.position = gap.To
			return msgs, gap, nil
		case cur.batchOffset < cur.batchEnd:
			msgs = decodeMessages(cur, msgs, limit)
		case len(c.batches) > 0:
			cur.nextBatch()
		case c.err != nil && len(msgs) == 0:
			return msgs, nil, c.err
		case c.err != nil: // the next call returns the error
			return msgs, nil, nil
		case chunkBytes >= maxChunkBytes && len(msgs) > 0: // messages keep their chunks in memory
			return msgs, nil, nil
		default:
			next, ok := f.nextChunk(cur)
			*c = next
			if !ok {
				return msgs, nil, nil
			}
			chunkBytes += len(c.batches)
		}
	}
	return msgs, nil, nil
}

// nextBatch moves on to the next batch of the current chunk.
func (cur *cursor) nextBatch() {
	rest := record.Batch(cur.chunk.batches)
	b := rest[:rest.Size()]
	cur.chunk.batches = rest[len(b):]
	if b.IsGap() {
		cur.chunk.resume = b.End()
		return
	}
	cur.chunk.resume = b.Offset() // so that no jump in offsets can pass unreported
	cur.records = b.Records()
	cur.batchOffset, cur.batchEnd = b.Offset(), b.End()
	cur.batchTime = time.UnixMilli(b.Time())
}

// decodeMessages appends messages from the current batch, until msgs holds limit.
// It skips the records below cur.position, since a fetch returns whole batches.
func decodeMessages[H Header](cur *cursor, msgs []Message[H], limit int) []Message[H] {
	end := min(cur.batchEnd, cur.stop)
	if room := int64(limit - len(msgs)); end-cur.position > room {
		end = cur.position + room
	}
	var rec record.Record
	for ; cur.batchOffset < end; cur.batchOffset++ {
		if !cur.records.Next(&rec) {
			cur.chunk = chunk{err: cur.records.Err()}
			cur.batchEnd = 0
			break
		}
		if cur.batchOffset < cur.position {
			continue
		}
		// The message is filled in place, over one from an earlier call.
		msgs = slices.Grow(msgs, 1)[:len(msgs)+1]
		m := &msgs[len(msgs)-1]
		m.Topic, m.Partition, m.Offset = cur.topicName, int(cur.partition), cur.batchOffset
		m.Attempt = 0
		m.setRecord(&rec, cur.batchTime)
		cur.position++
	}
	return msgs
}

// setRecord fills in what a message takes from its stored record.
func (m *Message[H]) setRecord(rec *record.Record, appended time.Time) {
	m.Key, m.Value = rec.Key, rec.Value
	m.Time, m.AppendTime = appended, appended
	if rec.HasTime {
		m.Time = time.UnixMilli(rec.Time)
	}
	m.Headers = nil
	if len(rec.Headers) > 0 {
		m.Headers = make([]H, len(rec.Headers))
		for i, h := range rec.Headers {
			m.Headers[i] = H{Key: string(h.Name), Value: h.Value}
		}
	}
}
