package client_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weirmq/weir"
)

// BenchmarkJobs has 16 handlers, on a connection each or all on one, take and acknowledge a backlog.
func BenchmarkJobs(b *testing.B) {
	run := func(name string, workers, batch int, opts ...weir.Option) {
		b.Run(name, func(b *testing.B) {
			c, records := benchClient(b, 1), padded(numbered(0, 1000))
			for left := b.N; left > 0; left -= len(records) {
				_, err := c.Produce(b.Context(), "t", records[:min(left, len(records))]...)
				check(b, err)
			}
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			var done atomic.Int64
			handle := func(_ context.Context, jobs []weir.Message) error {
				if done.Add(int64(len(jobs))) >= int64(b.N) {
					cancel()
				}
				return nil
			}
			opts := append([]weir.Option{weir.Shared(), weir.Concurrency(16 / workers), weir.BatchSize(batch)}, opts...)
			b.ResetTimer()
			var group sync.WaitGroup
			for range workers {
				group.Go(func() {
					if err := c.ConsumeBatches(ctx, "g", []string{"t"}, handle, opts...); err != nil {
						b.Error(err)
					}
				})
			}
			group.Wait()
			reportRate(b, b.N)
		})
	}
	run("workers=16/batch=1", 16, 1)
	run("workers=1/batch=1", 1, 1)
	run("workers=16/batch=100", 16, 100)
	run("workers=16/batch=1/confirmed", 16, 1, weir.CommitEachRecord())
	run("workers=1/batch=1/confirmed", 1, 1, weir.CommitEachRecord())
}
