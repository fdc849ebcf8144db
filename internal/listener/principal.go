package listener

import (
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
)

// AnyRight is for a request that any one right allows.
const AnyRight = access.Produce | access.Consume | access.Admin

// Principal is a client as its token defines it. Its methods are the checks of
// access that all protocols share, so that a token means the same on each.
type Principal struct {
	Listeners *Set
	// Pass is what the client may do. It is nil on a broker without tokens.
	Pass *access.Pass
}

// Authenticate returns the principal that holds a token, or Unauthenticated.
func (s *Set) Authenticate(token string) (Principal, error) {
	pass, err := s.Tokens.Check(token)
	if err != nil {
		return Principal{}, errcode.New(errcode.Unauthenticated, "%v", err)
	}
	return Principal{Listeners: s, Pass: pass}, nil
}

// Require returns Forbidden unless the client has one of the rights that the
// named request needs, to some topic at least.
func (p *Principal) Require(right access.Right, request string) error {
	if p.Pass.Has(right) {
		return nil
	}
	return p.refusal("token %q lacks the right (%v) that %s needs", p.Pass.Name(), right, request)
}

// Allow returns Forbidden unless the client has one of the rights to a topic.
func (p *Principal) Allow(right access.Right, topic string) error {
	if p.Pass.Allows(right, topic) {
		return nil
	}
	if p.Pass.Has(right) {
		return p.refusal("token %q lacks the right (%v) to topic %.200q, which has none of its prefixes", p.Pass.Name(), right, topic)
	}
	return p.refusal("token %q lacks the right (%v) to topic %.200q", p.Pass.Name(), right, topic)
}

// refusal is Forbidden, unless the token has just been revoked. The connection is
// then about to close, and a client whose token was rotated must try again, not give up.
func (p *Principal) refusal(format string, args ...any) error {
	if p.Pass.Context().Err() != nil {
		return errcode.New(errcode.Unavailable, "token %q has been revoked or changed: connect again", p.Pass.Name())
	}
	return errcode.New(errcode.Forbidden, format, args...)
}
