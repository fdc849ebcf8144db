package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/recordtext"
	"github.com/weirmq/weir/internal/settings"
)

const (
	maxWarnings = 5
	// lineBufferBytes is the size of each of a recordtext.Reader's two buffers.
	lineBufferBytes = 4 << 10
	// fieldBytes is the most memory that the fields and headers of one line of JSON take to decode.
	fieldBytes = 2 << 20
)

// A publication is the records of one request, all read and checked before any is stored.
type publication struct {
	records  record.Batch // sealed
	warnings []string
}

// publish stores a body's records, now or when they are due.
func (c *call) publish() error {
	q := &c.query
	form := recordtext.Form{
		Format: q.choice("format", recordtext.Raw, recordtext.Lines, recordtext.JSON),
		Key:    q.bytes("key"), Headers: q.headers(),
		MaxBytes: c.Listeners.Limits.RecordBytes, BufferBytes: lineBufferBytes,
	}
	partition := q.partition(broker.AnyPartition)
	when := broker.When{Delay: q.duration("delay", 0, limits.MaxDelay), At: q.time("at")}
	if q.has("delay") && q.has("at") {
		q.refuse("delay and at both say when the records are due: give one of them")
	}
	if q.err != nil {
		return q.err
	}
	if err := settings.CheckTopicName(c.name); err != nil {
		return err
	}
	if err := c.Allow(access.Produce, c.name); err != nil {
		return err
	}

	p, err := c.readPublication(form)
	if err != nil {
		return err
	}
	if c.Pass.Context().Err() != nil { // a body can be slow to arrive
		return errRevoked
	}
	t, err := c.broker.EnsureTopic(c.name)
	if err == nil && partition != broker.AnyPartition {
		_, err = t.Partition(partition)
	}
	switch {
	case err != nil:
		return err
	case p.records.Count() == 0:
		c.beginReply(http.StatusOK, jsonType).finishPublication(p, []byte("{"), nil)
		return nil
	case q.has("delay") || q.has("at"):
		return c.schedule(t, partition, when, p)
	}
	return c.produce(t, partition, p)
}

func (c *call) readPublication(form recordtext.Form) (*publication, error) {
	limit, advice := c.Listeners.Limits.HTTPBodyBytes(), "send it in several requests"
	if form.Format == recordtext.Raw {
		limit, advice = form.MaxBytes, "it is one record, so raise max-record-bytes, or give format=lines or format=json if it is several"
	}
	body, err := c.body(limit, advice)
	if err != nil {
		return nil, err
	}
	if err := c.charge(decodingBytes(form, len(body))); err != nil {
		return nil, err
	}
	p := new(publication)
	form.Warn = p.warn
	if p.records, err = c.decodeRecords(recordtext.NewReader(bytes.NewReader(body), form)); err != nil {
		return nil, p.explain(err)
	}
	c.exchange.ReleaseBuffer()
	c.exchange.Resize(requestBytes + cap(p.records)) // the rest is done with
	return p, nil
}

// decodingBytes is the most memory that a recordtext.Reader takes for a body of that size.
func decodingBytes(form recordtext.Form, size int) int {
	if form.Format == recordtext.JSON {
		return 4*lineBufferBytes + 3*size + min(64*size, fieldBytes)
	}
	return 4*lineBufferBytes + 2*min(size, form.MaxBytes)
}

// warn says each thing once, and not many.
func (p *publication) warn(message string) {
	if len(p.warnings) < maxWarnings && !slices.Contains(p.warnings, message) {
		p.warnings = append(p.warnings, message)
	}
}

// explain adds the warnings to the error for a bad line, since they may name its cause.
func (p *publication) explain(err error) error {
	e, ok := errors.AsType[*errcode.Error](err)
	if !ok || len(p.warnings) == 0 {
		return err
	}
	return errcode.New(e.Code, "%s; also, %s", e.Message, strings.Join(p.warnings, "; "))
}

func (c *call) decodeRecords(reader *recordtext.Reader) (record.Batch, error) {
	// A key and headers from the query are added to every line, so a small body can make large records.
	limit := 2 * c.Listeners.Limits.HTTPBodyBytes()
	batch := record.Begin(nil)
	var stored record.Record
	for count := 0; ; count++ {
		rec, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			batch.Seal(0, 0, count)
			return batch, nil
		case err != nil:
			return nil, badLine(reader.Line(), err)
		case count == limits.HTTPRecords:
			return nil, errcode.New(errcode.Limit, "the body has over %d records: send it in several requests", limits.HTTPRecords)
		}
		toStored(&stored, rec)
		if batch, err = c.makeRoom(batch, encodedBytes(&stored), limit); err != nil {
			return nil, err
		}
		if batch = batch.Append(&stored); len(batch) > limit {
			return nil, errcode.New(errcode.Limit, "the records, with their keys and headers, are over the limit of %d bytes: send them in several requests", limit)
		}
	}
}

func badLine(line int, err error) error {
	code := errcode.Invalid
	if errors.Is(err, recordtext.ErrTooLong) {
		code = errcode.Limit
	}
	if line == 0 {
		return errcode.New(code, "%v", err)
	}
	return errcode.New(code, "line %d: %v", line, err)
}

// toStored puts rec in the log's form.
func toStored(stored *record.Record, rec weir.Record) {
	stored.Key, stored.Value, stored.Headers = rec.Key, rec.Value, stored.Headers[:0]
	stored.Time, stored.HasTime = rec.Time.UnixMilli(), !rec.Time.IsZero()
	for _, h := range rec.Headers {
		stored.Headers = append(stored.Headers, record.Header{Name: []byte(h.Key), Value: h.Value})
	}
}

// encodedBytes is the most that a record adds to a batch.
func encodedBytes(rec *record.Record) int { return 24 + rec.Size() + 8*len(rec.Headers) }

// schedule stores all of the records or none.
func (c *call) schedule(t *broker.Topic, partition int32, when broker.When, p *publication) error {
	const entryBytes = 96 // a record's entry in the log of scheduled records, beyond its own bytes
	count := int(p.records.Count())
	if err := c.charge(len(p.records) + entryBytes*count); err != nil {
		return err
	}
	var partitions []int32
	if partition != broker.AnyPartition {
		partitions = slices.Repeat([]int32{partition}, count)
	}
	var firstID int64
	done := make(chan error, 1)
	c.broker.Schedule(t, when, p.records, partitions, func(id int64, err error) {
		firstID = id
		done <- err
	})
	// This waits even if the request has ended, since to stop would be to answer "nothing was stored".
	if err := <-done; err != nil {
		return err
	}
	c.beginReply(http.StatusOK, jsonType).finishPublication(p, []byte("{"), func(b []byte, i int) []byte {
		return append(strconv.AppendInt(append(b, `{"id":`...), firstID+int64(i), 10), '}')
	})
	return nil
}

// finishPublication sends opening, and then an entry for each record and any warnings.
func (r *reply) finishPublication(p *publication, opening []byte, appendEntry func(b []byte, i int) []byte) {
	r.buf = fmt.Appendf(r.buf, `%s"records":[`, opening)
	for i := range int(p.records.Count()) {
		if i > 0 {
			r.buf = append(r.buf, ',')
		}
		r.buf = appendEntry(r.buf, i)
		r.sendIfFull()
	}
	r.buf = append(r.buf, ']')
	if len(p.warnings) > 0 {
		r.buf = recordtext.AppendJSONBytes(append(r.buf, ','), "warning", validText(strings.Join(p.warnings, "; ")))
	}
	r.buf = append(r.buf, "}\n"...)
	r.finishOrAbort()
}
