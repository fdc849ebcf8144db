package kafka

// ListGroups. It lists the groups of both protocols.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
)

func (c *conn) listGroups(*kmsg.ListGroupsRequest) kmsg.Response {
	if err := c.need(access.Consume); err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: c.groupCode(err)}
	}
	if !c.reserve(listener.GroupViewBytes(&c.limits)) {
		return nil
	}
	names := c.broker.Groups()
	if !c.reserve(len(names) * (listedBytes + 2*limits.NameBytes)) {
		return nil
	}
	resp := &kmsg.ListGroupsResponse{}
	for _, name := range names {
		if _, err := c.Group(name); err == nil { // or else gone just now, or not this client's to see
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: consumerProtocol})
		}
	}
	return resp
}
