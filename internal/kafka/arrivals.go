package kafka

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/broker"
)

// arrivals watches for the first fetch of each member that chooses by itself where to begin a
// partition. A fetch does not name its group, so it is matched by the client's name and host.
type arrivals struct {
	awaited atomic.Bool // waiting is not empty, which spares most fetches the lock

	mu      sync.Mutex
	waiting map[place][]*member
}

type place struct {
	reader    string
	partition *broker.Partition
}

// await replaces what the member was awaited in, and forgets the members that have gone.
func (a *arrivals) await(m *member, partitions []*broker.Partition) {
	if len(partitions) == 0 {
		return
	}
	m.mu.Lock()
	reader := m.reader
	m.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting == nil {
		a.waiting = map[place][]*member{}
	}
	for at, members := range a.waiting {
		a.waiting[at] = slices.DeleteFunc(members, func(other *member) bool { return other.Member == m.Member || other.Ended() })
	}
	maps.DeleteFunc(a.waiting, func(_ place, members []*member) bool { return len(members) == 0 })
	for _, p := range partitions {
		at := place{reader, p}
		a.waiting[at] = append(a.waiting[at], m)
	}
	a.awaited.Store(true)
}

// note is told of every fetch.
func (a *arrivals) note(reader string, p *broker.Partition, offset int64) {
	if !a.awaited.Load() {
		return
	}
	if _, end := p.Range(); offset < 0 || offset > end {
		return
	}
	a.mu.Lock()
	members := a.waiting[place{reader, p}]
	delete(a.waiting, place{reader, p})
	a.awaited.Store(len(a.waiting) > 0)
	a.mu.Unlock()
	for _, m := range members {
		m.Arrive(p, offset)
	}
}
