package server_test

import (
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

func TestBadListsOfOffsetsChangeNothing(t *testing.T) {
	s := newAccessSite(t)
	c := s.admitted(s.token("t", access.Admin))
	_, err := s.listeners.Broker.AlterTopic("orders", settings.Value{Name: settings.Partitions, Value: 2})
	s.must(err)
	before := s.state()
	for name, bad := range map[string]struct {
		partitions []int32
		offsets    []int64
		want       errcode.Code
	}{
		"too few offsets":           {[]int32{0, 1}, []int64{1}, errcode.Invalid},
		"a partition twice":         {[]int32{0, 0}, []int64{1, 1}, errcode.Invalid},
		"a missing partition last":  {[]int32{0, 2}, []int64{1, 0}, errcode.UnknownPartition},
		"beyond the last one's end": {[]int32{0, 1}, []int64{1, 1}, errcode.OutOfRange},
	} {
		for kind, request := range map[wire.Type]wire.Message{
			wire.TypePurge: &wire.Purge{Topic: s.orders, Partitions: bad.partitions, Before: bad.offsets},
			wire.TypeSeek: &wire.Seek{
				Group: "billing", Topic: "orders", To: settings.Position{Kind: settings.AtListed}, Partitions: bad.partitions, Offsets: bad.offsets,
			},
		} {
			err := c.Call(kind, request, &wire.Empty{})
			if !errcode.Is(err, bad.want) || errcode.From(err).Class != errcode.Rejected {
				t.Errorf("%v with %s: %v, want %v", kind, name, err, bad.want)
			}
		}
	}
	if after := s.state(); after != before {
		t.Errorf("the broker went from\n%s\nto\n%s", before, after)
	}
}
