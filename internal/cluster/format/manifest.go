package format

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
)

// A Manifest is what the entries up to an index add up to, except for the records themselves. A
// node saves one once its segments hold those records, and may then drop the entries. The same
// Manifest is the snapshot for a follower that needs dropped entries.
//
// A manifest follows from the entries alone, and never from a disk. So a node that has lost a
// file cannot pass the loss on, and finds what it lacks by comparing its storage with its manifest.
type Manifest struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	Membership
	Contents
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

// IsVoter leaves out the outgoing voters of a joint change.
func (m Membership) IsVoter(id uint64) bool { return slices.Contains(m.Voters, id) }

// With returns the membership with a member added or replaced.
func (m Membership) With(member Member) Membership {
	m.Members = slices.Clone(m.Members)
	if i := slices.IndexFunc(m.Members, func(old Member) bool { return old.ID == member.ID }); i >= 0 {
		m.Members[i] = member
	} else {
		m.Members = append(m.Members, member)
	}
	m.NextID = max(m.NextID, member.ID+1)
	return m
}

// Contents is the topics, and how far every log reaches.
type Contents struct {
	Internal []Extent          `json:"internal"` // as in datadir.InternalLogs
	Topics   map[uint64]*Topic `json:"topics"`
}

// Topic is one topic of the contents.
type Topic struct {
	Name       string   `json:"name"`
	Settings   Settings `json:"settings"`
	Partitions []Extent `json:"partitions"`
}

// An Extent is a log's retained offsets, End not included.
type Extent struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (x Extent) isMalformed() bool { return x.Start < 0 || x.Start > x.End }

// EmptyContents has no topic, and no record.
func EmptyContents() Contents {
	return Contents{Internal: make([]Extent, len(datadir.InternalLogs)), Topics: map[uint64]*Topic{}}
}

// Clone shares no memory with c.
func (c Contents) Clone() Contents {
	cloned := Contents{Internal: slices.Clone(c.Internal), Topics: make(map[uint64]*Topic, len(c.Topics))}
	for id, t := range c.Topics {
		cloned.Topics[id] = &Topic{t.Name, t.Settings, slices.Clone(t.Partitions)}
	}
	return cloned
}

// Extent finds a log's extent. It returns nil if there is no such log.
func (c Contents) Extent(id commitlog.LogID) *Extent {
	if _, internal := datadir.InternalLogName(id); internal && id.Topic < uint64(len(c.Internal)) {
		return &c.Internal[id.Topic]
	}
	if t := c.Topics[id.Topic]; t != nil && id.Partition >= 0 && int(id.Partition) < len(t.Partitions) {
		return &t.Partitions[id.Partition]
	}
	return nil
}

// TopicIDs lists the topics, in order.
func (c Contents) TopicIDs() []uint64 { return slices.Sorted(maps.Keys(c.Topics)) }

// Logs lists every log, in a fixed order.
func (c Contents) Logs() (ids []commitlog.LogID) {
	for _, name := range datadir.InternalLogs {
		ids = append(ids, datadir.InternalLogID(name))
	}
	for _, id := range c.TopicIDs() {
		for i := range c.Topics[id].Partitions {
			ids = append(ids, commitlog.LogID{Topic: id, Partition: int32(i)})
		}
	}
	return ids
}

// SetTopic makes a topic or alters it. New partitions are empty.
func (c Contents) SetTopic(d TopicDecision) {
	t := c.Topics[d.ID]
	if t == nil {
		t = &Topic{Name: d.Name}
		c.Topics[d.ID] = t
	}
	t.Settings = d.Settings
	for int64(len(t.Partitions)) < t.Settings.Partitions {
		t.Partitions = append(t.Partitions, Extent{})
	}
}

// Settings has the JSON of a topic's settings file.
type Settings settings.Topic

func (s Settings) MarshalJSON() ([]byte, error) {
	return datadir.EncodeSettings(settings.Topic(s)), nil
}

func (s *Settings) UnmarshalJSON(data []byte) error {
	decoded, err := datadir.DecodeSettings(data)
	*s = Settings(decoded)
	return err
}

// DecodeManifest undoes MustJSON.
func DecodeManifest(data []byte) (*Manifest, error) {
	m := &Manifest{Contents: EmptyContents()}
	if json.Unmarshal(data, m) != nil {
		return nil, ErrMalformed
	}
	return m, m.check()
}

// check refuses a manifest that no node could have made.
func (m *Manifest) check() error {
	if len(m.Internal) != len(datadir.InternalLogs) || m.Topics == nil || slices.ContainsFunc(m.Internal, Extent.isMalformed) {
		return ErrMalformed
	}
	for _, t := range m.Topics {
		if t == nil || settings.CheckTopicName(t.Name) != nil || int64(len(t.Partitions)) != t.Settings.Partitions {
			return ErrMalformed
		}
		if len(t.Partitions) == 0 || slices.ContainsFunc(t.Partitions, Extent.isMalformed) {
			return ErrMalformed
		}
	}
	return nil
}

// MustJSON encodes a value of this package's own types, all of which can be encoded.
func MustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
