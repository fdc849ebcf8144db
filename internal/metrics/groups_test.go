package metrics

import (
	"maps"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
)

func TestAScrapeKeepsOnlySoManyViews(t *testing.T) {
	const most = limits.ScrapeEntries * 2 / 3
	partitions, looks := map[string]int{"a": most, "b": most, "c": 1}, map[string]int{}
	views := viewGroups([]string{"a", "b", "c"}, func(name string) (broker.GroupView, error) {
		looks[name]++
		return broker.GroupView{Name: name, Partitions: make([]broker.PartitionView, partitions[name]), Shared: name != "a"}, nil
	})
	var seen []string
	for _, onlyShared := range []bool{false, true} {
		for g := range views.each(&exposition{}, onlyShared) {
			seen = append(seen, g.Name)
		}
	}
	if !slices.Equal(seen, []string{"a", "b", "c", "b", "c"}) || !maps.Equal(looks, map[string]int{"a": 1, "b": 3, "c": 1}) {
		t.Errorf("it saw %q, with the looks %v", seen, looks)
	}
}
