package node

import (
	"encoding/json"
	"maps"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
)

// A manifest is what the entries up to an index add up to, except for the records themselves. A
// node saves one once its segments hold those records, and may then drop the entries. The same
// manifest is the snapshot for a follower that needs dropped entries.
//
// A manifest follows from the entries alone, and never from a disk. So a node that has lost a
// file cannot pass the loss on, and finds what it lacks by comparing its storage with its manifest.
type manifest struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	Membership
	contents
}

// Membership is who is in the cluster. A value is replaced, and never changed.
type Membership struct {
	Members  []Member `json:"members"` // by ID
	Voters   []uint64 `json:"voters"`
	Learners []uint64 `json:"learners,omitempty"`
	Outgoing []uint64 `json:"outgoing,omitempty"` // the old voters, during a joint change
	NextID   uint64   `json:"next_id"`
	Secret   string   `json:"secret"` // of the join key
}

// Member is one node.
type Member struct {
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Peer    string `json:"peer"`
	Address string `json:"address,omitempty"` // for Weir's clients
	Kafka   string `json:"kafka,omitempty"`
	// Attempt is chosen at random by a joiner, so that it is admitted once however often it asks.
	Attempt string `json:"attempt,omitempty"`
}

// Member finds a member by its id.
func (m Membership) Member(id uint64) (Member, bool) {
	i := slices.IndexFunc(m.Members, func(member Member) bool { return member.ID == id })
	if i < 0 {
		return Member{}, false
	}
	return m.Members[i], true
}

// HasRemoved reports whether an id was once a member's. A higher id may be that of a new member
// of whom this node has yet to hear.
func (m Membership) HasRemoved(id uint64) bool {
	_, present := m.Member(id)
	return !present && id < m.NextID
}

func (m Membership) isVoter(id uint64) bool { return slices.Contains(m.Voters, id) }

func (m Membership) confState() *pb.ConfState {
	return &pb.ConfState{Voters: m.Voters, Learners: m.Learners, VotersOutgoing: m.Outgoing, AutoLeave: new(len(m.Outgoing) > 0)}
}

// with returns the membership with a member added or replaced.
func (m Membership) with(member Member) Membership {
	m.Members = slices.Clone(m.Members)
	if i := slices.IndexFunc(m.Members, func(old Member) bool { return old.ID == member.ID }); i >= 0 {
		m.Members[i] = member
	} else {
		m.Members = append(m.Members, member)
	}
	m.NextID = max(m.NextID, member.ID+1)
	return m
}

// reconfigured returns the membership with raft's new roles, and without the members that have none.
func (m Membership) reconfigured(c *pb.ConfState) Membership {
	m.Voters, m.Learners, m.Outgoing = c.GetVoters(), c.GetLearners(), c.GetVotersOutgoing()
	all := slices.Concat(m.Voters, m.Learners, m.Outgoing)
	m.Members = slices.DeleteFunc(slices.Clone(m.Members), func(member Member) bool { return !slices.Contains(all, member.ID) })
	return m
}

// contents is the topics, and how far every log reaches.
type contents struct {
	Internal []extent          `json:"internal"` // as in datadir.InternalLogs
	Topics   map[uint64]*topic `json:"topics"`
}

type topic struct {
	Name       string        `json:"name"`
	Settings   topicSettings `json:"settings"`
	Partitions []extent      `json:"partitions"`
}

// An extent is a log's retained offsets, End not included.
type extent struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (x extent) isMalformed() bool { return x.Start < 0 || x.Start > x.End }

func emptyContents() contents {
	return contents{Internal: make([]extent, len(datadir.InternalLogs)), Topics: map[uint64]*topic{}}
}

func (c contents) clone() contents {
	cloned := contents{Internal: slices.Clone(c.Internal), Topics: make(map[uint64]*topic, len(c.Topics))}
	for id, t := range c.Topics {
		cloned.Topics[id] = &topic{t.Name, t.Settings, slices.Clone(t.Partitions)}
	}
	return cloned
}

// extent finds a log's extent. It returns nil if there is no such log.
func (c contents) extent(id commitlog.LogID) *extent {
	if _, internal := datadir.InternalLogName(id); internal && id.Topic < uint64(len(c.Internal)) {
		return &c.Internal[id.Topic]
	}
	if t := c.Topics[id.Topic]; t != nil && id.Partition >= 0 && int(id.Partition) < len(t.Partitions) {
		return &t.Partitions[id.Partition]
	}
	return nil
}

func (c contents) topicIDs() []uint64 { return slices.Sorted(maps.Keys(c.Topics)) }

// logs lists every log, in a fixed order.
func (c contents) logs() (ids []commitlog.LogID) {
	for _, name := range datadir.InternalLogs {
		ids = append(ids, datadir.InternalLogID(name))
	}
	for _, id := range c.topicIDs() {
		for i := range c.Topics[id].Partitions {
			ids = append(ids, commitlog.LogID{Topic: id, Partition: int32(i)})
		}
	}
	return ids
}

// setTopic makes a topic or alters it. New partitions are empty.
func (c contents) setTopic(d topicDecision) {
	t := c.Topics[d.ID]
	if t == nil {
		t = &topic{Name: d.Name}
		c.Topics[d.ID] = t
	}
	t.Settings = d.Settings
	for int64(len(t.Partitions)) < t.Settings.Partitions {
		t.Partitions = append(t.Partitions, extent{})
	}
}

// topicSettings has the JSON of a topic's settings file.
type topicSettings settings.Topic

func (s topicSettings) MarshalJSON() ([]byte, error) {
	return datadir.EncodeSettings(settings.Topic(s)), nil
}

func (s *topicSettings) UnmarshalJSON(data []byte) error {
	decoded, err := datadir.DecodeSettings(data)
	*s = topicSettings(decoded)
	return err
}

func decodeManifest(data []byte) (*manifest, error) {
	m := &manifest{contents: emptyContents()}
	if err := json.Unmarshal(data, m); err != nil {
		return nil, err
	}
	return m, m.check()
}

// check refuses a manifest that no node could have made.
func (m *manifest) check() error {
	if len(m.Internal) != len(datadir.InternalLogs) || m.Topics == nil || slices.ContainsFunc(m.Internal, extent.isMalformed) {
		return errMalformed
	}
	for _, t := range m.Topics {
		if t == nil || settings.CheckTopicName(t.Name) != nil || int64(len(t.Partitions)) != t.Settings.Partitions {
			return errMalformed
		}
		if len(t.Partitions) == 0 || slices.ContainsFunc(t.Partitions, extent.isMalformed) {
			return errMalformed
		}
	}
	return nil
}

// mustJSON encodes a value of this package's own types, all of which can be encoded.
func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
