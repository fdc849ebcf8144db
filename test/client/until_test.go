package client_test

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestUntilStopsEachPartitionBeforeAPlace(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	r.put("t", into(0, numbered(0, 10)))
	r.put("t", into(1, numbered(10, 12)))
	until := func(place weir.Origin) []int { return sorted(r.numbers("t", weir.Until(place))) }
	equal(t, "inside a batch, and beyond an end", until(weir.FromOffset(3)), []int{0, 1, 2, 10, 11})
	equal(t, "all but the last", until(weir.FromLast(8)), []int{0, 1})
	equal(t, "the start", until(weir.FromStart()), nil)
	equal(t, "the end", until(weir.FromEnd()), span(0, 12))

	wantErr(t, r.Consume(r.ctx, "g", []string{"t"}, new(seen).handle, weir.Until(weir.FromEnd())), weir.ErrInvalid)
}

func TestUntilATimeGoesByTheAppendTime(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 2))
	first := r.messages("t")[0].AppendTime
	r.until("the clock has moved", func() bool { return time.Now().UnixMilli() > first.UnixMilli() })
	late := numbered(2, 3)
	late[0].Time = first.Add(-time.Hour)
	r.put("t", late)

	last := r.messages("t")[2]
	if !last.Time.Equal(late[0].Time) || !last.AppendTime.After(first) {
		t.Fatalf("the time is %v and the append time %v, after a record appended at %v", last.Time, last.AppendTime, first)
	}
	equal(t, "before the late record", r.numbers("t", weir.Until(weir.FromTime(last.AppendTime))), span(0, 2))
}
