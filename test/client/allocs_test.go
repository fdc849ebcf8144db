package client_test

import (
	"runtime"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// A call that lists its records must cost no more than one that passes a slice.
// The client is closed, so that the broker's allocations are not counted.
func TestListedRecordsStayOnTheCallersStack(t *testing.T) {
	ctx := t.Context()
	c, err := weir.Dial(ctx, startEmbedded(t, embedded.Config{}))
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	// Two collections empty the client's pools, so that every call finds them the same.
	runtime.GC()
	runtime.GC()

	compare := func(name string, listed, sliced func()) {
		if got, want := testing.AllocsPerRun(1000, listed), testing.AllocsPerRun(1000, sliced); got > want {
			t.Errorf("%s allocates %v times with a listed record, and %v with a slice", name, got, want)
		}
	}
	records := make([]weir.Record, 1)
	compare("Produce",
		func() { _, _ = c.Produce(ctx, "t", weir.Record{}) },
		func() { _, _ = c.Produce(ctx, "t", records...) })
	compare("ProduceAsync",
		func() { _ = c.ProduceAsync(ctx, "t", nil, weir.Record{}) },
		func() { _ = c.ProduceAsync(ctx, "t", nil, records...) })
}
