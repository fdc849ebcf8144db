package listener

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// pieceBytes is how much of a request or a reply counts as progress.
const pieceBytes = 128 << 10

// An account is one client's share of the budget. Each of its requests has a [Charge].
type account struct {
	budget *budget
	evict  func()       // ends the client's reads and writes
	free   atomic.Int64 // how much of limits.OwnBytes its charges are using
	paid   int          // what its charges have taken from the budget; guarded by the budget's mu

	reading, writing stopwatch
}

// newAccount returns an account for the client at addr. If that client stalls while
// it holds memory that others need, hangUp is called, and must not block.
func (s *Set) newAccount(addr string, hangUp func()) *account {
	return &account{budget: s.budget, evict: sync.OnceFunc(func() {
		s.Logger.Warn("closed a connection", "client", addr,
			"error", "it has stalled in a request or a reply, and others need the memory (max-buffer-bytes)")
		s.OnError("connection", errcode.Limit)
		hangUp()
	})}
}

// takeFree takes up to n bytes of the client's own allowance, and returns how many it got.
func (a *account) takeFree(n int) int {
	for {
		inUse := a.free.Load()
		got := min(int64(n), limits.OwnBytes-inUse)
		if got == 0 || a.free.CompareAndSwap(inUse, inUse+got) {
			return int(got)
		}
	}
}

// write sends data to the client, and times each piece of it.
func (a *account) write(w io.Writer, data []byte) (sent int, err error) {
	defer a.writing.stop()
	for piece := range slices.Chunk(data, pieceBytes) {
		a.writing.start()
		n, err := w.Write(piece)
		sent += n
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

// read fills buf from the client, and times each piece of it. Unlike
// io.ReadFull, it returns the reader's own error.
func (a *account) read(r io.Reader, buf []byte) (got int, err error) {
	defer a.reading.stop()
	for pieceEnd := 0; got < len(buf) && err == nil; {
		if got >= pieceEnd {
			a.reading.start()
			pieceEnd = got + pieceBytes
		}
		var n int
		n, err = r.Read(buf[got:])
		got += n
	}
	return got, err
}

// A stopwatch tells how long the broker has been waiting for a client.
type stopwatch struct {
	due atomic.Int64 // when the client will count as stalled, from epoch; 0 while nobody waits for it
}

var epoch = time.Now()

func (s *stopwatch) start() { s.due.Store(int64(time.Since(epoch) + stallTime)) }

func (s *stopwatch) stop() { s.due.Store(0) }

func (s *stopwatch) stalled() bool {
	due := time.Duration(s.due.Load())
	return due != 0 && due <= time.Since(epoch)
}
