package broker

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestFollowersAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	groups := []*liveGroup{{}, {}, {}}
	var got followers
	want := map[*liveGroup]int{}
	for range 2000 {
		g, change := groups[random.IntN(len(groups))], 1
		if random.IntN(3) < want[g]*2 {
			change = -1
		}
		got.add(g, change)
		want[g] += change
		if want[g] == 0 {
			delete(want, g)
		}
		list := got.list()
		if len(list) != len(want) || got.isEmpty() != (len(want) == 0) || slices.Contains(list, g) != (want[g] > 0) {
			t.Fatalf("got %+v, want %v", got, want)
		}
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A group that has commits outlives its members.
func TestAGroupKeepsNoRoomForTheTopicsOfAMemberThatHasLeft(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	topics := []string{"t"}
	for i := range 20_000 {
		topics = append(topics, fmt.Sprint("t", i))
	}
	visit := func(group string) {
		m := b.join(group, topics...)
		b.grants(m)
		m.Leave()
	}
	visit("first") // which grows what all groups share
	before := liveBytes()
	visit("second")
	visit("third")
	if kept := liveBytes() - before; kept > 200_000 {
		t.Errorf("two groups keep %d bytes", kept)
	}
	runtime.KeepAlive(topics)
}
