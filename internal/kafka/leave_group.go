package kafka

// LeaveGroup. The member's partitions move at once. From version 3 a request lists
// members, and may name a static one by its instance id alone, as a tool does.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
)

func (c *conn) leaveGroup(req *kmsg.LeaveGroupRequest) kmsg.Response {
	if req.Version < 3 {
		return &kmsg.LeaveGroupResponse{ErrorCode: c.groupCode(c.leave(instance{group: req.Group}, req.MemberID))}
	}
	if err := c.need(access.Consume); err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: c.groupCode(err)}
	}
	resp := &kmsg.LeaveGroupResponse{}
	for _, m := range req.Members {
		code := c.groupCode(c.leave(instanceOf(req.Group, m.InstanceID), m.MemberID))
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: code})
	}
	return resp
}

func (c *conn) leave(i instance, id string) error {
	if static := c.members.static(i); static != nil && id == "" {
		if err := c.mayDisplace(static); err != nil {
			return err
		}
		id = static.id
	}
	m, err := c.member(i, id)
	if err == nil {
		m.Leave()
	}
	return err
}
