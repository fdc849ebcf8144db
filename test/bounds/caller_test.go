package bounds

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

// A caller sends requests on one connection, and wants each to succeed.
type caller struct {
	bare.Conn
	site    *site
	in      *bufio.Reader
	body    bytes.Buffer    // of the last HTTP reply; reused, so that the client's own allocations are not timed
	checked map[string]bool // the kinds of Kafka request whose reply has been searched for errors
}

// open connects to a request's listener, and sends its opening.
func (s *site) open(r request) *caller {
	c := s.dial(r.listener)
	s.must(c.SetDeadline(time.Time{}))
	_, err := c.Write(r.opening)
	s.must(err)
	opened := &caller{Conn: c, site: s, in: bufio.NewReader(c), checked: map[string]bool{}}
	if r.joins {
		opened.await(r, func(h wire.Header) bool { return h.Type == wire.TypePart })
	}
	return opened
}

func (c *caller) call(r request) {
	switch listeners[r.listener].protocol {
	case "weir":
		c.callNative(r)
	case "kafka":
		c.callKafka(r)
	default:
		c.callHTTP(r)
	}
}

// callNative passes over the answers to the connection's opening, unless they are errors.
func (c *caller) callNative(r request) {
	const correlation = 99
	frame := append([]byte(nil), r.frame...)
	binary.BigEndian.PutUint32(frame[5:], correlation)
	_, err := c.Write(frame)
	c.site.must(err)
	c.await(r, func(h wire.Header) bool { return h.Type == wire.TypeReply && h.Correlation == correlation })
}

// await reads frames until it meets the one that is wanted.
func (c *caller) await(r request, wanted func(wire.Header) bool) {
	for {
		h := wire.ParseHeader(c.read(wire.HeaderSize))
		body := c.read(int(h.Length))
		if h.Type == wire.TypeError {
			c.site.Fatalf("%v: %q", r, body)
		}
		if wanted(h) {
			return
		}
	}
}

var kafkaError = regexp.MustCompile(`ErrorCode:-?[1-9]\d*`)

func (c *caller) callKafka(r request) kmsg.Response {
	_, err := c.Write(r.frame)
	c.site.must(err)
	reply := c.read(int(binary.BigEndian.Uint32(c.read(4))))
	resp := kmsg.ResponseForKey(int16(binary.BigEndian.Uint16(r.frame[4:])))
	resp.SetVersion(int16(binary.BigEndian.Uint16(r.frame[6:])))
	c.site.must(resp.ReadFrom(reply[4:]))
	if !c.checked[r.kind] { // only once, since it takes longer than the request
		c.checked[r.kind] = true
		if code := kafkaError.FindString(fmt.Sprintf("%+v", resp)); code != "" {
			c.site.Fatalf("%v: %s", r, code)
		}
	}
	return resp
}

func (c *caller) callHTTP(r request) []byte {
	_, err := c.Write(r.frame)
	c.site.must(err)
	response, err := http.ReadResponse(c.in, nil)
	c.site.must(err)
	c.body.Reset()
	_, err = c.body.ReadFrom(response.Body)
	c.site.must(errors.Join(err, response.Body.Close()))
	if response.StatusCode >= 300 {
		c.site.Fatalf("%v: %s: %s", r, response.Status, &c.body)
	}
	return c.body.Bytes()
}

func (c *caller) read(n int) []byte {
	data := make([]byte, n)
	_, err := io.ReadFull(c.in, data)
	c.site.must(err)
	return data
}
