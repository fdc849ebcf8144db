package kafka

// SaslHandshake and SaslAuthenticate. The one mechanism is PLAIN: the password is
// a Weir token, and the user name is ignored. A broker without tokens takes any.

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/errcode"
)

func (c *conn) saslHandshake(req *kmsg.SASLHandshakeRequest) error {
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{"PLAIN"}}
	if req.Mechanism != "PLAIN" {
		resp.ErrorCode = unsupportedSASLMechanism
		return c.replyAndEnd(resp, errcode.New(errcode.Unsupported, "SASL mechanism %.40q is not supported: use PLAIN, with a token as the password", req.Mechanism))
	}
	if err := c.reply(resp); err != nil {
		return err
	}
	if req.Version == 0 {
		return c.bareAuthenticate()
	}
	c.shaken = true
	return nil
}

// bareAuthenticate follows a handshake of version 0, after which the credentials
// come with a length and no header, and success is an empty frame.
func (c *conn) bareAuthenticate() error {
	head, err := c.Header(4)
	if err != nil {
		return err
	}
	size := be.Uint32(head)
	if size > tiny {
		return c.malformed()
	}
	frame, err := c.Frame(c.charge, 4+int(size))
	if err == nil {
		err = c.checkPlain(frame[4:])
	}
	if err == nil {
		_, err = c.Write(make([]byte, 4))
	}
	return err
}

func (c *conn) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) error {
	resp := &kmsg.SASLAuthenticateResponse{}
	if !c.shaken {
		resp.ErrorCode = illegalSASLState
		return c.replyAndEnd(resp, errcode.New(errcode.Malformed, "SaslAuthenticate must follow SaslHandshake"))
	}
	c.shaken = false
	err := c.checkPlain(req.SASLAuthBytes)
	switch {
	case err == nil:
		return c.reply(resp)
	case errcode.Is(err, errcode.Unavailable): // clients never try again after a failed login
		return err
	}
	resp.ErrorCode, resp.ErrorMessage = saslAuthenticationFailed, message(err)
	return c.replyAndEnd(resp, err)
}

func (c *conn) checkPlain(credentials []byte) error {
	fields := bytes.SplitN(credentials, []byte{0}, 3)
	switch {
	case len(fields) < 3 || len(fields[2]) == 0:
		return errcode.New(errcode.Unauthenticated, "SASL PLAIN needs a password: give a Weir token")
	case c.Listeners.Tokens == nil:
		return nil
	case c.admitted:
		return errcode.New(errcode.Unauthenticated, "this connection has given a token already")
	}
	return c.admit(string(fields[2]))
}

func (c *conn) replyAndEnd(resp kmsg.Response, why error) error {
	if err := c.reply(resp); err != nil {
		return err
	}
	return why
}
