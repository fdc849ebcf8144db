package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/wire"
)

func TestOnlyTheStandardLibraryIsLinked(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "github.com/weirmq/weir").Output()
	if err != nil {
		t.Fatal(err)
	}
	linked := strings.Fields(strings.ReplaceAll(string(out), "github.com/weirmq/", ""))
	slices.Sort(linked)
	equal(t, "other packages", linked, []string{
		"weir", "weir/internal/client",
		"weir/internal/errcode", "weir/internal/limits", "weir/internal/record", "weir/internal/settings", "weir/internal/wire",
	})
}

func TestDialWaitsForTheBroker(t *testing.T) {
	r := newRig(t)
	r.stop()
	_, err := weir.Dial(r.ctx, r.proxy.addr(), weir.RetryFor(20*time.Millisecond))
	wantErr(t, err, weir.ErrUnavailable)
	wantText(t, err, r.proxy.addr())

	result := background(func() error {
		c, err := weir.Dial(r.ctx, r.proxy.addr(), weir.RetryFor(math.MaxInt64), weir.Logger(r.log.Logger()))
		if err != nil {
			return err
		}
		return c.Close()
	})
	r.untilLogged("waiting for the broker")
	r.start()
	r.ok(receive(r, result))
}

func TestDialGivesUpAtOnceOnWhatCannotMend(t *testing.T) {
	t.Parallel()
	cert, key := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	trusting := accesstest.WriteCertificate(t, cert, key)
	secure := startEmbedded(t, embedded.Config{TLSCert: cert, TLSKey: key})
	tokens := filepath.Join(t.TempDir(), "tokens")
	if _, err := access.Create(tokens, access.Token{Name: "app", Rights: access.Produce}); err != nil {
		t.Fatal(err)
	}
	guarded := startEmbedded(t, embedded.Config{Tokens: tokens})
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()

	for _, c := range []struct {
		addr string
		opt  weir.DialOption
		text string
	}{
		{"localhost", weir.TLS(nil), "HOST:PORT"},
		{"127.0.0.1:99999", weir.TLS(nil), "bad broker address"},
		{web.Listener.Addr().String(), weir.Token("ends the request line\n"), "does not speak Weir"},
		{guarded, weir.Token("wrong"), "token"},
		{guarded, weir.TLS(&tls.Config{}), "does not use TLS"},
		{secure, weir.TLS(&tls.Config{}), "cannot be trusted"},
		{secure, weir.TLS(nil), "TLS"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), patience/4)
		_, err := weir.Dial(ctx, c.addr, c.opt, weir.RetryFor(math.MaxInt64))
		if ctx.Err() != nil {
			t.Errorf("it kept trying: %v", err)
		}
		cancel()
		wantText(t, err, c.text)
	}

	c, err := weir.Dial(t.Context(), secure, weir.TLS(trusting))
	if err == nil {
		_, err = c.Produce(t.Context(), "t", numbered(0, 1)...)
		err = errors.Join(err, c.Close())
	}
	if err != nil {
		t.Error(err)
	}
}

func startEmbedded(tb testing.TB, cfg embedded.Config) (addr string) {
	tb.Helper()
	cfg.Dir, cfg.Logger = tb.TempDir(), quiet
	b, err := embedded.Start(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := b.Close(); err != nil {
			tb.Error(err)
		}
	})
	return b.Addr()
}

func TestADeadLinkIsNoticed(t *testing.T) {
	r := newRig(t, weir.RetryFor(3*time.Second))
	r.put("t", numbered(0, 1))
	got, _ := r.follow()
	r.until("it is following", func() bool { return len(got.list()) == 1 })
	r.proxy.dropReplies(true)
	hellos := r.proxy.count(wire.TypeHello)
	r.until("the reader dials again", func() bool { return r.proxy.count(wire.TypeHello) > hellos })
	r.proxy.dropReplies(false)
	r.put("t", numbered(1, 2))
	r.until("reading goes on", func() bool { return len(got.list()) == 2 })
}

func TestCloseFlushes(t *testing.T) {
	r := newRig(t)
	c, _ := r.dial()
	for n := range 1000 {
		r.ok(c.ProduceAsync(r.ctx, "t", nil, numbered(n, n+1)...))
	}
	r.ok(c.Close())
	equal(t, "the topic", r.numbers("t"), span(0, 1000))
	_, err := c.Produce(r.ctx, "t", numbered(0, 1)...)
	wantErr(t, err, weir.ErrClosed, weir.ErrRejected)
	_, err = c.ListTopics(r.ctx)
	wantErr(t, err, weir.ErrClosed, weir.ErrRejected)
}

func TestCloseDoesNotHangOnAFrozenBroker(t *testing.T) {
	r := newRig(t)
	proxy := startProxy(t, r.addr)
	c, err := weir.Dial(r.ctx, proxy.addr(), weir.RetryFor(math.MaxInt64), weir.Logger(quiet))
	r.ok(err)
	_, err = c.Produce(r.ctx, "t", numbered(0, 1)...)
	r.ok(err)
	consuming := background(func() error { return c.Consume(r.ctx, "g", []string{"t"}, new(seen).handle, weir.FromEnd()) })
	r.until("it has joined", func() bool { return r.committed() == 1 })

	proxy.freeze(true)
	callback := make(chan error, 1)
	r.ok(c.ProduceAsync(r.ctx, "t", func(_ []weir.Position, err error) { callback <- err }, numbered(1, 2)...))
	listing := background(func() error { _, err := c.ListTopics(r.ctx); return err })
	wantErr(t, receive(r, background(c.Close)), weir.ErrClosed, weir.ErrOutcomeUnknown)
	for _, result := range []<-chan error{callback, listing, consuming} {
		wantErr(t, receive(r, result), weir.ErrClosed)
	}
}
