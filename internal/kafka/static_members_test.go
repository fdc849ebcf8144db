package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/settings"
)

func TestAStaticMemberTakesItsOwnPlace(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Partitions, 2))
	old, other := &consumer{client: r.dial(), instance: new("w1")}, &consumer{client: r.dial()}
	old.rebalance(2)
	other.rebalance(0)
	old.rebalance(1)
	other.rebalance(1)

	restarted := &consumer{client: r.dial(), instance: old.instance}
	restarted.rebalance(1)
	equal(t, "its partition", restarted.owned[0], old.owned[0])
	equal(t, "the other member is not disturbed", other.heartbeat(), 0)
	equal(t, "the old one's heartbeat", old.heartbeat(), fencedInstanceID)
	equal(t, "the old one's commit", old.commit(old.generation, old.owned[0], 0), fencedInstanceID)
	equal(t, "the new one's commit", restarted.commit(restarted.generation, old.owned[0], 0), 0)

	remove := &kmsg.LeaveGroupRequest{Group: "billing", Members: []kmsg.LeaveGroupRequestMember{{InstanceID: old.instance}, {InstanceID: new("w2")}}}
	removed := ask[*kmsg.LeaveGroupResponse](r.dial(), remove).Members
	equal(t, "a tool removes it", removed[0].ErrorCode, 0)
	equal(t, "and none that is not there", removed[1].ErrorCode, unknownMemberID)
	other.rebalance(2)

	long := joinRequest("", "orders")
	long.InstanceID = new(strings.Repeat("w", maxInstanceID+1))
	equal(t, "too long a name", ask[*kmsg.JoinGroupResponse](r.dial(), long).ErrorCode, invalidGroupID)
}
