package httpapi

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/recordtext"
)

const (
	jsonType      = "application/json"
	jsonLinesType = "application/x-ndjson"

	// pieceBytes is how much of a reply collects before it is sent.
	pieceBytes = 16 << 10
)

// A reply is a response's body on its way out. It holds one piece at a time, however
// long it is. Append to buf, and call sendIfFull now and then.
type reply struct {
	c       *call
	status  int // 0 once it has been sent
	buf     []byte
	charged int // for the largest record so far
	message weir.Message
	err     error // the first failure, after which nothing is sent
}

func (c *call) beginReply(status int, contentType string) *reply {
	c.w.Header().Set("Content-Type", contentType)
	return &reply{c: c, status: status}
}

// appendRecord appends a record as `weir consume --format json` writes it, without its
// closing brace. appended is the time to give if the record has none of its own.
func (r *reply) appendRecord(topic string, partition int32, offset, appended int64, rec *record.Record) {
	// A byte may take six in JSON, and the buffer is copied as it grows.
	if need := 8*rec.Size() + 128*len(rec.Headers); need > r.charged && r.err == nil {
		r.err = r.c.charge(need - r.charged)
		r.charged = need
	}
	if r.err != nil {
		return
	}
	m := &r.message
	m.Topic, m.Partition, m.Offset = topic, int(partition), offset
	m.Key, m.Value, m.Headers = rec.Key, rec.Value, m.Headers[:0]
	m.AppendTime = time.UnixMilli(appended)
	m.Time = m.AppendTime
	if rec.HasTime {
		m.Time = time.UnixMilli(rec.Time)
	}
	for _, h := range rec.Headers {
		m.Headers = append(m.Headers, weir.Header{Key: string(h.Name), Value: h.Value})
	}
	r.buf = recordtext.AppendJSON(r.buf, m)
	r.buf = r.buf[:len(r.buf)-1]
}

// endRecord closes the object that appendRecord began.
func (r *reply) endRecord() {
	r.buf = append(r.buf, "}\n"...)
	r.sendIfFull()
}

func (r *reply) sendIfFull() {
	if len(r.buf) >= pieceBytes {
		r.send()
	}
}

func (r *reply) send() {
	if r.err == nil {
		if r.status != 0 {
			r.c.writeHeader(r.status)
			r.status = 0
		}
		_, r.err = r.c.exchange.Write(r.buf)
	}
	r.buf = r.buf[:0]
}

// finish sends the rest, and reports whether all was handed to the kernel.
func (r *reply) finish() error {
	if r.status != 0 {
		r.c.w.Header().Set("Content-Length", strconv.Itoa(len(r.buf)))
	}
	r.send()
	if r.err != nil {
		return r.err
	}
	return http.NewResponseController(r.c.w).Flush()
}

func (r *reply) finishOrAbort() {
	if err := r.finish(); err != nil {
		r.c.abort(err)
	}
}

// abort breaks the connection, so that the client cannot take part of a reply for all of it.
func (c *call) abort(cause error) {
	c.Listeners.Logger.Debug("could not finish a reply", "client", c.r.RemoteAddr, "error", cause)
	panic(http.ErrAbortHandler)
}

func (c *call) writeHeader(status int) {
	if c.Listeners.Stopping() {
		c.w.Header().Set("Connection", "close")
	}
	c.w.WriteHeader(status)
}

// validText is text that JSON can hold as a string.
func validText(text string) []byte { return []byte(strings.ToValidUTF8(text, "\uFFFD")) }
