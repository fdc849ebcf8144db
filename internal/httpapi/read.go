package httpapi

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

const (
	defaultReadLimit = 1000
	// spanBytes is how much is read from the log at a time, so that a small limit reads little.
	spanBytes = 128 << 10
	// pageBytes is the size of stored records at which a reply ends, whatever its limit.
	pageBytes = 4 << 20
	// oldest stands for the offset of the oldest record that is retained.
	oldest = -1
)

// A page is the records of one reply: those from offset first up to next, with no gap among them.
type page struct {
	first, next int64
	missed      int64 // offsets just before first, whose records are lost
	batches     []record.Batch
	size        int
}

// read answers with a page of one partition's records.
func (c *call) read() error {
	q := &c.query
	index, offset := q.partition(0), q.number("offset", oldest, 0, math.MaxInt64)
	limit, wait := q.number("limit", defaultReadLimit, 1, limits.HTTPRecords), q.wait()
	if q.err != nil {
		return q.err
	}
	if err := c.Allow(access.Consume, c.name); err != nil {
		return err
	}
	t, err := c.broker.Topic(c.name)
	if err != nil {
		return err
	}
	p, err := t.Partition(index)
	if err != nil {
		return err
	}
	if t.Settings().Durability != settings.Sync { // so that a client reads what it has just published
		if _, _, err := p.SyncedRange(c.ctx); err != nil {
			return err
		}
	}

	found, err := c.awaitPage(p, offset, limit, wait)
	if errcode.Is(err, errcode.Unavailable) && c.broker.Deleted(t) {
		return errcode.New(errcode.UnknownTopic, "topic %q has been deleted", t.Name)
	}
	start, end := p.Range()
	c.setNumber("Weir-Start-Offset", start)
	c.setNumber("Weir-End-Offset", end)
	if err != nil {
		return err
	}
	c.setNumber("Weir-Next-Offset", found.next)
	c.setNumber("Weir-Missed", found.missed)
	c.sendPage(p, found)
	return nil
}

func (c *call) setNumber(header string, n int64) { c.w.Header().Set(header, strconv.FormatInt(n, 10)) }

// awaitPage returns what there is, or else waits to be woken by a sync.
func (c *call) awaitPage(p *broker.Partition, offset, limit int64, wait time.Duration) (page, error) {
	waiting, endWait := context.WithTimeout(c.ctx, wait)
	defer endWait()
	c.exchange.Polling(endWait)
	wake := make(chan struct{}, 1)
	p.Watch(wake)
	defer p.Unwatch(wake)
	for {
		topics := c.broker.Changed()
		found, err := c.readPage(p, offset, limit)
		if offset == oldest && errcode.Is(err, errcode.OutOfRange) { // retention has just moved the start
			continue
		}
		if err != nil || found.next > found.first || found.missed > 0 {
			return found, err
		}
		select {
		case <-wake:
		case <-topics:
		case <-waiting.Done():
			return found, c.ctx.Err()
		}
	}
}

// readPage passes over a gap at offset, and stops before any later gap or error, which the next request meets.
func (c *call) readPage(p *broker.Partition, offset, limit int64) (page, error) {
	if offset == oldest {
		offset, _ = p.Range()
	}
	found := page{first: offset, next: offset}
	for found.size < pageBytes {
		data, err := c.readSpan(p, found.next)
		if err != nil && found.next == offset {
			return found, err
		}
		if len(data) == 0 || !found.add(data, limit) {
			break
		}
	}
	return found, nil
}

// readSpan returns whole batches, from the one that holds offset. At the log's end it returns none.
func (c *call) readSpan(p *broker.Partition, offset int64) ([]byte, error) {
	span, err := p.Read(offset, spanBytes)
	if span == nil {
		return nil, err
	}
	defer span.Close()
	if err := c.charge(2 * int(span.Size())); err != nil { // small batches take as much again to list
		return nil, err
	}
	data, err := span.AppendTo(nil)
	if err != nil {
		return nil, err
	}
	return data, nil
}

// add takes batches, and reports whether the page can take more.
func (p *page) add(data record.Batch, limit int64) bool {
	for len(data) > 0 {
		batch := data[:data.Size()]
		data = data[len(batch):]
		resume := batch.Offset()
		if batch.IsGap() {
			resume = batch.End()
		}
		if resume > p.next {
			if p.next > p.first {
				return false
			}
			p.missed += resume - p.next
			p.first, p.next = resume, resume
		}
		if batch.IsGap() {
			continue
		}
		p.batches = append(p.batches, batch)
		p.size += len(batch)
		p.next = min(batch.End(), p.first+limit)
		if p.next == p.first+limit {
			return false
		}
	}
	return true
}

func (c *call) sendPage(p *broker.Partition, found page) {
	p.RecordsOut.Add(found.next - found.first)
	p.BytesOut.Add(int64(found.size))
	reply := c.beginReply(http.StatusOK, jsonLinesType)
	var rec record.Record
	for _, batch := range found.batches {
		records := batch.Records()
		for offset := batch.Offset(); offset < found.next && reply.err == nil && records.Next(&rec); offset++ {
			if offset >= found.first {
				reply.appendRecord(p.Topic.Name, p.Index, offset, batch.Time(), &rec)
				reply.endRecord()
			}
		}
		if err := records.Err(); err != nil {
			c.abort(err)
		}
	}
	reply.finishOrAbort()
}
