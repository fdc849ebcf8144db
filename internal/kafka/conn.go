package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"strings"
	"sync"
	"unicode"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
)

// conn speaks Kafka's protocol to one peer.
//
// Replies must go in the order of their requests. Produces are started as they
// arrive, so that they share fsyncs, and a second goroutine answers them. Any
// other request waits until those are answered, and is then served by the
// reader. So only one of the two ever writes or reports errors.
type conn struct {
	*listener.Peer
	*service
	admitted bool
	shaken   bool // a SASL mechanism has been agreed

	// The request being read.
	header
	clientID []byte

	produces   chan *produce // made with its goroutine, at the first produce
	unanswered sync.WaitGroup
	holes      map[*broker.Partition]hole
	logged     map[complaint]bool
	lastSeek   lastSeek
	positions  positions
}

// header is what is needed to answer a request.
type header struct {
	name        string
	version     int16
	correlation int32
	charge      *listener.Charge
}

func (s *service) serve(p *listener.Peer) {
	c := &conn{Peer: p, service: s}
	var err error
	if p.Listeners.Tokens == nil {
		err = c.admit("")
	}
	for err == nil {
		err = c.serveRequest()
	}
	c.endLoneCommits()
	c.unanswered.Wait()
	if c.produces != nil {
		close(c.produces)
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		err = errcode.New(errcode.Unsupported, "this broker needs TLS: set security.protocol to SSL or SASL_SSL")
	}
	// Kafka's protocol has no way to say why a connection ends, so the log must.
	if e, ok := errors.AsType[*errcode.Error](err); ok {
		p.Listeners.Logger.Warn("closed a Kafka connection", "client", p.RemoteAddr(), "error", e.Message)
		p.Listeners.OnError("kafka_connection", e.Code)
	} else {
		p.Listeners.Logger.Debug("a Kafka connection ended", "client", p.RemoteAddr(), "cause", err)
	}
}

func (c *conn) admit(token string) error {
	err := c.Authenticate(token)
	c.admitted = err == nil
	return err
}

// serveRequest judges a request by its first eight bytes, before it reads the rest.
func (c *conn) serveRequest() error {
	head, err := c.Header(8)
	if err != nil {
		return err
	}
	if err := listener.RefuseTLS(head); err != nil {
		return err
	}
	size, key := int64(be.Uint32(head)), kmsg.Key(be.Uint16(head[4:]))
	api, known := apis[key]
	c.name, c.version = api.name, int16(be.Uint16(head[6:]))
	switch limit := cmp.Or(api.frame, max(c.limits.BufferBytes/2, c.limits.FrameBytes())); {
	case !known && key.Name() == "Unknown":
		return errcode.New(errcode.Malformed, "this port is for Kafka's clients, and no request of theirs begins with %q", head)
	case !known, key != kmsg.ApiVersions && (c.version < api.min || c.version > api.max):
		return errcode.New(errcode.Unsupported, "Kafka's %s request, version %d, is not supported: see docs/kafka.md", key.Name(), c.version)
	case !c.admitted && key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate:
		return errcode.New(errcode.Unauthenticated, "this broker requires a token: use SASL PLAIN, with the token as the password")
	case size > int64(limit) && key == kmsg.Produce:
		return errcode.New(errcode.Limit, "a produce of %d bytes is over the limit of %d: raise max-buffer-bytes, or have the client send smaller requests", size, limit)
	case size > int64(limit):
		return errcode.New(errcode.Limit, "a %s request of %d bytes is over the limit of %d", key.Name(), size, limit)
	}
	if key != kmsg.Produce {
		c.unanswered.Wait()
		c.Doubt() // even the reply to a fetch gives an end
	}
	c.charge = c.NewCharge()
	defer c.releaseRequest()
	frame, err := c.Frame(c.charge, 4+int(size))
	if err != nil {
		return err
	}
	r := cursor{data: frame}
	r.take(8)
	c.correlation = int32(r.int32())
	c.clientID = r.nullable(r.int16())
	if r.short {
		return c.malformed()
	}
	c.SetName(string(c.clientID[:min(len(c.clientID), limits.NameBytes)]))
	return api.serve(c, r.data)
}

// releaseFrame gives back the present request's bytes.
func (c *conn) releaseFrame() {
	c.clientID = nil // it is part of them
	c.charge.ReleaseBuffer()
}

// handOver leaves the present request's charge to whoever will answer it.
func (c *conn) handOver() {
	c.releaseFrame()
	c.charge = nil
}

// releaseRequest gives back all that the present request holds, unless it was handed over.
func (c *conn) releaseRequest() {
	if c.charge != nil {
		c.releaseFrame()
		c.charge.Release()
	}
}

func (c *conn) malformed() error {
	return errcode.New(errcode.Malformed, "malformed %s request of version %d", c.name, c.version)
}

// appendReply appends the frame that answers h.
func (h header) appendReply(buf []byte, resp kmsg.Response) []byte {
	at := len(buf)
	resp.SetVersion(h.version)
	buf = resp.AppendTo(be.AppendUint32(be.AppendUint32(buf, 0), uint32(h.correlation)))
	be.PutUint32(buf[at:], uint32(len(buf)-at-4))
	return buf
}

func (c *conn) reply(resp kmsg.Response) error {
	frame := c.appendReply(make([]byte, 0, 128), resp)
	c.releaseFrame()
	c.charge.Resize(cap(frame)) // only the frame is left of the request
	_, err := c.Write(frame)
	return err
}

// reserve adds to the present request's charge, for a reply that grows with what
// the broker holds. It reports false if the connection has ended meanwhile.
func (c *conn) reserve(bytes int) bool { return c.charge.Grow(c.Context(), bytes) == nil }

// client is the client's name for itself, made fit to show.
func (c *conn) client() string {
	name := string(c.clientID[:min(len(c.clientID), limits.NameBytes)])
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) && r != unicode.ReplacementChar {
			return r
		}
		return '?'
	}, name)
}

// need returns Forbidden unless the client has the right that the present request needs.
func (c *conn) need(right access.Right) error { return c.Require(right, c.name) }

// needForCluster is need for a request about the broker itself, whose refusal has a code of its own.
func (c *conn) needForCluster(right access.Right) error {
	if err := c.need(right); err != nil {
		return refuse(clusterAuthorizationFailed, "%v", err)
	}
	return nil
}

// administer checks that the client may change a topic, and that the name is one that a topic could have.
func (c *conn) administer(topic string) error {
	if err := c.Allow(access.Admin, topic); err != nil {
		return err
	}
	return checkCouldExist(topic)
}

// partition finds a partition that the client has a right to.
func (c *conn) partition(right access.Right, topic string, index int32) (*broker.Partition, error) {
	if err := c.Allow(right, topic); err != nil {
		return nil, err
	}
	t, err := c.broker.Topic(topic)
	if err != nil {
		return nil, err
	}
	return t.Partition(index)
}
