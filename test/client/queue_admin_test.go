package client_test

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/dispatch"
)

// leaseNext takes the next record of "t" for group "g", as a worker called "hand".
func (r *rig) leaseNext() broker.LeaseRef {
	r.t.Helper()
	leases, err := r.broker.Lease(r.ctx, broker.LeaseRequest{
		Group: "g", Topic: "t", Client: "hand", Limit: 1, Duration: time.Hour, Wait: time.Minute, Reserve: func(int) error { return nil },
	})
	r.ok(err)
	if len(leases) != 1 {
		r.t.Fatal("no record is ready")
	}
	lease, err := r.broker.ParseLease(leases[0].Name)
	r.ok(err)
	return lease
}

func (r *rig) failNext(kind dispatch.OutcomeKind) {
	r.t.Helper()
	r.ok(r.broker.AnswerLease(r.ctx, r.leaseNext(), dispatch.Outcome{Kind: kind, Delay: time.Hour, Error: "boom"}))
}

// wantPending checks the offset, state and attempts of each pending record of group "g".
func (r *rig) wantPending(want ...string) []weir.PendingRecord {
	r.t.Helper()
	records, err := r.ListPending(r.ctx, "g", "")
	r.ok(err)
	var got []string
	for _, p := range records {
		got = append(got, fmt.Sprint(p.Offset, " ", p.State, " ", p.Attempts))
	}
	equal(r.t, "pending", got, want)
	return records
}

func TestPendingRecordsAreListedRetriedAndSkipped(t *testing.T) {
	r := newRig(t)
	r.put("t", []weir.Record{{Key: []byte("\xff")}, {Key: []byte{}}, {}})
	began := time.Now().Add(-time.Second)
	r.failNext(dispatch.FailedForGood)
	r.failNext(dispatch.FailedUntil)
	r.leaseNext()
	records := r.wantPending("0 failed 1", "1 waiting 1", "2 running 1")
	failed, waiting, running := records[0], records[1], records[2]
	if string(failed.Key) != "\xff" || failed.Error != "boom" || !failed.NextAttempt.IsZero() || failed.Since.Before(began) {
		t.Errorf("failed: %+v", failed)
	}
	if waiting.Key == nil || waiting.Owner != "" || waiting.NextAttempt.Sub(waiting.Since).Round(time.Minute) != time.Hour {
		t.Errorf("waiting: %+v", waiting)
	}
	if running.Key != nil || running.Owner == "" {
		t.Errorf("running: %+v", running)
	}

	count, err := r.RetryPending(r.ctx, "g", weir.Selection{Topic: "t", Partition: new(0), Offset: 1})
	r.ok(err)
	r.leaseNext()
	r.wantPending("0 failed 1", "1 running 2", "2 running 1")
	all, err := r.SkipPending(r.ctx, "g", weir.Selection{Topic: "t", All: true})
	r.ok(err)
	one, err := r.SkipPending(r.ctx, "g", weir.Selection{Topic: "t", Partition: new(0), Offset: 2})
	r.ok(err)
	equal(t, "counts", []int64{count, all, one}, []int64{1, 1, 1})
	r.powerCut()
	r.wantPending("1 waiting 2")
}

func TestABadSelectionChangesNothing(t *testing.T) {
	r := newRig(t)
	r.create("other")
	r.put("t", numbered(0, 1))
	r.failNext(dispatch.FailedForGood)
	for cause, which := range map[string]weir.Selection{
		"a partition and an offset": {Topic: "t"},
		"not both":                  {Topic: "t", Offset: 1, All: true},
		"no partition -1":           {Topic: "t", Partition: new(-1), All: true},
		"no partition 1":            {Topic: "t", Partition: new(1)},
		"no offset -1":              {Topic: "t", Partition: new(0), Offset: -1},
		"has not reached it":        {Topic: "t", Partition: new(0), Offset: 9},
		"does not read that topic":  {Topic: "other", All: true},
	} {
		_, err := r.SkipPending(r.ctx, "g", which)
		wantErr(t, err, weir.ErrRejected, weir.ErrInvalid)
		wantText(t, err, cause)
	}
	_, err := r.ListPending(r.ctx, "absent", "")
	wantErr(t, err, weir.ErrRejected, weir.ErrUnknownGroup)
	r.wantPending("0 failed 1")
}

func TestASkipWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 2))
	r.failNext(dispatch.FailedForGood)
	c, p := r.dial()
	p.dropReplies(true)
	result := background(func() error {
		_, err := c.SkipPending(r.ctx, "g", weir.Selection{Topic: "t", All: true})
		return err
	})
	r.until("the first record is skipped", func() bool { return r.committed() == 1 })
	r.failNext(dispatch.FailedForGood)
	p.cut()
	p.dropReplies(false)
	wantErr(t, receive(r, result), weir.ErrOutcomeUnknown)
	r.wantPending("1 failed 1")
}

