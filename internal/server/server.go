// Package server speaks Weir's own protocol, on connections that package
// listener has accepted.
//
// conn.go reads a connection's requests, and replies.go sends the answers.
// route.go lists the requests, with the right that each needs and its handler.
// The other files hold the handlers, by subject.
package server

import (
	"context"
	"io"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

// BackupFunc writes an archive of the broker.
type BackupFunc func(ctx context.Context, w io.Writer) error

// Listen serves Weir's protocol on addr until listeners is closed, and returns
// the address bound. If backup is nil, a request for a backup is refused.
func Listen(listeners *listener.Set, addr string, backup BackupFunc) (string, error) {
	return listeners.Listen(listener.Weir, addr, func(p *listener.Peer) { serveConn(p, backup) })
}

// Refusal is the frame that ends a connection with an error.
func Refusal(err error) []byte {
	return wire.AppendFrame(nil, wire.TypeError, 0, &wire.Failure{Err: errcode.From(err)})
}
