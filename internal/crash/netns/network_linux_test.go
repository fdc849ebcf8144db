package netns

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rerun runs the test again in a namespace of its own, and reports false if this is that run.
func rerun(t *testing.T) bool {
	t.Helper()
	if IsRerun() {
		return false
	}
	if err := Available(); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	var out strings.Builder
	status, err := Rerun(t.Context(), []string{"-test.v", "-test.run=^" + t.Name() + "$"}, &out, &out)
	if err != nil || status != 0 || !strings.Contains(out.String(), "--- PASS") {
		t.Fatalf("exit %d, %v\n%s", status, err, &out)
	}
	return true
}

func TestANamespaceThatIsInUseIsRefused(t *testing.T) {
	if rerun(t) {
		return
	}
	must(t, ip([]string{"link set lo up"}))
	if _, err := New(1); !errors.Is(err, errNotOwn) {
		t.Fatalf("got %v, want a refusal", err)
	}
}

func TestOneDirectionIsDropped(t *testing.T) {
	if rerun(t) {
		return
	}
	n, err := New(2)
	must(t, err)
	defer func() { must(t, n.Close()) }()
	sockets := map[int]net.PacketConn{}
	listen := func(host int) (err error) {
		sockets[host], err = net.ListenPacket("udp4", n.Addr(host)+":7")
		return err
	}
	must(t, listen(Clients))
	must(t, n.On(0, func() error { return listen(0) }))
	must(t, n.On(1, func() error { return listen(1) }))
	send := func(p Path, text string) {
		_, err := sockets[p.From].WriteTo([]byte(text), sockets[p.To].LocalAddr())
		must(t, err)
	}
	wantNext := func(p Path, text string) {
		t.Helper()
		send(p, text)
		buf := make([]byte, 100)
		must(t, sockets[p.To].SetReadDeadline(time.Now().Add(time.Minute)))
		size, _, err := sockets[p.To].ReadFrom(buf)
		must(t, err)
		if got := string(buf[:size]); got != text {
			t.Fatalf("%+v: got %q, want %q", p, got, text)
		}
	}
	for _, p := range []Path{{0, 1}, {Clients, 0}, {1, Clients}} {
		wantNext(p, "before")
		must(t, n.Drop(p))
		send(p, "dropped")
		wantNext(Path{p.To, p.From}, "the other way")
		must(t, n.Drop())
		wantNext(p, "after")
	}
}
