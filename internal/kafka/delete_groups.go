package kafka

// DeleteGroups. As in Kafka, and unlike `weir group delete`, it spares a group with members.

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
)

func (c *conn) deleteGroups(req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := &kmsg.DeleteGroupsResponse{}
	for name := range distinct(req.Groups, itself) {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: c.groupCode(c.deleteIdleGroup(name))})
	}
	return resp
}

func (c *conn) deleteIdleGroup(name string) error {
	if err := c.need(access.Admin); err != nil {
		return err
	}
	err := c.DeleteGroup(c.Context(), name, true)
	if errors.Is(err, broker.ErrHasMembers) {
		return refuse(nonEmptyGroup, "group %q has members: stop them first", name)
	}
	return err
}
