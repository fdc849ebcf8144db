package client_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/wire"
)

func (r *rig) readError(topic string, opts ...weir.Option) error {
	for _, err := range r.Read(r.ctx, topic, opts...) {
		if err != nil {
			return err
		}
	}
	return nil
}

// follow reads topic "t" in the background, until an error or the end of the test.
func (r *rig) follow(opts ...weir.Option) (*seen, <-chan error) {
	got := new(seen)
	return got, background(func() error {
		for m, err := range r.Read(r.ctx, "t", opts...) {
			if err == nil {
				err = got.handle(r.ctx, m)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func TestReadFromEachOrigin(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	later := r.messages("t")[0].Time.Add(time.Millisecond)
	r.until("the clock moves", func() bool { return time.Since(later) > 2*time.Millisecond })
	r.put("t", numbered(10, 20))

	equal(t, "start", r.numbers("t", weir.FromStart()), span(0, 20))
	equal(t, "end", r.numbers("t", weir.FromEnd()), nil)
	equal(t, "offset", r.numbers("t", weir.FromOffset(13)), span(13, 20))
	equal(t, "last 3", r.numbers("t", weir.FromLast(3)), span(17, 20))
	equal(t, "last 99", r.numbers("t", weir.FromLast(99)), span(0, 20))
	equal(t, "time", r.numbers("t", weir.FromTime(later)), span(10, 20))
	equal(t, "year 1", r.numbers("t", weir.FromTime(time.Time{})), span(0, 20))
	equal(t, "limit", r.numbers("t", weir.FromOffset(8), weir.Limit(5), weir.BatchSize(2)), span(8, 13))
	wantErr(t, r.readError("t", weir.FromOffset(21)), weir.ErrOutOfRange)
	wantErr(t, r.readError("t", weir.Partition(1)), weir.ErrInvalid)
	wantErr(t, r.readError("missing", weir.UntilEnd()), weir.ErrUnknownTopic)
}

func TestUntilEndIgnoresWhatComesLater(t *testing.T) {
	r := newRig(t)
	r.put("a", numbered(0, 5))
	r.put("b", numbered(5, 10))
	var kept [][]weir.Message
	for msgs, err := range r.ReadBatches(r.ctx, []string{"a", "b", "a"}, weir.UntilEnd(), weir.BatchSize(2)) {
		r.ok(err)
		kept = append(kept, msgs)
		r.put(msgs[0].Topic, numbered(99, 100))
	}
	var got []int
	for _, msgs := range kept {
		for _, m := range msgs {
			got = append(got, number(m))
		}
	}
	equal(t, "the batches that were kept", sorted(got), span(0, 10))
}

func TestReadWaitsForItsTopicAndFollowsIt(t *testing.T) {
	r := newRig(t)
	got, result := r.follow(weir.FromEnd())
	r.untilLogged("waiting for the topic")
	r.put("t", numbered(0, 5))
	r.until("the first are read", func() bool { return len(got.list()) == 5 })
	_, err := r.AlterTopic(r.ctx, "t", weir.Partitions(3))
	r.ok(err)
	r.put("t", into(2, numbered(5, 10)))
	r.until("the new partition is read", func() bool { return len(got.list()) == 10 })

	r.stop()
	r.untilLogged("waiting for the broker")
	r.start()
	r.put("t", into(1, numbered(10, 15)))
	r.until("reading goes on", func() bool { return len(got.list()) == 15 })
	equal(t, "read", got.list(), span(0, 15))

	r.ok(r.DeleteTopic(r.ctx, "t"))
	r.put("t", numbered(0, 100))
	wantErr(t, receive(r, result), weir.ErrUnknownTopic)
	equal(t, "read", got.list(), span(0, 15))
}

func TestReadEndsWithItsContext(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	var errs []error
	for _, err := range r.Read(ctx, "t", weir.UntilEnd()) {
		errs = append(errs, err)
		cancel()
	}
	equal(t, "errors", errs, []error{nil, context.Canceled})
}

func TestFetchingAheadIsBounded(t *testing.T) {
	r := newRig(t)
	for range 24 {
		r.put("t", []weir.Record{{Value: make([]byte, 1<<20)}})
	}
	read := 0
	for _, err := range r.Read(r.ctx, "t", weir.UntilEnd()) {
		r.ok(err)
		read++
		r.until("the next is fetched ahead", func() bool { return r.proxy.count(wire.TypePart) >= min(read+1, 24) })
		r.put("other", numbered(0, 1)) // time in which to fetch too much
		if ahead := r.proxy.count(wire.TypePart) - read; ahead > 3 {
			t.Fatalf("%d MiB were fetched ahead", ahead)
		}
	}
}

func TestReadReportsAGap(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Capacity(10))
	r.put("t", numbered(0, 25))
	equal(t, "read", r.numbers("t", weir.FromOffset(3)), span(15, 25))
	wantText(t, r.log, "expired", "missed=12")

	enough := errors.New("enough")
	wantErr(t, r.readError("t", weir.FromOffset(3), weir.OnGap(func(g weir.Gap) error {
		equal(t, "the gap", []weir.Gap{g}, []weir.Gap{{Topic: "t", From: 3, To: 15}})
		return enough
	})), enough)
}

func TestADamagedBatchIsNotDelivered(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 3))
	r.put("t", numbered(7777, 7778))
	r.proxy.setTap(func(t wire.Type, body []byte) {
		if i := bytes.LastIndex(body, []byte("7777")); t == wire.TypePart && i >= 0 {
			body[i] ^= 1
		}
	})
	got, result := r.follow()
	err := receive(r, result)
	wantErr(t, err, weir.ErrDamaged)
	wantText(t, err, "offset 3", "checksum")
	equal(t, "read", got.list(), span(0, 3))
}

func TestBadOptions(t *testing.T) {
	r := newRig(t)
	wantErr(t, r.readError("t", weir.Attempts(3)), weir.ErrInvalid)
	wantErr(t, r.readError("a/b"), weir.ErrInvalid)
	for text, opts := range map[string][]weir.Option{
		"cannot choose its partition": {weir.Partition(0)},
		"needs a limit on attempts":   {weir.DeadLetter("dead")},
		"is being consumed":           {weir.Attempts(1), weir.DeadLetter("t")},
		"bad topic name":              {weir.Attempts(1), weir.DeadLetter("")},
		"cannot be -1":                {weir.FromLast(-1)},
		"limit on records":            {weir.Limit(0)},
		"batch size":                  {weir.BatchSize(0)},
		"concurrency":                 {weir.Concurrency(0)},
		"between commits":             {weir.CommitEvery(0)},
		"backoff":                     {weir.Backoff(0, time.Second)},
		"session timeout":             {weir.SessionTimeout(6)},
		"release timeout":             {weir.ReleaseTimeout(24 * time.Hour)},
	} {
		err := r.Consume(r.ctx, "g", []string{"t"}, new(seen).handle, opts...)
		wantErr(t, err, weir.ErrInvalid)
		wantText(t, err, text)
	}
	wantErr(t, r.Consume(r.ctx, "", []string{"t"}, new(seen).handle), weir.ErrInvalid)
	wantErr(t, r.Consume(r.ctx, "g", nil, new(seen).handle), weir.ErrInvalid)
}
