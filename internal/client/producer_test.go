package client

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestCloseEndsAProduceThatIsAboutToWrite(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Not package embedded, which imports this package through its HTTP listener.
	quiet := slog.New(slog.DiscardHandler)
	b, err := broker.Open(broker.Config{Dir: "/data", FS: simfs.New(), Logger: quiet, AutoCreate: true, Limits: limits.Limits{MinFree: 1}})
	ok(err)
	defer func() { ok(b.Close()) }()
	listeners := listener.NewSet(listener.Config{Broker: b, Logger: quiet})
	defer listeners.Close()
	addr, err := server.Listen(listeners, "127.0.0.1:0", nil)
	ok(err)
	c, err := Dial(ctx, Config{Addr: addr, RetryFor: 30 * time.Second, WrapError: func(err error, _ bool) error { return err }})
	ok(err)
	produce := func() error {
		_, err := Produce[position](ctx, c, "t", []Record[header]{{}})
		return err
	}
	ok(produce())

	cn, p := c.shared.Load(), c.producer
	cn.writeMu.Lock()
	produced, closed := make(chan error, 1), make(chan error, 1)
	go func() { produced <- produce() }()
	for writing := false; !writing && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		p.mu.Lock()
		writing = p.writing
		p.mu.Unlock()
	}
	go func() { closed <- c.Close() }()
	<-cn.dead
	select { // Close may wait for the write, but must not forget it
	case <-p.callbacksDone:
	case <-time.After(200 * time.Millisecond):
	}
	cn.writeMu.Unlock()
	ok(<-closed)
	if err := <-produced; !errors.Is(err, ErrClosed) || ctx.Err() != nil {
		t.Fatalf("Produce returned %v, want ErrClosed before its deadline", err)
	}
}