func TestAlterGroupChangesOnlyWhatIsGiven(t *testing.T) {
	r := newRig(t)
	r.create("t")
	want := weir.Queue{Topic: "t", Attempts: 3, FirstBackoff: time.Second, MaxBackoff: 10 * time.Minute, DeadLetter: "dead"}
	r.ok(r.AlterGroup(r.ctx, "g", weir.GroupChanges{Topic: "t", Attempts: new(3), DeadLetter: new("dead")}))
	r.powerCut()
	equal(t, "a new group", r.group().Queues, []weir.Queue{want})

	for cause, changes := range map[string]weir.GroupChanges{
		"bad kind":             {Kind: "both"},
		"for one topic":        {Attempts: new(1)},
		"cannot be -1":         {Topic: "t", Attempts: new(-1)},
		"not shrink":           {Topic: "t", FirstBackoff: time.Second},
		"10 years":             {Topic: "t", FirstBackoff: time.Second, MaxBackoff: 1 << 62},
		"its own dead-letter":  {Topic: "t", Attempts: new(1), DeadLetter: new("t")},
		"only a shared group ": {Topic: "t", Attempts: new(1), Kind: "ordered"},
	} {
		err := r.AlterGroup(r.ctx, "g", changes)
		wantErr(t, err, weir.ErrRejected, weir.ErrInvalid)
		wantText(t, err, cause)
	}
	r.ok(r.AlterGroup(r.ctx, "g", weir.GroupChanges{Topic: "t", FirstBackoff: time.Minute, MaxBackoff: time.Hour}))
	want.FirstBackoff, want.MaxBackoff = time.Minute, time.Hour
	equal(t, "a new backoff", r.group().Queues, []weir.Queue{want})
	r.ok(r.AlterGroup(r.ctx, "g", weir.GroupChanges{Topic: "t", Attempts: new(0), DeadLetter: new("")}))
	want.Attempts, want.DeadLetter = 0, ""
	equal(t, "no limit and no dead letters", r.group().Queues, []weir.Queue{want})
}

func TestAGroupThatChangesItsKindGoesOnFromItsCommit(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 4))
	equal(t, "ordered", r.drain("t", weir.Limit(2)), span(0, 2))
	r.until("the member has left", func() bool { return len(r.group().Members) == 0 })
	wantErr(t, r.AlterGroup(r.ctx, "g", weir.GroupChanges{Topic: "t", Attempts: new(1)}), weir.ErrRejected, weir.ErrWrongKind)

	r.ok(r.AlterGroup(r.ctx, "g", weir.GroupChanges{Kind: "shared"}))
	groups, err := r.ListGroups(r.ctx)
	r.ok(err)
	if !groups[0].Shared || !r.group().Shared {
		t.Fatalf("the group is not shared: %+v", groups)
	}
	lease := r.leaseNext()
	wantErr(t, r.AlterGroup(r.ctx, "g", weir.GroupChanges{Kind: "ordered"}), weir.ErrRejected)
	r.ok(r.broker.AnswerLease(r.ctx, lease, dispatch.Outcome{Kind: dispatch.Done}))
	r.ok(r.AlterGroup(r.ctx, "g", weir.GroupChanges{Kind: "ordered"}))
	equal(t, "ordered again", r.drain("t"), span(3, 4))
}

func (r *rig) redriveOne(topic string, partition int, offset int64) error {
	return client.Of(r.Client).RedriveOne(r.ctx, topic, partition, offset, "")
}

func TestRedriveOfOneDeadLetter(t *testing.T) {
	r := newRig(t)
	own := []weir.Header{{Key: "weir-error", Value: []byte("mine")}, {Key: "weir-attempts", Value: []byte("mine")}}
	size := len("weir-error" + "mine" + "weir-attempts" + "mine")
	largest := weir.Record{Value: bytes.Repeat([]byte("x"), r.MaxRecordBytes()-size), Headers: own}
	r.put("t", []weir.Record{{Value: []byte("0")}, largest})
	r.ok(r.AlterGroup(r.ctx, "g", weir.GroupChanges{Topic: "t", DeadLetter: new("dead")}))
	for n := range 2 {
		r.failNext(dispatch.FailedForGood)
		r.until("its dead letter is sent", func() bool { return r.committed() == n+1 })
	}
	if headers := r.messages("dead")[1].Headers; len(headers) != 8 || string(headers[7].Value) != "1" {
		t.Fatalf("the dead letter has the headers %s", headers)
	}

	r.ok(r.redriveOne("dead", 0, 1))
	back := r.messages("t")[2:]
	if len(back) != 1 || !bytes.Equal(back[0].Value, largest.Value) || !reflect.DeepEqual(back[0].Headers, own) {
		t.Fatalf("%d records came back, the first with the headers %s", len(back), back[0].Headers)
	}
	sent, err := r.Redrive(r.ctx, "dead", "")
	r.ok(err)
	if sent != 2 {
		t.Errorf("a whole redrive then sent %d", sent)
	}

	_, err = r.AlterTopic(r.ctx, "dead", weir.Capacity(1))
	r.ok(err)
	r.until("the first letter has gone", func() bool { return len(r.messages("dead")) == 1 })
	for _, offset := range []int64{-1, 0, 2, 3} {
		wantErr(t, r.redriveOne("dead", 0, offset), weir.ErrRejected, weir.ErrOutOfRange)
	}
	wantErr(t, r.redriveOne("dead", 1, 0), weir.ErrRejected, weir.ErrInvalid)
	wantErr(t, r.redriveOne("t", 0, 0), weir.ErrRejected, weir.ErrInvalid)
	equal(t, "the topic", r.numbers("t"), []int{0, -1, -1, 0, -1})
}

func TestRedriveKeepsARecordsOwnAttemptsHeader(t *testing.T) {
	r := newRig(t)
	own := []weir.Header{{Key: "weir-attempts", Value: []byte("mine")}}
	r.put("t", []weir.Record{{Headers: own}})
	fail := func(context.Context, weir.Message) error { return context.DeadlineExceeded }
	r.ok(r.Consume(r.ctx, "g", []string{"t"}, fail, weir.Attempts(1), weir.DeadLetter("dead"), weir.UntilEnd()))
	r.ok(r.redriveOne("dead", 0, 0))
	if got := r.messages("t")[1].Headers; !reflect.DeepEqual(got, own) {
		t.Errorf("it came back with the headers %s", got)
	}
}
