package listener

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/weirmq/weir/internal/errcode"
)

// Certificate is the one that the next handshake would present, or nil without TLS.
func (cfg Config) Certificate() *x509.Certificate {
	if cfg.TLS == nil {
		return nil
	}
	pair, err := cfg.TLS.GetCertificate(nil)
	if err != nil { // access.ServerTLS keeps its last good pair instead
		return nil
	}
	return pair.Leaf
}

// RefuseTLS returns an error if head, the first two or more bytes of a frame,
// is the start of a TLS handshake.
func RefuseTLS(head []byte) error {
	if head[0] == 0x16 && head[1] == 0x03 {
		return errcode.New(errcode.Malformed, "this broker does not use TLS: connect without it")
	}
	return nil
}

// AbandonTLS reports whether readErr means that the client did not begin with
// a TLS handshake. If so, later writes are in the clear, so that the client can be told.
func (p *Peer) AbandonTLS(readErr error) bool {
	plain, ok := errors.AsType[tls.RecordHeaderError](readErr)
	if !ok || plain.Conn == nil {
		return false
	}
	p.conn = plain.Conn
	return true
}
