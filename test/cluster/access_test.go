//go:build unix

package cluster

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/wire/bare"
)

func TestAFollowerEndsTLSAndTheLeaderChecksTheToken(t *testing.T) {
	s := newSite(t)
	cert, key, tokens := filepath.Join(s.root, "cert.pem"), filepath.Join(s.root, "key.pem"), filepath.Join(s.root, "tokens")
	trusting := accesstest.WriteCertificate(t, cert, key)
	admin := strings.TrimSpace(s.weir("token", "create", "operator", "--rights", "admin", "--tokens", tokens))
	reader := strings.TrimSpace(s.weir("token", "create", "reader", "--rights", "consume", "--tokens", tokens))
	s.serveFlags = []string{"--tls-cert", cert, "--tls-key", key, "--tokens", tokens, "--advertise", "127.0.0.1:1"} // so no client follows a hint
	s.clientFlags = []string{"--tls-ca", cert, "--token", admin}
	s.grow()
	_, followers := s.roles()
	follower := followers[0]

	client := s.dial(follower.addr, weir.TLS(trusting), weir.Token(admin))
	s.fill(client, "orders", 0, 100)
	s.holds(client, "orders", 0, 100)
	if _, err := weir.Dial(s.ctx, follower.addr, weir.TLS(trusting), weir.Token("wrong")); !errors.Is(err, weir.ErrRejected) {
		t.Errorf("a wrong token got %v", err)
	}
	if _, err := bare.Greet(follower.addr, admin); err == nil || !strings.Contains(err.Error(), "needs TLS") {
		t.Errorf("a client without TLS got %v", err)
	}
	s.refused("lacks the right", "cluster", "key", "-b", follower.addr, "--tls-ca", cert, "--token", reader)

	// The follower's own socket to the leader is not the one that the leader names.
	idle := s.connect(follower.addr)
	s.eventually("the client's own address in the status", func() bool {
		status, err := client.Status(s.ctx)
		return err == nil && slices.ContainsFunc(status.Connections, func(c weir.Connection) bool { return c.Addr == idle.LocalAddr().String() })
	})

	contents, err := os.ReadFile(tokens)
	s.must(err)
	other := tokens + ".other"
	s.must(os.WriteFile(other, contents, 0o600))
	s.weir("token", "create", "newcomer", "--rights", "produce", "--tokens", other)
	s.stop(followers[1])
	s.start(followers[1], "--tokens", other)
	s.eventually("health to say that the tokens differ", func() bool {
		problems, err := client.Health(s.ctx)
		status, answer, _ := s.tryRequest(http.MethodGet, "http://"+followers[1].metrics+"/healthz", "")
		return err == nil && strings.Contains(strings.Join(problems, "\n"), "its tokens differ") &&
			status == http.StatusServiceUnavailable && strings.Contains(answer, "its tokens differ")
	})
}

func TestANodeWithTokensRelaysNobodyToALeaderWithout(t *testing.T) {
	s := threeNodes(t)
	tokens := filepath.Join(s.root, "tokens")
	s.weir("token", "create", "operator", "--rights", "admin", "--tokens", tokens)
	_, followers := s.roles()
	guarded := followers[0]
	s.stop(guarded)
	s.start(guarded, "--tokens", tokens)
	s.eventually("a refusal that names the cause", func() bool {
		_, err := bare.Greet(guarded.addr, "")
		if err == nil {
			t.Fatal("a client with no token got in")
		}
		return strings.Contains(err.Error(), "has no tokens") || strings.Contains(err.Error(), "requires a token") // if it has been elected
	})
}

func TestIdleStrangersDoNotKeepPeersOut(t *testing.T) {
	s := threeNodes(t)
	leader, followers := s.roles()
	for range 300 {
		s.connect(leader.peer)
	}
	s.greet(followers[0])
}
