package client_test

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/wire"
)

func TestRecordsComeBackAsTheyWent(t *testing.T) {
	r := newRig(t)
	records := []weir.Record{
		{Value: []byte("bare")},
		{},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte("k"), Time: time.UnixMilli(-5), Headers: []weir.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: nil}, {Key: "", Value: []byte{}}}},
		{Value: bytes.Repeat([]byte{0xff}, r.MaxRecordBytes())},
	}
	before := time.Now().Add(-time.Minute)
	positions := r.put("t", records)
	msgs := r.messages("t")
	if len(msgs) != len(records) {
		t.Fatalf("read %d records of %d", len(msgs), len(records))
	}
	for i, m := range msgs {
		got := weir.Record{Key: m.Key, Value: m.Value, Headers: m.Headers}
		if m.Time.Before(before) {
			got.Time = m.Time
		}
		if !reflect.DeepEqual(got, records[i]) || m.Offset != int64(i) || positions[i] != (weir.Position{Offset: m.Offset}) {
			t.Errorf("record %d, stored at %v, came back as %.200v", i, positions[i], m)
		}
	}
}

func TestAKeyedCallIsOneRequest(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(64))
	positions := r.put("t", keyed(numbered(0, 500)))
	if n := r.proxy.count(wire.TypeProduce); n != 1 {
		t.Errorf("it took %d requests", n)
	}
	msgs := r.messages("t")
	for _, m := range msgs {
		if got := (weir.Position{Partition: m.Partition, Offset: m.Offset}); got != positions[number(m)] {
			t.Errorf("record %d is at %v, and Produce said %v", number(m), got, positions[number(m)])
		}
	}
	if len(msgs) != 500 {
		t.Errorf("read %d records", len(msgs))
	}
}

func TestRecordsWithNoKeyTakeTurnsByTheBatch(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	for range 6 {
		positions := r.put("t", numbered(0, 10))
		if positions[0].Partition != positions[9].Partition {
			t.Errorf("one call went to %v", positions)
		}
	}
	for p := range 3 {
		equal(t, "a partition", r.numbers("t", weir.Partition(p)), append(span(0, 10), span(0, 10)...))
	}
}

func TestCallsShareBatchesAndFiveAreInFlight(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	_, release := r.disk.StallSyncs()
	for n := 1; n < 100; n++ {
		r.ok(r.ProduceAsync(r.ctx, "t", nil, numbered(n, n+1)...))
		r.until("the batch is sent", func() bool { return r.proxy.count(wire.TypeProduce) >= 1+min(n, 5) })
	}
	release()
	r.ok(r.Flush(r.ctx))
	if n := r.proxy.count(wire.TypeProduce); n != 1+5+1 {
		t.Errorf("%d requests, want the first, five more, and one for all the rest", n)
	}
	equal(t, "the topic", r.numbers("t"), span(0, 100))
}

