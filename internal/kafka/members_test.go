package kafka

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// consumer is a member of "billing" that reads "orders".
type consumer struct {
	*client
	cooperative bool
	instance    *string
	id          string
	generation  int32
	owned       []int32
}

// rebalance joins and syncs, and expects that many partitions.
func (c *consumer) rebalance(partitions int) {
	c.t.Helper()
	if !c.cooperative {
		c.owned = nil
	}
	join := joinRequest(c.id, "orders", c.owned...)
	join.InstanceID = c.instance
	joined := ask[*kmsg.JoinGroupResponse](c.client, join)
	equal(c.t, "join", joined.ErrorCode, 0)
	equal(c.t, "it leads", joined.LeaderID == joined.MemberID, false)
	c.id, c.generation, c.owned = joined.MemberID, joined.Generation, nil
	synced := ask[*kmsg.SyncGroupResponse](c.client, &kmsg.SyncGroupRequest{Group: "billing", MemberID: c.id, InstanceID: c.instance, Generation: c.generation})
	var a kmsg.ConsumerMemberAssignment
	check(c.t, a.ReadFrom(synced.MemberAssignment))
	for _, t := range a.Topics {
		c.owned = append(c.owned, t.Partitions...)
	}
	equal(c.t, "partitions", len(c.owned), partitions)
}

func (c *consumer) heartbeat() int16 {
	return ask[*kmsg.HeartbeatResponse](c.client, &kmsg.HeartbeatRequest{Group: "billing", MemberID: c.id, InstanceID: c.instance, Generation: c.generation}).ErrorCode
}

func (c *consumer) commit(generation, partition int32, offset int64) int16 {
	req := commitRequest(c.id, generation, "orders", partition, offset)
	req.InstanceID = c.instance
	return ask[*kmsg.OffsetCommitResponse](c.client, req).Topics[0].Partitions[0].ErrorCode
}

func (c *client) committed() int64 {
	return ask[*kmsg.OffsetFetchResponse](c, offsetFetchRequest("orders")).Topics[0].Partitions[0].Offset
}

func bothKinds(t *testing.T, test func(*testing.T, *rig, *consumer)) {
	for _, cooperative := range []bool{false, true} {
		t.Run(fmt.Sprint("cooperative=", cooperative), func(t *testing.T) {
			r := newRig(t, broker.Config{}, nil)
			r.topic("orders", set(settings.Partitions, 2))
			c := &consumer{client: r.dial(), cooperative: cooperative}
			c.produce("orders", kafkaBatch(values(10, 1)))
			c.rebalance(2)
			equal(t, "settled", c.heartbeat(), 0)
			test(t, r, c)
		})
	}
}

func TestAPartitionMovesOnlyOnceReleased(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, old *consumer) {
		fresh := &consumer{client: r.dial()}
		fresh.rebalance(0)
		equal(t, "the new member has nothing waiting", fresh.heartbeat(), 0)
		equal(t, "the owner is told", old.heartbeat(), rebalanceInProgress)
		for p := range int32(2) {
			equal(t, "its last commit", old.commit(old.generation, p, 0), 0)
			equal(t, "the new member's commit", fresh.commit(fresh.generation, p, 0), rebalanceInProgress)
		}
		old.rebalance(1)
		if old.cooperative {
			equal(t, "nothing has moved while it is claimed", fresh.heartbeat(), 0)
			old.rebalance(1)
		}
		equal(t, "the owner has settled", old.heartbeat(), 0)
		equal(t, "the new member is told", fresh.heartbeat(), rebalanceInProgress)
		fresh.rebalance(1)
		equal(t, "a late commit of what it kept", old.commit(1, old.owned[0], 0), 0)
		equal(t, "a late commit of what has moved", old.commit(1, fresh.owned[0], 0), illegalGeneration)
		equal(t, "a commit past the end", old.commit(old.generation, old.owned[0], 11), offsetOutOfRange)

		old.leave()
		equal(t, "after leaving", old.heartbeat(), unknownMemberID)
		fresh.rebalance(2)
	})
}

func TestASeekHolds(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		equal(t, "commit", c.commit(c.generation, 0, 8), 0)
		topic, err := r.Topic("orders")
		check(t, err)
		check(t, r.Seek(t.Context(), "billing", []broker.Move{{Partition: topic.Partitions()[0], From: 8, To: 3}}))
		equal(t, "a commit from before it", c.commit(c.generation, 0, 9), rebalanceInProgress)
		for partitions := range 2 { // it goes without the partition for one generation
			equal(t, "heartbeat", c.heartbeat(), rebalanceInProgress)
			c.rebalance(1 + partitions)
			c.rebalance(1 + partitions) // as kafka-python does, dropping the first, when a poll times out
			equal(t, "a late commit from before it", c.commit(1, 0, 9), illegalGeneration)
		}
		equal(t, "position", c.committed(), 3)
		equal(t, "settled", c.heartbeat(), 0)
	})
}

func TestTopicChangesCauseARebalance(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		_, err := r.AlterTopic("orders", set(settings.Partitions, 3))
		check(t, err)
		equal(t, "grown", c.heartbeat(), rebalanceInProgress)
		c.rebalance(3)
		check(t, r.DeleteTopic("orders"))
		equal(t, "deleted", c.heartbeat(), rebalanceInProgress)
		c.rebalance(0)
		r.topic("orders")
		equal(t, "made", c.heartbeat(), rebalanceInProgress)
		c.rebalance(1)
		equal(t, "settled", c.heartbeat(), 0)
	})
}

