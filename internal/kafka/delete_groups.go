package kafka

// DeleteGroups. As in Kafka, and unlike `weir group delete`, it spares a group with members.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
)

func (c *conn) deleteGroups(req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := &kmsg.DeleteGroupsResponse{}
	for _, name := range req.Groups {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: c.groupCode(c.deleteIdleGroup(name))})
	}
	return resp
}

func (c *conn) deleteIdleGroup(name string) error {
	if err := c.need(access.Admin); err != nil {
		return err
	}
	view, err := c.Group(name)
	if err != nil {
		return err
	}
	if len(view.Members) > 0 {
		return refuse(nonEmptyGroup, "group %q has members: stop them first", name)
	}
	return c.DeleteGroup(name)
}
