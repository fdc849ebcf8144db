package kafka

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/limits"
)

// lease takes the next record of "orders" for the shared group "billing".
func (r *rig) lease() broker.LeaseRef {
	r.t.Helper()
	leases, err := r.Lease(r.t.Context(), broker.LeaseRequest{
		Group: "billing", Topic: "orders", Limit: 1, Duration: time.Hour, Wait: patience, Reserve: func(int) error { return nil },
	})
	check(r.t, err)
	equal(r.t, "leases", len(leases), 1)
	lease, err := r.ParseLease(leases[0].Name)
	check(r.t, err)
	return lease
}

func TestASharedGroupRefusesMembersAndCommits(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c := &consumer{client: r.dial()}
	c.produce("orders", kafkaBatch(values(3, 1)))
	check(t, r.AnswerLease(t.Context(), r.lease(), dispatch.Outcome{Kind: dispatch.Done}))

	equal(t, "join", ask[*kmsg.JoinGroupResponse](c.client, joinRequest("", "orders")).ErrorCode, inconsistentGroupProtocol)
	r.awaitLog("--kind ordered")
	equal(t, "a commit from no member", c.commit(-1, 0, 3), inconsistentGroupProtocol)
	equal(t, "the lowest unfinished offset", c.committed(), 1)

	check(t, r.SetKind(t.Context(), "billing", false, func([]string) error { return nil }))
	c.rebalance(1)
	equal(t, "where it goes on", c.committed(), 1)
}

func TestASharedGroupIsListedDescribedAndDeleted(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c := r.dial()
	c.produce("orders", kafkaBatch(values(3, 1)))
	lease := r.lease()
	names := []string{"billing"}
	state := func() string {
		return ask[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Groups: names}).Groups[0].State
	}
	remove := func() int16 {
		return ask[*kmsg.DeleteGroupsResponse](c, &kmsg.DeleteGroupsRequest{Groups: names}).Groups[0].ErrorCode
	}
	equal(t, "listed", ask[*kmsg.ListGroupsResponse](c, &kmsg.ListGroupsRequest{}).Groups[0].Group, "billing")
	all := ask[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Group: "billing"})
	equal(t, "the topic of its offsets", all.Topics[0].Topic, "orders")
	equal(t, "deleting it under a lease", remove(), nonEmptyGroup)

	check(t, r.AnswerLease(t.Context(), lease, dispatch.Outcome{Kind: dispatch.Done}))
	equal(t, "idle", state(), "Empty")
	worker, err := r.Work(t.Context(), broker.WorkerSpec{
		MemberSpec: broker.MemberSpec{Group: "billing", Topics: []string{"orders"}, Session: time.Hour}, Slots: 1, Batch: 1,
	})
	check(t, err)
	equal(t, "with a worker", state(), "Stable")
	equal(t, "deleting it under a worker", remove(), nonEmptyGroup)
	worker.Leave()
	equal(t, "deleting it", remove(), 0)
	equal(t, "deleted", state(), "Dead")
	equal(t, "its offset", c.committed(), -1)
}

func TestADeadLetterOverTheRecordLimitCanBeFetched(t *testing.T) {
	const largest = 1 << 20
	r := newRig(t, broker.Config{Limits: limits.Limits{RecordBytes: largest}}, nil)
	r.topic("dead")
	check(t, r.AlterQueue(t.Context(), "billing", r.topic("orders"), broker.QueueChanges{DeadLetter: new("dead")}))
	c := r.dial()
	equal(t, "produce", c.produce("orders", kafkaBatch(values(1, largest))).ErrorCode, 0)
	check(t, r.AnswerLease(t.Context(), r.lease(), dispatch.Outcome{Kind: dispatch.FailedForGood, Error: "boom"}))
	eventually(t, "the dead letter is sent", func() bool { return c.committed() == 1 })

	letters, _ := decode(t, c.fetch("dead", 0, largest).RecordBatches)
	equal(t, "its value", len(letters[0].Value), largest)
	equal(t, "its last header", letters[0].Headers[5].Key, "weir-attempts")
}