func TestToolsWaitUntilAGroupIsEmpty(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		tool := &consumer{client: r.dial()}
		describe := func() kmsg.DescribeGroupsResponseGroup {
			return ask[*kmsg.DescribeGroupsResponse](tool.client, &kmsg.DescribeGroupsRequest{Groups: []string{"billing"}}).Groups[0]
		}
		remove := func() int16 {
			return ask[*kmsg.DeleteGroupsResponse](tool.client, &kmsg.DeleteGroupsRequest{Groups: []string{"billing"}}).Groups[0].ErrorCode
		}
		equal(t, "client", describe().Members[0].ClientID, "test")
		equal(t, "commit", tool.commit(-1, 0, 5), unknownMemberID)
		equal(t, "delete", remove(), nonEmptyGroup)
		c.leave()
		equal(t, "commit", tool.commit(-1, 0, 5), 0)
		equal(t, "position", tool.committed(), 5)
		equal(t, "state", describe().State, "Empty")
		equal(t, "delete", remove(), 0)
		equal(t, "state", describe().State, "Dead")
		equal(t, "position", tool.committed(), -1)
		equal(t, "delete again", remove(), groupIDNotFound)
	})
}

func TestAToolsCommitYieldsToAMemberThatJoinsMeanwhile(t *testing.T) {
	disk := simfs.New()
	r := newRig(t, broker.Config{Dir: "/data", FS: disk}, nil)
	r.topic("orders", set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	tool, member := r.dial(), &consumer{client: r.dial()}
	tool.produce("orders", kafkaBatch(values(10, 1)))
	stalled, resume := disk.StallSyncs()
	defer resume()
	commit := commitRequest("", -1, "orders", 0, 10)
	tool.send(commit)
	<-stalled // the commit is waiting for the end to settle
	member.rebalance(1)
	resume()
	equal(t, "commit", receive[*kmsg.OffsetCommitResponse](tool, commit).Topics[0].Partitions[0].ErrorCode, unknownMemberID)
	equal(t, "position", member.committed(), -1)
}

func TestMembersLiveByTheirSession(t *testing.T) {
	r := newRig(t, broker.Config{Limits: limits.Limits{Connections: 3}}, nil)
	r.topic("orders")
	c := &consumer{client: r.dial()}
	c.rebalance(1)
	check(t, c.Close())
	c.client = r.dial()
	equal(t, "on another connection", c.heartbeat(), 0)

	join := func(session int32) int16 {
		req := joinRequest("", "orders")
		req.SessionTimeoutMillis = session
		return ask[*kmsg.JoinGroupResponse](c.client, req).ErrorCode
	}
	equal(t, "a brief session", join(100), 0)
	r.awaitLog("session expired")
	for range 2 {
		equal(t, "up to the limit", join(600_000), 0)
	}
	equal(t, "beyond it", join(600_000), groupMaxSizeReached)
}

func TestJoinsThatAreRefused(t *testing.T) {
	c := newRig(t, broker.Config{}, nil).dial()
	for name, bad := range map[string]struct {
		edit func(*kmsg.JoinGroupRequest)
		code int16
	}{
		"Connect":      {func(j *kmsg.JoinGroupRequest) { j.ProtocolType = "connect" }, inconsistentGroupProtocol},
		"Streams":      {func(j *kmsg.JoinGroupRequest) { j.Protocols[0].Name = "stream" }, inconsistentGroupProtocol},
		"no protocol":  {func(j *kmsg.JoinGroupRequest) { j.Protocols = nil }, inconsistentGroupProtocol},
		"subscription": {func(j *kmsg.JoinGroupRequest) { j.Protocols[0].Metadata = []byte("junk") }, inconsistentGroupProtocol},
		"session":      {func(j *kmsg.JoinGroupRequest) { j.SessionTimeoutMillis = 0 }, invalidSessionTimeout},
		"group":        {func(j *kmsg.JoinGroupRequest) { j.Group = "" }, invalidGroupID},
		"member":       {func(j *kmsg.JoinGroupRequest) { j.MemberID = "test-1" }, unknownMemberID},
	} {
		req := joinRequest("", "orders")
		bad.edit(req)
		equal(t, name, ask[*kmsg.JoinGroupResponse](c, req).ErrorCode, bad.code)
	}
}

func TestAFaustWorkerIsWarnedOfOnJoining(t *testing.T) {
	const warning = "a Faust worker"
	r := newRig(t, broker.Config{}, nil)
	c := r.dial()
	join := joinRequest("", "orders")
	equal(t, "a plain consumer joins", ask[*kmsg.JoinGroupResponse](c, join).ErrorCode, 0)
	equal(t, "warnings of a plain consumer", r.countInLog(warning), 0)

	join.Protocols[0].Name = "faust"
	for range 2 {
		joined := ask[*kmsg.JoinGroupResponse](c, join)
		equal(t, "the worker joins", joined.ErrorCode, 0)
		equal(t, "warnings", r.countInLog(warning), 1)
		join.MemberID = joined.MemberID
	}
}
