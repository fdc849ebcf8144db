package broker

import (
	"testing"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/record"
)

// patience is how long a test waits for what must happen.
const patience = 30 * time.Second

func unbounded(int) error { return nil }

// jobs makes a topic of one partition, with a record for each key. An empty key is none.
func (b *bench) jobs(name string, keys ...string) *Partition {
	b.t.Helper()
	t, err := b.CreateTopic(name)
	succeeds(b.t, err)
	succeeds(b.t, b.sendKeys(t.Partitions()[0], keys...))
	return t.Partitions()[0]
}

func (b *bench) sendKeys(p *Partition, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	batch := record.Begin(nil)
	for _, key := range keys {
		r := record.Record{Value: []byte("job " + key)}
		if key != "" {
			r.Key = []byte(key)
		}
		batch = batch.Append(&r)
	}
	batch.Seal(0, 0, len(keys))
	return await(b.t.Context(), func(done func(error)) {
		b.Produce(p, batch, NoOldest, func(_ int64, err error) { done(err) })
	})
}

// A hand is a worker in a test. It takes one record at a time.
type hand struct {
	*Worker
	t *testing.T
}

func workerSpec(group string, topics ...string) WorkerSpec {
	return WorkerSpec{MemberSpec: MemberSpec{Group: group, Topics: topics, Session: time.Hour}, Slots: 8, Batch: 1}
}

func (b *bench) hire(spec WorkerSpec) hand {
	b.t.Helper()
	w, err := b.Work(b.t.Context(), spec)
	succeeds(b.t, err)
	return hand{w, b.t}
}

func (b *bench) worker(group string, topics ...string) hand {
	b.t.Helper()
	return b.hire(workerSpec(group, topics...))
}

func (h hand) say(a Answer) (refused []int32, err error) {
	err = await(h.t.Context(), func(done func(error)) {
		h.Answer(a, func(indexes []int32, err error) {
			refused = indexes
			done(err)
		})
	})
	return refused, err
}

func (h hand) ask() {
	h.t.Helper()
	_, err := h.say(Answer{Asks: []int{1}})
	succeeds(h.t, err)
}

// next waits for the worker's next news.
func (h hand) next() (News, error) {
	h.t.Helper()
	for {
		if news, ok, err := h.Poll(unbounded); ok || err != nil {
			return news, err
		}
		select {
		case <-h.Changed():
		case <-time.After(patience):
			h.t.Fatal("the worker was told nothing")
		}
	}
}

// gets waits for a delivery, which must be this attempt at this offset.
func (h hand) gets(offset int64, attempt uint32) dispatch.Lease {
	h.t.Helper()
	news, err := h.next()
	succeeds(h.t, err)
	if len(news.Leases) != 1 || news.Leases[0].Offset != offset || news.Leases[0].Count != attempt {
		h.t.Fatalf("got %+v, want attempt %d at offset %d", news.Leases, attempt, offset)
	}
	return news.Leases[0].Lease
}

func (h hand) takes(offset int64, attempt uint32) dispatch.Lease {
	h.t.Helper()
	h.ask()
	return h.gets(offset, attempt)
}

// ends reports an outcome, and waits until it is on the disk.
func (h hand) ends(l dispatch.Lease, kind dispatch.OutcomeKind) {
	h.t.Helper()
	refused, err := h.say(Answer{Outcomes: []dispatch.Outcome{{Lease: l, Kind: kind, Delay: time.Hour, Error: "it broke"}}, Confirm: true})
	if err != nil || len(refused) > 0 {
		h.t.Fatalf("the outcome of %+v: refused %v, %v", l, refused, err)
	}
}

func (b *bench) view(group string) GroupView {
	b.t.Helper()
	view, err := b.Group(group)
	succeeds(b.t, err)
	return view
}

// standsAt checks a group's progress in its first partition.
func (b *bench) standsAt(group string, committed, lag, missed int64) {
	b.t.Helper()
	if v := b.view(group).Partitions[0]; v.Committed != committed || v.Lag != lag || v.Missed != missed {
		b.t.Fatalf("%s has committed %d, lag %d and missed %d; want %d, %d and %d", group, v.Committed, v.Lag, v.Missed, committed, lag, missed)
	}
}

func (b *bench) pending(group string) (records []PendingRecord) {
	b.t.Helper()
	succeeds(b.t, b.Pending(group, func(string) bool { return true }, func(r PendingRecord) error {
		records = append(records, r)
		return nil
	}))
	return records
}

// until waits for a condition that the broker's own goroutines bring about.
func (b *bench) until(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("it never came about that %s", what)
		}
	}
}
