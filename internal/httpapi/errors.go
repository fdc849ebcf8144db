package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/recordtext"
)

var (
	errStopping = errcode.New(errcode.Unavailable, "the broker is stopping")
	errHungUp   = errcode.New(errcode.Unavailable, "the client has closed its side of the connection")
	errRevoked  = errcode.New(errcode.Unauthenticated, "the token was revoked or changed during the request")
)

// statuses has each code that a route can meet. Any other is the broker's own fault.
var statuses = map[errcode.Code]int{
	errcode.Malformed:        http.StatusBadRequest,
	errcode.Unsupported:      http.StatusBadRequest,
	errcode.Invalid:          http.StatusBadRequest,
	errcode.Unauthenticated:  http.StatusUnauthorized,
	errcode.Forbidden:        http.StatusForbidden,
	errcode.UnknownTopic:     http.StatusNotFound,
	errcode.UnknownPartition: http.StatusNotFound,
	errcode.UnknownGroup:     http.StatusNotFound,
	errcode.OutOfRange:       http.StatusNotFound,
	errcode.WrongKind:        http.StatusConflict,
	errcode.LeaseEnded:       http.StatusConflict,
	errcode.GroupDeleted:     http.StatusConflict,
	errcode.MemberDropped:    http.StatusConflict,
	errcode.Limit:            http.StatusRequestEntityTooLarge,
	errcode.TopicFull:        http.StatusTooManyRequests,
	errcode.Unavailable:      http.StatusServiceUnavailable,
	errcode.DiskFull:         http.StatusInsufficientStorage,
}

// statusError is an error whose status is not that of its code.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func withStatus(status int, err error) error { return statusError{err, status} }

func statusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	if status, ok := statuses[errcode.From(err).Code]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// stored says what a failed request has left behind: as the field "stored", and in words.
type stored struct{ field, words string }

var (
	storedNothing = stored{"nothing", "nothing was stored"}
	storedUnknown = stored{"unknown", "it may or may not have been stored"}
)

func storedBy(err error) stored {
	if errcode.From(err).Class == errcode.Unknown {
		return storedUnknown
	}
	return storedNothing
}

// appendError appends an error's object, without its closing brace.
func appendError(b []byte, err error, s stored) []byte {
	e := errcode.From(err)
	b = fmt.Appendf(b, `{"error":"%s",`, e.Code)
	b = recordtext.AppendJSONBytes(b, "message", validText(e.Message+"; "+s.words))
	return fmt.Appendf(b, `,"stored":"%s"`, s.field)
}

// fail answers with an error.
func (c *call) fail(err error) {
	if errors.Is(err, context.Canceled) {
		err = c.whyEnded()
	}
	s := storedBy(err)
	if c.r.Method == http.MethodGet {
		s = storedNothing
	}
	reply := c.beginError(err)
	reply.buf = append(appendError(reply.buf, err, s), "}\n"...)
	reply.finishOrAbort()
}

// beginError counts an error, and begins a reply with its status.
func (c *call) beginError(err error) *reply {
	e := errcode.From(err)
	if e != errHungUp { // that is how a client gives up waiting
		c.Listeners.OnError(c.label, e.Code)
	}
	if e.Code == errcode.Unauthenticated {
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
	}
	if e.Class == errcode.Retry {
		c.w.Header().Set("Retry-After", "1")
	}
	return c.beginReply(statusOf(err), jsonType)
}

// whyEnded explains the end of the call's context.
func (c *call) whyEnded() error {
	switch {
	case c.Pass.Context().Err() != nil:
		return errRevoked
	case c.Listeners.Stopping():
		return errStopping
	}
	return errHungUp
}

// refuseConnection is the response to a client whose request could not be read at all.
func (s service) refuseConnection(client string, err error) []byte {
	s.logRefusal(client, err)
	s.listeners.OnError(connectionLabel, errcode.From(err).Code)
	return Refusal(err)
}

// Refusal is a whole response that gives an error, and ends the connection.
func Refusal(err error) []byte {
	status, body := statusOf(err), append(appendError(nil, err, storedNothing), "}\n"...)
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), jsonType, len(body), body)
}
