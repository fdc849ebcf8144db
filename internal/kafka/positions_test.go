package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (c *client) committedIn(partition int32) int64 {
	req := offsetFetchRequest("orders")
	req.Topics[0].Partitions[0] = partition
	return ask[*kmsg.OffsetFetchResponse](c, req).Topics[0].Partitions[0].Offset
}

func (c *client) produceTo(partition int32, count int) {
	c.t.Helper()
	req := produceRequest("orders", kafkaBatch(values(count, 1)))
	req.Topics[0].Partitions[0].Partition = partition
	equal(c.t, "produce", ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0].ErrorCode, 0)
}

func (c *consumer) leave() {
	req := &kmsg.LeaveGroupRequest{Group: "billing", Members: []kmsg.LeaveGroupRequestMember{{MemberID: c.id}}}
	equal(c.t, "leave", ask[*kmsg.LeaveGroupResponse](c.client, req).Members[0].ErrorCode, 0)
}

func (r *rig) progress(group string, partition int) broker.PartitionView {
	r.t.Helper()
	view, err := r.Group(group)
	check(r.t, err)
	return view.Partitions[partition]
}

func (r *rig) grow(partitions int64) {
	_, err := r.AlterTopic("orders", set(settings.Partitions, partitions))
	check(r.t, err)
}

// onDisk is a rig that a test can replace by another, after a power cut.
func onDisk(t *testing.T, disk *simfs.FS) *rig {
	return newRig(t, broker.Config{Dir: "/data", FS: disk}, nil)
}

func TestANewPartitionIsReadFromItsStart(t *testing.T) {
	t.Run("under a member that has committed nothing", func(t *testing.T) {
		bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
			r.grow(3)
			c.produceTo(2, 3)
			c.rebalance(3)
			equal(t, "the new partition", c.committedIn(2), 0)
			equal(t, "an old one, which is the client's to choose", c.committedIn(0), -1)
		})
	})
	t.Run("under a group that has stopped", func(t *testing.T) {
		disk := simfs.New()
		r := onDisk(t, disk)
		r.topic("orders", set(settings.Partitions, 2))
		equal(t, "commit", (&consumer{client: r.dial()}).commit(-1, 0, 0), 0)
		r.grow(4)
		c := onDisk(t, disk.PowerCut(0)).dial()
		for partition, want := range []int64{0, -1, 0, 0} {
			equal(t, "commit", c.committedIn(int32(partition)), want)
		}
	})
}

func TestAPartitionThatWasEmptyIsReadFromItsStart(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		equal(t, "commit", c.commit(c.generation, 0, 10), 0)
		c.leave()
		c.produceTo(1, 3)
		next := &consumer{client: r.dial()}
		next.rebalance(2)
		equal(t, "where it begins", next.committedIn(1), 0)
	})
}

func TestAQuietPartitionsHistoryIsNotLag(t *testing.T) {
	disk := simfs.New()
	r := onDisk(t, disk)
	r.topic("orders", set(settings.Partitions, 2))
	c := &consumer{client: r.dial()}
	c.produceTo(1, 100)
	c.rebalance(2)
	equal(t, "lag before it has chosen", r.progress("billing", 1).Lag, 100)
	fromTheEnd := fetchRequest("orders", 100, 1000)
	fromTheEnd.Topics[0].Partitions[0].Partition = 1
	ask[*kmsg.FetchResponse](c.client, fromTheEnd)
	equal(t, "lag once it has", r.progress("billing", 1).Lag, 0)
	equal(t, "commit", c.commit(c.generation, 0, 0), 0)
	c.leave()
	c.produceTo(1, 2)

	r = onDisk(t, disk.PowerCut(0))
	equal(t, "lag after a restart", r.progress("billing", 1).Lag, 2)
	c = &consumer{client: r.dial()}
	c.rebalance(2)
	equal(t, "it is still the client's to choose", c.committedIn(1), -1)
	equal(t, "a commit in the history", c.commit(c.generation, 1, 30), 0)
	equal(t, "lag from there", r.progress("billing", 1).Lag, 72)
}

func TestHistoryThatAMemberIsReadingIsLag(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		c.fetch("orders", 0, 1000)
		c.fetch("orders", 10, 1000)
		equal(t, "lag until it commits", r.progress("billing", 0).Lag, 10)
	})
}

func TestAMemberDoesNotReadANewTopicAtItsOldPlace(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		equal(t, "fetch", c.fetch("orders", 5, 1000).ErrorCode, 0)
		check(t, r.DeleteTopic("orders"))
		r.topic("orders", set(settings.Partitions, 2))
		c.produceTo(0, 8)
		equal(t, "at the old place", c.fetch("orders", 5, 1000).ErrorCode, notLeaderOrFollower)
		c.rebalance(0) // some clients keep their place in a partition that the next assignment has too
		equal(t, "before it has surely seen that", c.fetch("orders", 5, 1000).ErrorCode, notLeaderOrFollower)
		equal(t, "heartbeat", c.heartbeat(), rebalanceInProgress)
		c.rebalance(2)
		equal(t, "where it begins", c.committed(), 0)
		records, _ := decode(t, c.fetch("orders", 0, 1000).RecordBatches)
		equal(t, "records", len(records), 8)
	})
}

