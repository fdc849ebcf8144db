package kafka

// DescribeGroups. Members of Weir's own protocol are shown like Kafka's. A group
// never pauses as a whole, so one with members is always "Stable".

import (
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
)

func (c *conn) describeGroups(req *kmsg.DescribeGroupsRequest) kmsg.Response {
	if !c.reserve(listener.GroupViewBytes(&c.limits)) {
		return nil
	}
	resp := &kmsg.DescribeGroupsResponse{}
	slices.Sort(req.Groups)
	for _, name := range slices.Compact(req.Groups) { // or a short request could ask for a vast reply
		answer := kmsg.DescribeGroupsResponseGroup{Group: name}
		view, err := c.Group(name)
		if denied := c.need(access.Consume); denied != nil {
			err = denied
		}
		switch {
		case errcode.Is(err, errcode.UnknownGroup):
			answer.State = "Dead"
		case err != nil:
			answer.ErrorCode = c.groupCode(err)
		case len(view.Members) == 0:
			answer.State, answer.ProtocolType = "Empty", consumerProtocol
		case !c.reserve(listener.DescriptionBytes(view)):
			return nil
		default:
			answer.State, answer.ProtocolType, answer.Protocol = "Stable", consumerProtocol, "weir"
			answer.Members = describeMembers(view)
		}
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}

func describeMembers(view broker.GroupView) (described []kmsg.DescribeGroupsResponseGroupMember) {
	owned := map[string][]*broker.Partition{}
	for _, v := range view.Partitions {
		owned[v.Owner] = append(owned[v.Owner], v.Partition)
	}
	for _, m := range view.Members {
		host, _, _ := net.SplitHostPort(m.Addr) // empty if there is none
		described = append(described, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.Name, ClientID: m.Client, ClientHost: "/" + host,
			ProtocolMetadata: (&kmsg.ConsumerMemberMetadata{Topics: m.Topics}).AppendTo(nil),
			MemberAssignment: assignment(owned[m.Name]),
		})
	}
	return described
}
