package weir

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/weirmq/weir/embedded"
)

func TestCloseEndsAProduceThatIsAboutToWrite(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	b, err := embedded.Start(embedded.Config{Dir: t.TempDir(), MinFree: 1, Logger: slog.New(slog.DiscardHandler)})
	ok(err)
	defer func() { ok(b.Close()) }()
	c, err := Dial(ctx, b.Addr())
	ok(err)
	_, err = c.Produce(ctx, "t", Record{})
	ok(err)

	l, p := c.shared.Load(), c.producer
	l.writing.Lock()
	produced, closed := make(chan error, 1), make(chan error, 1)
	go func() { _, err := c.Produce(ctx, "t", Record{}); produced <- err }()
	for writing := false; !writing && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		p.mu.Lock()
		writing = p.writing
		p.mu.Unlock()
	}
	go func() { closed <- c.Close() }()
	<-l.dead
	select { // Close may wait for the write, but must not forget it
	case <-p.reporterDone:
	case <-time.After(200 * time.Millisecond):
	}
	l.writing.Unlock()
	ok(<-closed)
	if err := <-produced; !errors.Is(err, ErrClosed) || ctx.Err() != nil {
		t.Fatalf("Produce returned %v, want ErrClosed before its deadline", err)
	}
}
