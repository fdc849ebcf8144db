package kafka

// LeaveGroup. The member's partitions move at once.

import "github.com/twmb/franz-go/pkg/kmsg"

func (c *conn) leaveGroup(req *kmsg.LeaveGroupRequest) kmsg.Response {
	m, err := c.member(req.Group, req.MemberID)
	if err == nil {
		m.Leave()
	}
	return &kmsg.LeaveGroupResponse{ErrorCode: c.groupCode(err)}
}
