package listener

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
)

// A request can be read just before a revocation closes its connection.
func TestARequestThatMeetsARevocationMayBeTriedAgain(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path, s := filepath.Join(t.TempDir(), "tokens"), budgetOnly()
	secret, err := access.Create(path, access.Token{Name: "old", Rights: access.Consume})
	must(err)
	s.Tokens, err = access.OpenTokens(path, slog.New(slog.DiscardHandler))
	must(err)
	defer s.Tokens.Close()
	p, err := s.Authenticate(secret)
	must(err)
	if err := p.Allow(access.Produce, "t"); !errcode.Is(err, errcode.Forbidden) {
		t.Errorf("a right that it never had: %v", err)
	}
	must(access.Revoke(path, "old"))
	<-p.Pass.Context().Done()
	for _, err := range []error{p.Allow(access.Consume, "t"), p.Require(access.Consume, "fetch")} {
		if !errcode.Is(err, errcode.Unavailable) {
			t.Errorf("after the revocation: %v", err)
		}
	}
}
