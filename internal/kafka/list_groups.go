package kafka

// ListGroups. It lists the groups of both protocols.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
)

func (c *conn) listGroups(*kmsg.ListGroupsRequest) kmsg.Response {
	if err := c.need(access.Consume); err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: c.groupCode(err)}
	}
	resp := &kmsg.ListGroupsResponse{}
	for _, name := range c.broker.Groups() {
		if _, err := c.Group(name); err == nil { // or else gone just now, or not this client's to see
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: consumerProtocol})
		}
	}
	return resp
}
