package broker

import (
	"fmt"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMembersNameOnlySoManyTopicsBetweenThem(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.BufferBytes, cfg.Limits.Connections = 2<<20, 1
	b := openBench(t, cfg, disk)
	topics := make([]string, b.Limits().Subscriptions()-1)
	for i := range topics {
		topics[i] = fmt.Sprint("t", i)
	}
	wide, last := b.join("g", topics...), b.join("h", "t")
	_, err := b.Join(MemberSpec{Group: "h", Topics: []string{"t"}})
	failsWith(t, errcode.Limit, err)
	failsWith(t, errcode.Limit, last.Resubscribe(MemberSpec{Topics: []string{"t", "u"}}))
	wide.Leave()
	succeeds(t, last.Resubscribe(MemberSpec{Topics: topics}))
}
