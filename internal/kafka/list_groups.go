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
	resp := &kmsg.ListGroupsResponse{Groups: make([]kmsg.ListGroupsResponseGroup, 0, len(names))}
	for _, name := range names {
		if c.maySee(name) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: consumerProtocol})
		}
	}
	return resp
}

// maySee looks at a group only for a client that is limited to some topics.
func (c *conn) maySee(group string) bool {
	if c.Pass.AllowsAll(access.Consume) {
		return true
	}
	_, err := c.Group(group)
	return err == nil
}
