package kafka

// JoinGroup. It is answered at once. The broker assigns, whichever assignors the
// member offers, so what needs a leader among the clients is refused.

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

const (
	consumerProtocol = "consumer"
	faustAssignor    = "faust"
	maxInstanceID    = 249 // as in Kafka
)

func (c *conn) joinGroup(req *kmsg.JoinGroupRequest) kmsg.Response {
	resp := &kmsg.JoinGroupResponse{Generation: -1, MemberID: req.MemberID}
	m, claims, err := c.subscribe(req)
	if err == nil {
		resp.Generation, err = m.rejoin(c.broker, c.claimed(claims))
	}
	resp.ErrorCode = c.groupCode(err)
	if err == nil {
		resp.MemberID, resp.LeaderID, resp.Protocol = m.id, "weir", &req.Protocols[0].Name
		c.warnOfFaust(req)
	}
	return resp
}

// warnOfFaust logs the first join of a Faust worker. Such a worker fails on an
// assignment without its own assignor's data, but keeps running.
func (c *conn) warnOfFaust(req *kmsg.JoinGroupRequest) {
	if req.MemberID == "" && req.Protocols[0].Name == faustAssignor {
		c.Listeners.Logger.Warn("a Faust worker has joined and will consume nothing: it needs its own assignor, and in Weir the broker assigns",
			"client", c.RemoteAddr(), "group", req.Group)
	}
}

// subscribe makes or finds the member, and returns what it says that it still owns.
func (c *conn) subscribe(req *kmsg.JoinGroupRequest) (*member, []kmsg.ConsumerMemberMetadataOwnedPartition, error) {
	var offer kmsg.ConsumerMemberMetadata
	session := time.Duration(req.SessionTimeoutMillis) * time.Millisecond
	switch err := c.need(access.Consume); {
	case err != nil:
		return nil, nil, err
	case req.ProtocolType != consumerProtocol || len(req.Protocols) == 0 || req.Protocols[0].Name == "stream":
		return nil, nil, refuse(inconsistentGroupProtocol, "only plain consumers are supported: Kafka Streams and Connect need a client to assign the work")
	case !readOffer(&offer, req.Protocols[0].Metadata):
		return nil, nil, refuse(inconsistentGroupProtocol, "a member's subscription is malformed")
	case req.InstanceID != nil && len(*req.InstanceID) > maxInstanceID:
		return nil, nil, errcode.New(errcode.Invalid, "a group.instance.id may have %d bytes at most", maxInstanceID)
	case session < limits.MinSession || session > limits.MaxSession:
		return nil, nil, refuse(invalidSessionTimeout, "session.timeout.ms must be from %v to %v", limits.MinSession, limits.MaxSession)
	}
	// A name that no topic can have is refused by Metadata, as in Kafka.
	topics := slices.DeleteFunc(offer.Topics, func(name string) bool { return settings.CheckTopicName(name) != nil })
	for _, name := range topics {
		if err := c.Allow(access.Consume, name); err != nil {
			return nil, nil, err
		}
	}
	// The time to release runs from the change, which the member hears of a heartbeat later.
	release := min(session+time.Duration(max(0, req.RebalanceTimeoutMillis))*time.Millisecond, limits.MaxSession)
	spec := broker.MemberSpec{Group: req.Group, Client: c.client(), Addr: c.RemoteAddr(), Topics: topics, Session: session, Release: release}
	i := instanceOf(req.Group, req.InstanceID)
	if req.MemberID == "" {
		m, err := c.joinAs(i, spec)
		return m, offer.OwnedPartitions, err
	}
	m, err := c.member(i, req.MemberID)
	if err == nil {
		err = m.Resubscribe(spec)
	}
	if err == nil {
		m.remember(spec)
	}
	return m, offer.OwnedPartitions, err
}

// readOffer decodes a subscription. Some clients number theirs 1 or more and
// still send only the fields of version 0, and Kafka itself never looks.
func readOffer(offer *kmsg.ConsumerMemberMetadata, data []byte) bool {
	if offer.ReadFrom(data) == nil {
		return true
	}
	*offer = kmsg.ConsumerMemberMetadata{}
	return len(data) > 2 && offer.ReadFrom(append([]byte{0, 0}, data[2:]...)) == nil
}

func (c *conn) claimed(claims []kmsg.ConsumerMemberMetadataOwnedPartition) (partitions []*broker.Partition) {
	for _, claim := range claims {
		for _, index := range claim.Partitions {
			if p, err := c.partition(access.Consume, claim.Topic, index); err == nil {
				partitions = append(partitions, p)
			}
		}
	}
	return partitions
}

// rejoin begins the member's next generation. A claim to what it was never given
// is held under no grant, so that it must be given up, and read again from the
// group's commit.
func (m *member) rejoin(b *broker.Broker, claimed []*broker.Partition) (generation int32, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.replaced {
		return -1, m.instance.fenced()
	}
	grants, err := m.Grants(false)
	if err != nil {
		return -1, err
	}
	held := make(map[*broker.Partition]holding, len(grants))
	for _, p := range claimed {
		held[p] = m.held[p]
	}
	for p, h := range m.held { // its place in a deleted topic must not pass to a new one of that name
		if _, err := b.TopicByID(p.Topic.ID); err != nil && !h.forgotten {
			held[p] = h
		}
	}
	var released []broker.Grant
	for _, g := range grants {
		_, inUse := held[g.Partition]
		switch h, told := m.held[g.Partition]; {
		case inUse:
		case g.Revoked || h.forgotten:
			released = append(released, g)
		case told:
			held[g.Partition] = h
		}
	}
	m.held = held
	m.generation++
	return m.generation, m.Release(released...)
}