func TestAConsumerInNoGroupIsWarnedOfANewTopic(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c := r.dial()
	c.fetch("orders", 0, 1000)
	check(t, r.DeleteTopic("orders"))
	r.topic("orders")
	equal(t, "fetch", c.fetch("orders", 0, 1000).ErrorCode, 0)
	r.awaitLog("made again")
}

func TestACommitOfMinusTwoOrMinusOneResets(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig, c *consumer) {
		for _, generation := range []int32{c.generation, -1} {
			equal(t, "to the end", c.commit(generation, 0, latest), 0)
			equal(t, "the end", c.committed(), 10)
			equal(t, "to the start", c.commit(generation, 0, earliest), 0)
			equal(t, "the start", c.committed(), 0)
			equal(t, "to nowhere", c.commit(generation, 0, -3), offsetOutOfRange)
			if generation >= 0 {
				c.leave()
				c.id = ""
			}
		}
	})
}

func TestWhatExpiresUnreadIsMissed(t *testing.T) {
	for _, joins := range []bool{true, false} {
		disk := simfs.New()
		r := onDisk(t, disk)
		p := r.topic("orders", set(settings.Capacity, 10)).Partitions()[0]
		c := &consumer{client: r.dial(), generation: -1}
		c.produceTo(0, 10)
		if joins {
			c.rebalance(1)
		}
		equal(t, "commit", c.commit(c.generation, 0, 1), 0)
		other, err := r.Join(broker.MemberSpec{Group: "keeps-up", Client: "other", Topics: []string{"orders"}})
		check(t, err)
		check(t, r.Seek(t.Context(), "keeps-up", []broker.Move{{Partition: p, To: 4}}))
		equal(t, "commit", c.commit(c.generation, 0, 2), 0)
		c.produceTo(0, 20)

		for range 2 { // it had read up to 5
			equal(t, "fetch", c.fetch("orders", 5, 1000).ErrorCode, offsetOutOfRange)
			equal(t, "missed", r.progress("billing", 0).Missed, 15)
		}
		c.produceTo(0, 3)
		equal(t, "fetch after its reset", c.fetch("orders", 23, 1000).ErrorCode, 0)
		equal(t, "missed", r.progress("billing", 0).Missed, 18)
		equal(t, "missed by another group", r.progress("keeps-up", 0).Missed, 0)
		equal(t, "commit", c.commit(c.generation, 0, 33), 0)
		other.Leave()
		equal(t, "missed after a restart", onDisk(t, disk.PowerCut(0)).progress("billing", 0).Missed, 18)
	}
}

func TestWhatExpiredBeforeAMemberCameIsCountedOnce(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Capacity, 10))
	c := &consumer{client: r.dial()}
	equal(t, "commit", c.commit(-1, 0, 0), 0)
	c.rebalance(1)
	c.leave()
	c.produceTo(0, 15)
	c.id = ""
	c.rebalance(1)
	c.produceTo(0, 2)
	equal(t, "fetch", c.fetch("orders", 0, 1000).ErrorCode, offsetOutOfRange)
	equal(t, "missed", r.progress("billing", 0).Missed, 7)
}

func TestWhatIsReadAfterAGroupsFirstCommitIsNotMissed(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Capacity, 10))
	c := &consumer{client: r.dial()} // it commits without joining
	c.produceTo(0, 10)
	equal(t, "the group's first commit", c.commit(-1, 0, 0), 0)
	equal(t, "fetch", c.fetch("orders", 0, 1000).ErrorCode, 0)
	c.produceTo(0, 10)
	equal(t, "missed once what it has read expires", r.progress("billing", 0).Missed, 0)
	equal(t, "its next commit", c.commit(-1, 0, 10), 0)
	equal(t, "missed after that commit", r.progress("billing", 0).Missed, 0)
}

func TestWhatExpiresAfterAToolHasGoneIsMissed(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Capacity, 10))
	tool := &consumer{client: r.dial()}
	equal(t, "commit", tool.commit(-1, 0, 0), 0)
	check(t, tool.Close())
	r.dial().produceTo(0, 15)
	eventually(t, "five are missed", func() bool { return r.progress("billing", 0).Missed == 5 })
}

func TestAResetToBeforeTheStartMissesNothing(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Capacity, 10))
	tool := &consumer{client: r.dial()}
	tool.produceTo(0, 15)
	equal(t, "commit", tool.commit(-1, 0, 15), 0)
	equal(t, "reset", tool.commit(-1, 0, 0), 0)
	equal(t, "position", tool.committed(), 5)
}