func TestConcurrentCallsGetTheirOwnPositions(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	positions := make([]weir.Position, 16*60)
	var callers sync.WaitGroup
	for g := range 16 {
		callers.Go(func() {
			for n := g * 60; n < (g+1)*60; n += 3 {
				got, err := r.Produce(r.ctx, "t", keyed(numbered(n, n+3))...)
				copy(positions[n:], got)
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	stored := make([]weir.Position, len(positions))
	for _, m := range r.messages("t") {
		stored[number(m)] = weir.Position{Partition: m.Partition, Offset: m.Offset}
	}
	equal(t, "positions", positions, stored)
}

func TestCallbacksComeInOrderAndRecordsAreCopied(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(8))
	var order []int
	for n := range 5000 {
		records := keyed(numbered(n, n+1))
		r.ok(r.ProduceAsync(r.ctx, "t", func(positions []weir.Position, err error) {
			order = append(order, n)
			if err != nil || positions[0].Offset < 0 {
				t.Errorf("record %d: %v, %v", n, positions, err)
			}
		}, records...))
		clear(records[0].Value)
	}
	r.ok(r.Flush(r.ctx))
	equal(t, "callbacks", order, span(0, 5000))
	equal(t, "the topic", sorted(r.numbers("t")), span(0, 5000))
}

func TestTheBufferIsBounded(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	r.proxy.freeze(true)
	defer r.proxy.freeze(false)
	big := weir.Record{Value: make([]byte, 1<<20)}
	for range 16 {
		r.ok(r.ProduceAsync(r.ctx, "t", nil, big))
	}
	ctx, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	wantErr(t, r.ProduceAsync(ctx, "t", nil, big), weir.ErrRejected, context.DeadlineExceeded)
	wantErr(t, r.Flush(ctx), weir.ErrOutcomeUnknown)
	r.proxy.freeze(false)
	r.ok(r.ProduceAsync(r.ctx, "t", nil, big))
	r.ok(r.Flush(r.ctx))
}

func TestABadRecordRejectsItsWholeCall(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		topic string
		bad   weir.Record
		err   error
		text  string
	}{
		{"t", weir.Record{Key: []byte("k"), Value: make([]byte, r.MaxRecordBytes())}, weir.ErrLimit, "max-record-bytes"},
		{"t", weir.Record{Headers: make([]weir.Header, 2000)}, weir.ErrLimit, "headers"},
		{"t", weir.Record{Partition: new(1)}, weir.ErrInvalid, "no partition 1"},
		{"t", weir.Record{Partition: new(-1)}, weir.ErrInvalid, "no partition -1"},
		{"a/b", weir.Record{}, weir.ErrInvalid, "bad topic name"},
	} {
		positions, err := r.Produce(r.ctx, c.topic, weir.Record{Value: []byte("1")}, c.bad)
		wantErr(t, err, weir.ErrRejected, c.err)
		wantText(t, err, c.text)
		equal(t, "positions", positions, []weir.Position{{Partition: -1, Offset: -1}, {Partition: -1, Offset: -1}})
	}
	equal(t, "the topic", r.numbers("t"), nil)
}

func TestALostReplyIsStoredOnceAndNotAcknowledgedEarly(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	stalled, release := r.disk.StallSyncs()
	defer release()
	var acknowledged atomic.Int64
	send := func(n int) {
		r.ok(r.ProduceAsync(r.ctx, "t", func(positions []weir.Position, err error) {
			acknowledged.Add(1)
			if err != nil || positions[0].Offset != int64(n) {
				t.Errorf("record %d: %v, %v", n, positions, err)
			}
		}, numbered(n, n+1)...))
	}
	send(1)
	receive(r, stalled)
	r.proxy.cut()
	r.until("it is sent again", func() bool { return r.proxy.count(wire.TypeProduce) >= 3 })
	_, err := r.ListTopics(r.ctx) // on the same connection, so the repeat has been read
	r.ok(err)
	if acknowledged.Load() > 0 {
		t.Error("the repeat was acknowledged before the sync")
	}
	release()
	r.ok(r.Flush(r.ctx))

	r.proxy.dropReplies(true)
	for n := 2; n < 50; n++ {
		sent := r.proxy.count(wire.TypeReply)
		send(n)
		if n < 7 {
			r.until("its reply is lost", func() bool { return r.proxy.count(wire.TypeReply) > sent })
		}
	}
	r.proxy.cut()
	r.proxy.dropReplies(false)
	r.proxy.cut()
	r.ok(r.Flush(r.ctx))
	equal(t, "the topic", r.numbers("t"), span(0, 50))
}

func TestProducingOutlastsPowerCuts(t *testing.T) {
	r := newRig(t)
	for round := range 4 {
		for n := round * 500; n < (round+1)*500; n++ {
			r.ok(r.ProduceAsync(r.ctx, "t", nil, numbered(n, n+1)...))
		}
		r.powerCut()
	}
	r.ok(r.Flush(r.ctx))
	equal(t, "the topic", r.numbers("t"), span(0, 2000))
}

func TestRejectedOrUnknown(t *testing.T) {
	r := newRig(t, weir.RetryFor(100*time.Millisecond))
	r.put("t", numbered(0, 1))

	r.proxy.dropReplies(true)
	replies := r.proxy.count(wire.TypeReply)
	result := background(func() error { _, err := r.Produce(r.ctx, "t", numbered(1, 2)...); return err })
	r.until("the reply is lost", func() bool { return r.proxy.count(wire.TypeReply) > replies })
	r.stop()
	wantErr(t, receive(r, result), weir.ErrOutcomeUnknown, weir.ErrUnavailable)

	_, err := r.Produce(r.ctx, "t", numbered(-1, 0)...)
	wantErr(t, err, weir.ErrRejected, weir.ErrUnavailable)
	r.ok(r.ProduceAsync(r.ctx, "t", nil, numbered(-1, 0)...))
	wantErr(t, r.Flush(r.ctx), weir.ErrRejected, weir.ErrUnavailable)
	r.ok(r.Flush(r.ctx))

	r.proxy.dropReplies(false)
	r.start()
	r.put("t", numbered(2, 3))
	equal(t, "the topic", r.numbers("t"), span(0, 3))
}

func TestACancelledCallIsNotSentLater(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	r.stop()
	r.until("the loss is noticed", func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
		defer cancel()
		_, err := r.Health(ctx)
		return strings.Contains(err.Error(), "cannot reach")
	})
	ctx, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := r.Produce(ctx, "t", numbered(-1, 0)...)
	wantErr(t, err, weir.ErrRejected, context.DeadlineExceeded)
	r.start()
	r.put("t", numbered(1, 2))
	equal(t, "the topic", r.numbers("t"), span(0, 2))
}

func TestAFullDiskRejectsAndDoesNotWedge(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	r.disk.SetCapacity(r.disk.Used())
	_, err := r.Produce(r.ctx, "t", weir.Record{Value: make([]byte, 1<<20)})
	wantErr(t, err, weir.ErrRejected, weir.ErrDiskFull)
	r.disk.SetCapacity(1 << 40)
	r.until("there is room", func() bool { _, err := r.Produce(r.ctx, "t", numbered(1, 2)...); return err == nil })
	equal(t, "the topic", r.numbers("t"), span(0, 2))
}

func TestAFullTopicNamesItsGroup(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Capacity(10), weir.WhenFull("reject"))
	r.drain("t")
	r.put("t", numbered(0, 10))
	ctx, cancel := context.WithTimeout(r.ctx, 500*time.Millisecond)
	defer cancel()
	_, err := r.Produce(ctx, "t", numbered(-1, 0)...)
	wantErr(t, err, weir.ErrRejected, weir.ErrTopicFull, context.DeadlineExceeded)
	wantText(t, err, `group "g"`)

	var got seen
	r.member(r.Client, got.handle)
	r.put("t", numbered(10, 300))
	r.until("all is consumed", func() bool { return r.committed() == 300 })
	equal(t, "consumed", got.list(), span(0, 300))
}

