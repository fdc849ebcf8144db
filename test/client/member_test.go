package client_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/wire"
)

func TestFromEndSkipsNothingInATopicMadeWhileTheMemberWasAway(t *testing.T) {
	for name, replaced := range map[string]bool{"made": false, "made again": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if replaced {
				r.create("t")
			}
			c, proxy := r.dial()
			var got seen
			r.member(c, got.handle, weir.FromEnd())
			r.until("it has joined", func() bool { return len(r.group().Members) == 1 })
			rejoin := holdJoins(t, proxy)
			proxy.cut()
			r.until("it has gone", func() bool { return len(r.group().Members) == 0 })
			if replaced {
				r.ok(r.DeleteTopic(r.ctx, "t"))
			}
			r.put("t", numbered(0, 5))
			rejoin()
			r.until("all is committed", func() bool { return r.committed() == 5 })
			equal(t, "handled", got.list(), span(0, 5))
		})
	}
}

// holdJoins keeps a client out of its group until release is called.
func holdJoins(t *testing.T, p *proxy) (release func()) {
	released := make(chan struct{})
	p.setTap(func(frame wire.Type, _ []byte) {
		if frame == wire.TypeJoin {
			<-released
		}
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

func TestFailingPartitionsWithLargeBatchesHoldUpNoOther(t *testing.T) {
	const failing, size = 40, 1000 << 10 // together, more than a member fetches ahead
	r := newRig(t)
	r.create("t", weir.Partitions(failing+1))
	for p := range 2 * failing {
		r.put("t", into(p/2, []weir.Record{{Value: make([]byte, size)}}))
	}
	var mu sync.Mutex
	tries, mended := map[int]int{}, false
	r.member(r.Client, func(_ context.Context, m weir.Message) error {
		mu.Lock()
		defer mu.Unlock()
		tries[m.Partition]++
		if m.Partition < failing && !mended {
			return weir.Outage(errors.New("down"))
		}
		return nil
	}, weir.Backoff(20*time.Millisecond, 20*time.Millisecond))
	r.until("each has failed for long enough to fetch ahead", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(tries) == failing && slices.Min(slices.Collect(maps.Values(tries))) >= 20
	})
	r.put("t", into(failing, numbered(0, 1)))
	r.until("the healthy partition is handled", func() bool { return r.committed() == 1 })

	mu.Lock()
	mended = true
	mu.Unlock()
	r.until("the others have caught up", func() bool { return r.committed() == 2*failing+1 })
	if log := r.log.String(); strings.Contains(log, "were lost") {
		t.Errorf("records were passed over:\n%s", log)
	}
}
