package listener

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

const testBudget = 16 << 20

// budgetOnly is a set with no broker and no socket.
func budgetOnly() *Set {
	quiet := Config{Logger: slog.New(slog.DiscardHandler), OnError: func(string, errcode.Code) {}}
	return &Set{Config: quiet, budget: newBudget(testBudget)}
}

func (s *Set) stranger() *Charge { return &Charge{account: s.newAccount("client", func() {})} }

// holding returns another client's charge of n bytes from the budget.
func holding(t *testing.T, s *Set, n int) *Charge {
	c := s.stranger()
	if err := c.Grow(t.Context(), limits.OwnBytes+n); err != nil {
		t.Fatal(err)
	}
	return c
}

// exhaust leaves no room for anything, and returns the overdrawn charge.
func exhaust(t *testing.T, s *Set) *Charge {
	for range 14 {
		holding(t, s, testBudget/16)
	}
	return holding(t, s, testBudget)
}

// passes reports whether a new client's charge of n bytes is granted within that time.
func passes(t *testing.T, s *Set, n int, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(t.Context(), within)
	defer cancel()
	c := s.stranger()
	defer c.Release()
	return c.Grow(ctx, n) == nil
}

// inBubble runs a test on a clock that moves only when all are waiting.
func inBubble(t *testing.T, test func(*testing.T, *Set)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, budgetOnly())
		time.Sleep(stallTime) // for the last call of relieve
	})
}

func TestHeavyClientsWaitAndLightOnesPass(t *testing.T) {
	inBubble(t, func(t *testing.T, s *Set) {
		holding(t, s, testBudget/2)
		overdrawn := holding(t, s, 10*testBudget)
		if passes(t, s, testBudget/8, time.Hour) || !passes(t, s, testBudget/16, 0) {
			t.Error("a heavy client passed, or a light one did not")
		}
		overdrawn.Release()
		if !passes(t, s, 10*testBudget, 0) {
			t.Error("nobody may overdraw any more")
		}
	})
}

func TestASmallRequestNeedsNoBudget(t *testing.T) {
	inBubble(t, func(t *testing.T, s *Set) {
		exhaust(t, s)
		if !passes(t, s, limits.OwnBytes, 0) || passes(t, s, limits.OwnBytes+1, time.Hour) {
			t.Error("a client's own allowance is not OwnBytes")
		}
		if !s.Scarce() || s.stranger().SpareBuffer(1) != nil {
			t.Error("there is memory to spare")
		}
	})
}

func TestALongRequestDoesNotKeepTheOverdraft(t *testing.T) {
	inBubble(t, func(t *testing.T, s *Set) {
		exhaust(t, s).Release()
		holding(t, s, testBudget/8) // a backup, say
		if !passes(t, s, 1<<20, 2*stallTime) {
			t.Error("others wait for it")
		}
	})
}

func TestAStalledClientIsEvictedOnlyWhenOthersWait(t *testing.T) {
	for name, stall := range map[string]func(*account, *io.PipeReader, *io.PipeWriter){
		"reading": func(a *account, r *io.PipeReader, _ *io.PipeWriter) { _, _ = a.read(r, make([]byte, 1)) },
		"writing": func(a *account, _ *io.PipeReader, w *io.PipeWriter) { _, _ = a.write(w, make([]byte, 1)) },
	} {
		inBubble(t, func(t *testing.T, s *Set) {
			r, w := io.Pipe()
			stalled := exhaust(t, s)
			stalled.account.evict = func() { _ = r.Close() } // it cannot fail
			go func() {
				stall(stalled.account, r, w)
				stalled.Release()
			}()
			time.Sleep(time.Hour)
			if s.BufferBytes() < testBudget {
				t.Errorf("%s: it was evicted for nobody's sake", name)
			}
			if !passes(t, s, 1<<20, stallTime) {
				t.Errorf("%s: it was not evicted", name)
			}
		})
	}
}

func TestAWaitForNewsEndsWhenOthersNeedItsMemory(t *testing.T) {
	inBubble(t, func(t *testing.T, s *Set) {
		polling := exhaust(t, s)
		polling.Polling(polling.Release)
		if passes(t, s, 1<<20, stallTime/2) || !passes(t, s, 1<<20, stallTime) {
			t.Error("the wait did not end after stallTime")
		}
	})
}

// Far more is on its way than the budget holds, so at times every holder is waiting for more.
func TestRequestsThatGrowTogetherAllFinish(t *testing.T) {
	s, sent := budgetOnly(), make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it cannot fail
	var clients sync.WaitGroup
	for seed := range uint64(48) {
		clients.Go(func() {
			rng, c := rand.New(rand.NewPCG(seed, 0)), s.stranger()
			size := 1 + rng.IntN(len(sent))
			got, err := c.read(t.Context(), bytes.NewReader(sent), size, firstBytes)
			if err == nil {
				err = c.Grow(t.Context(), rng.IntN(testBudget))
			}
			if err != nil || !bytes.Equal(got, sent[:size]) {
				t.Errorf("seed %d: read %d bytes of %d, %v", seed, len(got), size, err)
			}
			if held := s.BufferBytes(); held > 2*testBudget+2*len(sent) {
				t.Errorf("seed %d: %d bytes are held", seed, held)
			}
			c.ReleaseBuffer()
			c.Release()
		})
	}
	clients.Wait()
	if s.BufferBytes() != 0 || len(s.budget.holders) != 0 {
		t.Errorf("%d bytes are still held", s.BufferBytes())
	}
}