func TestBatchesShrinkWithTheCapacity(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	_, err := r.AlterTopic(r.ctx, "t", weir.Capacity(7), weir.WhenFull("reject"))
	r.ok(err)
	var got seen
	r.member(r.Client, got.handle)
	r.put("t", numbered(1, 100))
	r.until("all is consumed", func() bool { return r.committed() == 100 })
	equal(t, "consumed", got.list(), span(0, 100))
}

func TestABatchAboveALoweredCapacityDoesNotWaitForAnEmptyTopic(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	_, err := r.AlterTopic(r.ctx, "t", weir.Capacity(80), weir.WhenFull("reject"))
	r.ok(err)
	produced := make(chan error, 1)
	go func() {
		_, err := r.Produce(r.ctx, "t", numbered(1, 100)...)
		produced <- err
	}()
	r.until("the records that fit are stored", func() bool { return len(r.numbers("t")) > 1 })
	var got seen
	r.member(r.Client, got.handle)
	r.ok(<-produced)
}

func TestAProducerFollowsItsTopic(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 1))
	_, err := r.AlterTopic(r.ctx, "t", weir.Partitions(4))
	r.ok(err)
	r.put("t", numbered(0, 1))
	if !slices.ContainsFunc(r.put("t", keyed(numbered(0, 50))), func(p weir.Position) bool { return p.Partition == 3 }) {
		t.Error("no key went to a new partition")
	}

	r.ok(r.DeleteTopic(r.ctx, "t"))
	r.create("t", weir.Partitions(2))
	positions, err := r.Produce(r.ctx, "t", append(keyed(numbered(0, 50)), into(3, numbered(-1, 0))...)...)
	wantErr(t, err, weir.ErrRejected, weir.ErrInvalid)
	equal(t, "the new topic", sorted(r.numbers("t")), span(0, 50))
	for i, p := range r.put("t", keyed(numbered(0, 50))) {
		if p.Partition != positions[i].Partition || positions[i].Offset < 0 {
			t.Errorf("key %d went to %v, and then to %v", i, positions[i], p)
		}
	}
	wantText(t, r.log, "deleted and made again")
}

func TestFlushIsInDoubtIfAnyCallIs(t *testing.T) {
	r := newRig(t, weir.RetryFor(100*time.Millisecond))
	r.put("t", numbered(0, 1))
	r.disk.SetCapacity(r.disk.Used())
	first := make(chan error, 1)
	r.ok(r.ProduceAsync(r.ctx, "t", func(_ []weir.Position, err error) { first <- err }, weir.Record{Value: make([]byte, 1<<20)}))
	wantErr(t, receive(r, first), weir.ErrRejected, weir.ErrDiskFull)
	r.disk.SetCapacity(1 << 40)

	r.proxy.dropReplies(true)
	sent := r.proxy.count(wire.TypeProduce)
	r.ok(r.ProduceAsync(r.ctx, "t", nil, numbered(1, 2)...))
	r.until("it is sent", func() bool { return r.proxy.count(wire.TypeProduce) > sent })
	r.stop()
	wantErr(t, r.Flush(r.ctx), weir.ErrOutcomeUnknown, weir.ErrDiskFull)
}
