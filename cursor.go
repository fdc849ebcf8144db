package weir

import (
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/record"
)

// never is where a cursor that follows its partition stops.
const never = math.MaxInt64

// A cursor is a reader's place in one partition.
type cursor struct {
	partitionID
	name  string // of the topic
	stop  int64
	claim *claim // in a group

	// The fetching half, guarded by the feed's mutex.
	next    int64 // the offset to fetch from
	queue   []chunk
	queued  int  // bytes
	asked   bool // it is in the latest fetch
	turn    int  // its index in the feed's order, as of then
	ended   bool // nothing more will be fetched
	resting bool // nothing is fetched for now
	offered bool // it is ready or taken

	// The decoding half, which belongs to whoever has taken the cursor.
	at       int64 // the offset to deliver next
	chunk    chunk // what is left of the one being read
	records  record.Reader
	offset   int64 // of the next of those records
	end      int64 // of their batch
	appended time.Time
}

func newCursor(name string, id partitionID, from, stop int64) *cursor {
	return &cursor{partitionID: id, name: name, stop: stop, next: from, at: from}
}

// more reports whether read would find anything. The caller has both halves.
func (cur *cursor) more() bool {
	c := &cur.chunk
	return cur.at < cur.stop && (cur.offset < cur.end || len(c.batches) > 0 || c.resume > cur.at || c.err != nil || len(cur.queue) > 0)
}

// read returns what comes next, if it has been fetched: up to most consecutive
// messages, in buf's memory; or a gap; or an error.
func (cur *cursor) read(f *feed, buf []Message, most int) ([]Message, *Gap, error) {
	msgs, c, bytes := buf[:0], &cur.chunk, 0
	for len(msgs) < most && cur.at < cur.stop {
		switch {
		case c.resume > cur.at:
			if len(msgs) > 0 {
				return msgs, nil, nil
			}
			gap := &Gap{Topic: cur.name, Partition: int(cur.partition), From: cur.at, To: min(c.resume, cur.stop)}
			cur.at = gap.To
			return msgs, gap, nil
		case cur.offset < cur.end:
			msgs = cur.decode(msgs, most)
		case len(c.batches) > 0:
			cur.nextBatch()
		case c.err != nil && len(msgs) == 0:
			return msgs, nil, c.err
		case c.err != nil || bytes >= chunkBytes && len(msgs) > 0: // messages keep their chunks in memory
			return msgs, nil, nil
		default:
			var ok bool
			if *c, ok = f.pop(cur); !ok {
				return msgs, nil, nil
			}
			bytes += len(c.batches)
		}
	}
	return msgs, nil, nil
}

func (cur *cursor) nextBatch() {
	b := record.Batch(cur.chunk.batches)
	b, cur.chunk.batches = b[:b.Size()], b[b.Size():]
	if b.IsGap() {
		cur.chunk.resume = b.End()
		return
	}
	cur.chunk.resume = b.Offset() // so that no jump in offsets can pass unreported
	cur.records, cur.offset, cur.end, cur.appended = b.Records(), b.Offset(), b.End(), time.UnixMilli(b.Time())
}

// decode appends messages from the current batch, which may begin before cur.at.
func (cur *cursor) decode(msgs []Message, most int) []Message {
	end := min(cur.end, cur.stop)
	if room := int64(most - len(msgs)); end-cur.at > room {
		end = cur.at + room
	}
	var rec record.Record
	for ; cur.offset < end; cur.offset++ {
		if !cur.records.Next(&rec) {
			cur.chunk, cur.end = chunk{err: cur.records.Err()}, 0
			break
		}
		if cur.offset < cur.at {
			continue
		}
		msgs = slices.Grow(msgs, 1)[:len(msgs)+1]
		m := &msgs[len(msgs)-1]
		m.Topic, m.Partition, m.Offset = cur.name, int(cur.partition), cur.offset
		m.Key, m.Value, m.Headers, m.Time, m.Attempt = rec.Key, rec.Value, nil, cur.appended, 0
		if rec.HasTime {
			m.Time = time.UnixMilli(rec.Time)
		}
		if len(rec.Headers) > 0 {
			m.Headers = make([]Header, len(rec.Headers))
			for i, h := range rec.Headers {
				m.Headers[i] = Header{Key: string(h.Name), Value: h.Value}
			}
		}
		cur.at++
	}
	return msgs
}
