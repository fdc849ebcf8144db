package commitlog

import "github.com/weirmq/weir/internal/errcode"

// ErrFull refuses a batch that a topic with when-full=reject has no room for.
var ErrFull = errcode.New(errcode.TopicFull, "topic full")

// SetFloor gives the log its slowest group's commit, or 0 if no group reads it.
func (l *Log) SetFloor(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.floor != offset {
		l.floor = offset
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
	return !l.settings.Rejects() || l.next.Offset+count <= max(l.floor, l.start)+l.settings.Capacity
}

// advanceRing keeps a fixed-capacity log to its newest records. The start
// follows from the synced end, so it survives a crash without being stored.
func (l *Log) advanceRing() {
	if l.settings.Capacity == 0 {
		return
	}
	start := l.synced.Offset - l.settings.Capacity
	if l.settings.Rejects() {
		start = min(start, l.floor)
	}
	l.start = max(l.start, start)
}
