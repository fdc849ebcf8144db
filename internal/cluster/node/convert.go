package node

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
)

// Between what the journal holds, and the types of raft and of the broker.

func confState(m format.Membership) *pb.ConfState {
	return &pb.ConfState{Voters: m.Voters, Learners: m.Learners, VotersOutgoing: m.Outgoing, AutoLeave: new(len(m.Outgoing) > 0)}
}

// reconfigured returns the membership with raft's new roles, and without the members that have none.
func reconfigured(m format.Membership, c *pb.ConfState) format.Membership {
	m.Voters, m.Learners, m.Outgoing = c.GetVoters(), c.GetLearners(), c.GetVotersOutgoing()
	all := slices.Concat(m.Voters, m.Learners, m.Outgoing)
	m.Members = slices.DeleteFunc(slices.Clone(m.Members), func(member format.Member) bool { return !slices.Contains(all, member.ID) })
	return m
}

func decisionOf(change broker.Change) format.Decision {
	switch c := change.(type) {
	case broker.TopicCreated:
		return format.Decision{Topic: &format.TopicDecision{ID: c.ID, Name: c.Name, Settings: format.Settings(c.Settings)}}
	case broker.TopicAltered:
		return format.Decision{Topic: &format.TopicDecision{ID: c.ID, Settings: format.Settings(c.Settings)}}
	case broker.TopicDeleted:
		return format.Decision{Deleted: &c.ID}
	case broker.StartMoved:
		return format.Decision{Start: &format.StartDecision{Topic: c.Log.Topic, Partition: c.Log.Partition, Start: c.Start}}
	}
	panic(fmt.Sprintf("node: a change of type %T has no entry", change))
}
