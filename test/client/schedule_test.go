package client_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/wire"
)

func (r *rig) scheduled(topic string) (records []weir.ScheduledRecord) {
	r.t.Helper()
	for s, err := range r.ListScheduled(r.ctx, topic) {
		r.ok(err)
		records = append(records, s)
	}
	return records
}

func TestAScheduledRecordArrivesWholeAndNotEarly(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	record := weir.Record{
		Key: []byte{}, Headers: []weir.Header{{Key: "null"}, {Key: "h", Value: []byte("1")}},
		Time: time.UnixMilli(1000), Partition: new(2),
	}
	const delay = 50 * time.Millisecond
	sent := time.Now()
	_, err := r.Schedule(r.ctx, "t", weir.After(delay), record)
	r.ok(err)
	for m, err := range r.Read(r.ctx, "t") {
		r.ok(err)
		if took := time.Since(sent); took < delay {
			t.Errorf("it came after %v", took)
		}
		if got := (weir.Record{Key: m.Key, Value: m.Value, Headers: m.Headers, Time: m.Time, Partition: &m.Partition}); !reflect.DeepEqual(got, record) {
			t.Errorf("got %+v, want %+v", got, record)
		}
		return
	}
	t.Fatal("the record never came")
}

func TestScheduledRecordsAreListedAndCancelledAcrossAPowerCut(t *testing.T) {
	r := newRig(t)
	due := time.Now().Add(time.Hour).Truncate(time.Second)
	later, err := r.Schedule(r.ctx, "t", weir.At(due.Add(time.Nanosecond)), keyed(numbered(0, 2500))...)
	r.ok(err)
	first := weir.Record{Value: []byte{}, Headers: []weir.Header{{Key: "null"}}, Time: time.UnixMilli(-5), Partition: new(0)}
	sooner, err := r.Schedule(r.ctx, "t", weir.At(due), first, weir.Record{})
	r.ok(err)
	for _, want := range []bool{true, false} {
		if cancelled, err := r.CancelScheduled(r.ctx, "t", later[7]); err != nil || cancelled != want {
			t.Fatalf("cancelled = %v, %v; want %v", cancelled, err, want)
		}
	}
	r.powerCut()

	want := []weir.ScheduledRecord{{ID: sooner[0], Due: due, Record: first}, {ID: sooner[1], Due: due}}
	for i, record := range keyed(numbered(0, 2500)) {
		if i != 7 {
			want = append(want, weir.ScheduledRecord{ID: later[i], Due: due.Add(time.Millisecond), Record: record})
		}
	}
	if got := r.scheduled("t"); !reflect.DeepEqual(got, want) {
		t.Fatalf("listed %d records, from %+v; want %d, from %+v", len(got), got[:3], len(want), want[:3])
	}
	equal(t, "in the topic", r.numbers("t"), nil)
}

func TestARejectedScheduleStoresNothing(t *testing.T) {
	r := newRig(t)
	r.create("t")
	hour, large := weir.After(time.Hour), weir.Record{Value: make([]byte, 600<<10)}
	for _, c := range []struct {
		when    weir.When
		records []weir.Record
		cause   error
		says    string
	}{
		{weir.After(-time.Nanosecond), numbered(0, 1), weir.ErrInvalid, "negative"},
		{weir.After(1<<63 - 1), numbered(0, 1), weir.ErrInvalid, "10 years"},
		{weir.At(time.Now().AddDate(11, 0, 0)), numbered(0, 1), weir.ErrInvalid, "10 years"},
		{weir.At(time.Unix(1<<60, 0)), numbered(0, 1), weir.ErrInvalid, "10 years"},
		{hour, append(numbered(0, 1), into(1, numbered(1, 2))...), weir.ErrInvalid, "no partition 1"},
		{hour, []weir.Record{large, large}, weir.ErrLimit, "in one call"},
		{hour, make([]weir.Record, 1<<16+1), weir.ErrLimit, "in one call"},
		{hour, []weir.Record{{}, {Value: make([]byte, 1<<20+1)}}, weir.ErrLimit, "max-record-bytes"},
	} {
		_, err := r.Schedule(r.ctx, "t", c.when, c.records...)
		wantErr(t, err, weir.ErrRejected, c.cause)
		wantText(t, err, c.says)
	}
	if got := r.scheduled("t"); len(got) > 0 {
		t.Fatalf("%d records are scheduled", len(got))
	}
	_, err := r.Schedule(r.ctx, "t", hour, weir.Record{Value: make([]byte, 1<<20)})
	r.ok(err)
	if got := r.scheduled("t"); len(got) != 1 || len(got[0].Value) != 1<<20 {
		t.Fatal("the largest record is not listed")
	}
}

func TestAScheduleWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	r := newRig(t)
	other, _ := r.dial()
	r.create("t")
	r.proxy.dropReplies(true)
	result := background(func() error {
		_, err := r.Schedule(r.ctx, "t", weir.When{}, numbered(0, 3)...)
		return err
	})
	r.ok(other.Consume(r.ctx, "g", []string{"t"}, func(context.Context, weir.Message) error { return nil }, weir.Limit(3)))
	r.proxy.cut()
	r.proxy.dropReplies(false)
	wantErr(t, receive(r, result), weir.ErrOutcomeUnknown)
	if sent := r.proxy.count(wire.TypeSchedule); sent != 1 {
		t.Fatalf("it was sent %d times", sent)
	}
}
