package client_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// The broker runs in this process, so its time and allocations are counted too.
// Its topics are "fast", to keep the disk out of the figures.
func benchClient(b *testing.B, partitions int) *weir.Client {
	b.Helper()
	addr := startEmbedded(b, embedded.Config{Topics: embedded.TopicDefaults{Durability: "fast", Partitions: partitions}})
	c, err := weir.Dial(b.Context(), addr)
	check(b, err)
	b.Cleanup(func() { check(b, c.Close()) })
	b.ReportAllocs()
	return c
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

func padded(records []weir.Record) []weir.Record {
	for i := range records {
		records[i].Value = make([]byte, 100)
	}
	return records
}

func reportRate(b *testing.B, records int) {
	b.ReportMetric(float64(records)/b.Elapsed().Seconds(), "records/s")
}

func BenchmarkProduce(b *testing.B) {
	run := func(name string, partitions int, records []weir.Record) {
		b.Run(name, func(b *testing.B) {
			c := benchClient(b, partitions)
			for b.Loop() {
				_, err := c.Produce(b.Context(), "t", records...)
				check(b, err)
			}
			reportRate(b, b.N*len(records))
		})
	}
	for _, n := range []int{1, 10, 100} {
		run(fmt.Sprint("batch=", n), 1, padded(numbered(0, n)))
	}
	run("keyed", 8, padded(keyed(numbered(0, 100))))
}

func BenchmarkProduceAsync(b *testing.B) {
	c, records := benchClient(b, 1), padded(numbered(0, 1))
	b.ResetTimer()
	for range b.N {
		check(b, c.ProduceAsync(b.Context(), "t", nil, records...))
	}
	check(b, c.Flush(b.Context()))
	reportRate(b, b.N)
}

func BenchmarkCatchUp(b *testing.B) {
	const total = 500_000
	c, records := benchClient(b, 1), padded(numbered(0, 100))
	for range total / len(records) {
		_, err := c.Produce(b.Context(), "t", records...)
		check(b, err)
	}
	b.Run("Read", func(b *testing.B) {
		for b.Loop() {
			for _, err := range c.Read(b.Context(), "t", weir.UntilEnd()) {
				check(b, err)
			}
		}
		reportRate(b, b.N*total)
	})
	b.Run("Consume", func(b *testing.B) {
		for b.Loop() {
			check(b, c.Consume(b.Context(), "g", []string{"t"}, func(context.Context, weir.Message) error { return nil }, weir.UntilEnd()))
			check(b, c.DeleteGroup(b.Context(), "g"))
		}
		reportRate(b, b.N*total)
	})
}
