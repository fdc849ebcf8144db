package cluster

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
)

// The peers' protocol. A link is one TLS connection with one purpose. The caller sends a greeting
// and the other node a welcome, both as JSON in a frame: a u32 length and that many bytes.
//
//	messages   the caller then sends messages, and gets a byte now and then    stream.go
//	pull       the caller sends requests for records, and gets extracts        pull.go
//	relay      the link carries a client's connection to the leader            relay.go
//	verify     the welcome comes once the node has checked its records         admin.go
//	join       the welcome admits the caller                                   join.go
const (
	forMessages = "messages"
	forPull     = "pull"
	forRelay    = "relay"
	forVerify   = "verify"
	forJoin     = "join"
)

// protocolVersion covers the links, the entries and the manifest. Nodes whose versions differ
// refuse each other, so a release that raises it must go on speaking this one for a rolling upgrade.
const protocolVersion = 1

const (
	greetingBytes = 4 << 10
	frameBytes    = 2 * limits.FrameCeiling // one batch of the largest size, or the manifest of very many topics

	dialTimeout = time.Second     // to connect; a lost SYN is sooner made good by dialling again
	silence     = 5 * time.Second // after which a link that owes something is given up
)

var be = binary.BigEndian

type greeting struct {
	Version int    `json:"version"`
	For     string `json:"for"`
	Peer    string `json:"peer"`         // the caller's address
	To      uint64 `json:"to,omitempty"` // the id that it means to reach

	Client *listener.Relayed `json:"client,omitempty"`
	Joiner *format.Member    `json:"joiner,omitempty"`
	Secret string            `json:"secret,omitempty"`
}

type welcome struct {
	Refusal *errcode.Error `json:"refusal,omitempty"`
	Leader  string         `json:"leader,omitempty"` // with a refusal: the peer address at which to ask

	Admission *admission `json:"admission,omitempty"`
	Finding   *finding   `json:"finding,omitempty"`
}

// A link is TLS over a socket. Each read or write must make progress within patience, unless that is 0.
type link struct {
	*tls.Conn
	socket   net.Conn
	patience time.Duration
}

func (l *link) Read(p []byte) (int, error) {
	if l.patience > 0 {
		if err := l.socket.SetReadDeadline(time.Now().Add(l.patience)); err != nil {
			return 0, err
		}
	}
	return l.Conn.Read(p)
}

func (l *link) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, 256<<10) {
		if l.patience > 0 {
			if err := l.socket.SetWriteDeadline(time.Now().Add(l.patience)); err != nil {
				return n, err
			}
		}
		written, err := l.Conn.Write(piece)
		n += written
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

// Close bypasses TLS, whose closing alert could block.
func (l *link) Close() error { return l.socket.Close() }

// hangUp is Close where nothing depends on the outcome: only an answer says that something has arrived.
func (l *link) hangUp() { _ = l.Close() }

// bePatient lifts the time limits, for a link that may rightly be silent for long.
func (l *link) bePatient() error {
	l.patience = 0
	return l.socket.SetDeadline(time.Time{})
}

// dial opens a link, and returns it with its welcome. A refusal is the error. ctx bounds only the opening.
func dial(ctx context.Context, address string, config *tls.Config, g greeting) (*link, welcome, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, welcome{}, err
	}
	l := &link{Conn: tls.Client(socket, config), socket: socket, patience: silence}
	unhook := context.AfterFunc(ctx, l.hangUp)
	w, err := l.greet(g)
	if !unhook() {
		err = ctx.Err()
	}
	if err != nil {
		l.hangUp()
		return nil, w, err
	}
	return l, w, nil
}

func (l *link) greet(g greeting) (w welcome, err error) {
	g.Version = protocolVersion
	err = l.socket.SetDeadline(time.Now().Add(l.patience)) // for the handshake, which both reads and writes
	if err == nil {
		err = writeJSON(l, g)
	}
	if err == nil && g.For == forVerify {
		err = l.bePatient()
	}
	if err == nil {
		err = readJSON(l, frameBytes, &w)
	}
	if err == nil && w.Refusal != nil {
		err = w.Refusal
	}
	return w, err
}

// beginFrame leaves room for a length, which endFrame fills in.
func beginFrame(buf []byte) (_ []byte, at int) { return append(buf, 0, 0, 0, 0), len(buf) }

func endFrame(buf []byte, at int) []byte {
	be.PutUint32(buf[at:], uint32(len(buf)-at-4))
	return buf
}

// readFrame returns a frame's body, in buf's memory if it fits.
func readFrame(r io.Reader, limit int, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], 4)[:4]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	size := int64(be.Uint32(buf))
	if size > int64(limit) {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	_, err := io.ReadFull(r, buf)
	return buf, err
}

func writeJSON(w io.Writer, v any) error {
	body, err := json.Marshal(v)
	if err == nil {
		_, err = w.Write(append(be.AppendUint32(nil, uint32(len(body))), body...))
	}
	return err
}

func readJSON(r io.Reader, limit int, v any) error {
	body, err := readFrame(r, limit, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

var errMalformed = errors.New("a peer sent a malformed frame")
