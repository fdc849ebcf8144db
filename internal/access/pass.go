// Package access decides who may do what: tokens and their rights, and the
// certificate that a listener presents. Both follow their files while the
// broker runs, so that neither a revocation nor a renewal needs a restart.
package access

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Right is a set of things that a token may do.
type Right uint8

// The rights. Admin implies the other two.
const (
	Produce Right = 1 << iota
	Consume
	Admin
)

// rightNames is indexed by a right's bit number.
var rightNames = []string{"produce", "consume", "admin"}

// String lists the rights in r, as in "produce,consume".
func (r Right) String() string {
	if r == 0 {
		return "none"
	}
	return strings.Join(r.Names(), ",")
}

// Names returns the name of each right in r.
func (r Right) Names() []string {
	var names []string
	for bit, name := range rightNames {
		if r&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// ParseRights is the inverse of Names. It ignores case and surrounding space.
func ParseRights(names []string) (Right, error) {
	var r Right
	for _, name := range names {
		bit := slices.Index(rightNames, strings.ToLower(strings.TrimSpace(name)))
		if bit < 0 {
			return 0, fmt.Errorf("unknown right %q: the rights are produce, consume and admin", name)
		}
		r |= 1 << bit
	}
	return r, nil
}

// Pass is what one token may do. It never changes: when the token does, its
// context ends and a new Pass takes its place. A nil *Pass allows everything,
// and is what a broker without tokens hands out.
type Pass struct {
	token  Token
	ctx    context.Context
	revoke context.CancelFunc
}

func newPass(token Token) *Pass {
	p := &Pass{token: token}
	p.ctx, p.revoke = context.WithCancel(context.Background())
	return p
}

// Has reports whether the token has any one of the rights in r, on at least
// some topics. A revoked pass has none, so a request that races with the
// closing of its connection is refused.
func (p *Pass) Has(r Right) bool {
	if p == nil {
		return true
	}
	return p.ctx.Err() == nil && p.token.Rights&(r|Admin) != 0
}

// AllowsAll reports whether the token has any one of the rights in r and is
// not narrowed to prefixes.
func (p *Pass) AllowsAll(r Right) bool {
	return p == nil || p.Has(r) && len(p.token.Prefixes) == 0
}

// Allows reports whether the token has any one of the rights in r on topic.
func (p *Pass) Allows(r Right, topic string) bool {
	if p.AllowsAll(r) {
		return true
	}
	return p.Has(r) && slices.ContainsFunc(p.token.Prefixes, func(prefix string) bool {
		return strings.HasPrefix(topic, prefix)
	})
}

// Name returns the token's name, which is not a secret, or "" for a nil Pass.
func (p *Pass) Name() string {
	if p == nil {
		return ""
	}
	return p.token.Name
}

// Context ends when the token is revoked or its rights change.
func (p *Pass) Context() context.Context {
	if p == nil {
		return context.Background()
	}
	return p.ctx
}
