package kafka

// FindCoordinator. This is where a transactional producer is first refused.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
)

func (c *conn) findCoordinator(req *kmsg.FindCoordinatorRequest) kmsg.Response {
	err := c.need(access.Consume)
	if req.CoordinatorType != 0 {
		err = errNoTransactions
	}
	if err != nil {
		return &kmsg.FindCoordinatorResponse{ErrorCode: c.groupCode(err), ErrorMessage: message(err), NodeID: -1, Port: -1}
	}
	leader := c.leader(c.topology())
	return &kmsg.FindCoordinatorResponse{NodeID: leader.NodeID, Host: leader.Host, Port: leader.Port}
}
