package commitlog

import "github.com/weirmq/weir/internal/errcode"

// ErrFull refuses a batch that a topic with when-full=reject has no room for.
var ErrFull = errcode.New(errcode.TopicFull, "topic full")

// Floor is how far all of a log's groups have come. It is zero if no group reads the log.
type Floor struct {
	// Committed is the lowest offset that some group has not finished. The log keeps all from there on.
	Committed int64
	// Finished is the log's end less the largest lag, and capacity is counted from it.
	// It passes Committed where a shared group has finished records out of order.
	Finished int64
}

// SetFloor tells the log how far its groups have come.
func (l *Log) SetFloor(floor Floor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.floor != floor {
		l.floor = floor
		l.advanceRing()
		l.checkOrder()
		l.notify()
	}
}

// HasRoom reports whether count more records would escape ErrFull.
func (l *Log) HasRoom(count int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasRoom(count) || l.refusal != nil
}

func (l *Log) hasRoom(count int64) bool {
	return !l.settings.Rejects() || l.next.Offset+count <= max(l.floor.Finished, l.start)+l.settings.Capacity
}

// advanceRing keeps a fixed-capacity log to its newest records. The start
// follows from the synced end, so it survives a crash without being stored.
func (l *Log) advanceRing() {
	if l.settings.Capacity == 0 {
		return
	}
	start := l.synced.Offset - l.settings.Capacity
	if l.settings.Rejects() {
		start = min(start, l.floor.Committed)
	}
	l.start = max(l.start, start)
}
