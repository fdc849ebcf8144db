package listener

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestKernelHoldsLittleForAClientThatDoesNotRead(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	b, err := broker.Open(broker.Config{Dir: "/data", FS: simfs.New(), Logger: slog.New(slog.DiscardHandler), Limits: limits.Limits{FrameTimeout: 200 * time.Millisecond}})
	check(err)
	defer func() { check(b.Close()) }()
	s := NewSet(Config{Broker: b})
	defer s.Close()
	taken := make(chan int, 1)
	addr, err := s.Listen(Weir, "127.0.0.1:0", func(p *Peer) {
		n, err := p.Write(make([]byte, 8<<20))
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Write = %v", err)
		}
		taken <- n
	})
	check(err)
	c, err := net.Dial("tcp", addr)
	check(err)
	defer func() { check(c.Close()) }()
	if n := <-taken; n > 1<<20 { // the client's own buffer included
		t.Errorf("the kernel took %d bytes", n)
	}
}
