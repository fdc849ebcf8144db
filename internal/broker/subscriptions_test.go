package broker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMembersNameOnlySoManyTopicsBetweenThem(t *testing.T) {
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Limits.BufferBytes, cfg.Limits.Connections = 2<<20, 1
	b := openBench(t, cfg, disk)
	topics := make([]string, cfg.Limits.BufferBytes/512-1)
	for i := range topics {
		topics[i] = fmt.Sprint("t", i)
	}
	wide, last := b.join("g", topics...), b.join("h", "t")
	_, err := b.Join(MemberSpec{Group: "h", Topics: []string{"t"}})
	failsWith(t, errcode.Limit, err)
	if !strings.Contains(err.Error(), "may name 4096 topics") {
		t.Errorf("the refusal does not give the limit: %v", err)
	}
	failsWith(t, errcode.Limit, last.Resubscribe(MemberSpec{Topics: []string{"t", "u"}}))
	wide.Leave()
	succeeds(t, last.Resubscribe(MemberSpec{Topics: topics}))
}
