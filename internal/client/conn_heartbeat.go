package client

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// monitor sends heartbeats to a broker that owes an answer, and ends the
// connection if the broker stays silent for timeout, or for the shorter time that
// book allows a cluster. With alwaysHeartbeat it sends them on an idle connection too.
//
// It counts ticks rather than time, so that a process that was itself frozen
// does not blame the broker.
func (cn *conn) monitor(book *addressBook, timeout time.Duration, alwaysHeartbeat bool) {
	const ticksPerTimeout = 4
	limit := book.silenceLimit(cn.limits, timeout, time.Now())
	ticker := time.NewTicker(limit / ticksPerTimeout)
	defer ticker.Stop()

	var heartbeatInFlight atomic.Bool
	heartbeat := &exchange{reply: &wire.Empty{}, onDone: func(error) { heartbeatInFlight.Store(false) }}
	silentTicks := 0
	for {
		select {
		case <-cn.dead:
			return
		case <-ticker.C:
		}
		silentTicks++
		if cn.heard.Swap(false) || cn.delivering.Load() || !cn.owed() {
			silentTicks = 0
		}
		// The last sign of life came up to a tick before the first silent one.
		if silentTicks == ticksPerTimeout-1 {
			book.noteSilence(cn.addr, cn.limits, limit)
			cn.kill(fmt.Errorf("no answer for %v", limit))
			return
		}
		if current := book.silenceLimit(cn.limits, timeout, time.Now()); current != limit {
			limit = current
			ticker.Reset(limit / ticksPerTimeout)
		}
		if (alwaysHeartbeat || silentTicks > 0) && !heartbeatInFlight.Swap(true) {
			// The write may block, and the count must go on. It fails only on a dead connection.
			cn.tasks.Go(func() { _ = cn.send(wire.TypeHeartbeat, &wire.Empty{}, heartbeat) })
		}
	}
}
