// Package httpapi lets any program with an HTTP client publish records, read them
// and take jobs. Like package kafka it is a translator at the edge: each request
// becomes calls on the same broker that Weir's own protocol uses.
//
// routes.go lists the requests, and docs/openapi.yaml describes them. This file
// admits a request, query.go and body.go read it, and reply.go and errors.go answer it.
// The handlers are in publish.go, read.go and leases.go.
package httpapi

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
)

const (
	// maxFields bounds the memory that a request's header holds while the request waits.
	maxFields = 200
	// requestBytes is what any request is charged, beyond its URL: its header, its state and an error.
	requestBytes = 4 << 10
)

// Listen serves HTTP on addr until listeners is closed, and returns the address bound.
func Listen(listeners *listener.Set, addr string) (string, error) {
	s := service{listeners}
	return listeners.ListenHTTP(addr, s, s.refuseConnection)
}

type service struct{ listeners *listener.Set }

// A call is one request and its reply.
type call struct {
	listener.Principal
	broker   *broker.Broker
	w        http.ResponseWriter
	r        *http.Request
	exchange *listener.Exchange
	ctx      context.Context // ends when the client goes, its token is revoked or the broker stops

	label string // in the count of errors
	name  string // of the topic, group or lease in the path
	query query
}

func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{broker: s.listeners.Broker, w: w, r: r, exchange: s.listeners.NewExchange(w, r), label: connectionLabel}
	c.Listeners = s.listeners
	defer c.exchange.Close()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff") // a browser must not run a record as a page or a script

	if err := c.admit(); err != nil {
		w.Header().Set("Connection", "close") // so that a stranger keeps no place among max-connections
		s.logRefusal(r.RemoteAddr, err)
		c.fail(err)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	unhook := context.AfterFunc(c.Pass.Context(), cancel)
	defer unhook()
	c.ctx = ctx
	if err := c.serve(); err != nil {
		c.fail(err)
	}
}

func (s service) logRefusal(client string, err error) {
	s.listeners.Logger.Warn("refused a connection", "client", client, "protocol", "http", "error", err.Error())
}

// admit finds out who the client is, or refuses it.
func (c *call) admit() error {
	fields := 0
	for _, values := range c.r.Header {
		fields += len(values)
	}
	if fields > maxFields {
		return withStatus(http.StatusRequestHeaderFieldsTooLarge,
			errcode.New(errcode.Limit, "the request has %d header fields, and the limit is %d", fields, maxFields))
	}
	if c.Listeners.Tokens == nil {
		if err := refuseWebPage(c.r); err != nil {
			return err
		}
	}
	principal, err := c.Listeners.AuthenticateHTTP(c.r, bearerToken(c.r))
	if errcode.Is(err, errcode.Unauthenticated) && bearerToken(c.r) == "" {
		return errcode.New(errcode.Unauthenticated, `this broker needs a token: send the header "Authorization: Bearer TOKEN"`)
	}
	c.Pass = principal.Pass
	return err
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// refuseWebPage keeps a page in a browser from using a broker that has no tokens. A browser
// sends Origin with every POST. A page whose own name has been pointed at this machine
// may GET without one, but its Host is then a name from the DNS, which has a dot.
func refuseWebPage(r *http.Request) error {
	if _, sent := r.Header["Origin"]; sent {
		return errcode.New(errcode.Forbidden, "a broker without tokens refuses a request with an Origin header, as any web page could send it: start the broker with --tokens")
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && strings.Contains(host, ".") {
		return errcode.New(errcode.Forbidden, "a broker without tokens refuses the Host %.100q: use an IP address or a name with no dot, or start the broker with --tokens", host)
	}
	return nil
}

// serve runs the request's handler. If it returns an error, nothing has been sent.
func (c *call) serve() error {
	route, err := c.findRoute()
	if err != nil {
		return err
	}
	c.label = route.label
	if err := c.Require(route.right, "this request"); err != nil {
		return err
	}
	if err := c.charge(requestBytes + 16*len(c.r.RequestURI)); err != nil {
		return err
	}
	if c.query, err = parseQuery(c.r.URL.RawQuery, route.parameters); err != nil {
		return err
	}
	if !route.hasBody {
		if err := c.refuseBody(); err != nil {
			return err
		}
	}
	return route.handle(c)
}

// charge waits until the request may hold that many more bytes.
func (c *call) charge(bytes int) error { return c.exchange.Grow(c.ctx, bytes) }
