package commitlog

import (
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// ErrFull refuses a batch that a topic with when-full=reject has no room for.
var ErrFull = errcode.New(errcode.TopicFull, "topic full")

// Floor is how far the slowest of a log's groups has read. It is zero if no group reads the log.
type Floor struct {
	// Committed is the lowest offset that some group has not finished. The log keeps every record
	// from that offset on.
	Committed int64
	// Finished is the log's end minus the largest lag. Capacity is counted from this offset. It
	// is above Committed when a shared group has finished records out of order.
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

// HasRoom reports whether Append could take count more records without ErrFull.
func (l *Log) HasRoom(count int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasRoom(count, l.keptRoom()) || l.refusal != nil
}

// HasOwnRoom is HasRoom for AppendOwn.
func (l *Log) HasOwnRoom(count int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasRoom(count, 0) || l.refusal != nil
}

// hasRoom reports whether a batch of count records may be added, with kept places left free.
func (l *Log) hasRoom(count, kept int64) bool {
	if !l.settings.Rejects() {
		return true
	}
	unread := l.decided().Offset - max(l.floor.Finished, l.start)
	if count > l.settings.Capacity {
		// A batch over the capacity never fits, and some clients cannot split it. So accept it
		// when the log has nothing unread.
		return unread <= 0 && kept == 0
	}
	return unread+count+kept <= l.settings.Capacity
}

// keeping reserves room for the broker's own records. Waiting producers take room the moment it
// is freed, while the broker retries its own records only now and then, so those would never get
// any. While the broker's records wait, half of the freed room is therefore kept for them.
type keeping struct {
	active bool
	until  time.Duration // monotonic
	from   int64         // the room kept is half of floor.Finished's rise beyond this offset
}

// KeepRoom keeps half of the room that is freed for AppendOwn, for at least d from now.
func (l *Log) KeepRoom(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.keeping.active {
		l.keeping = keeping{active: true, from: l.floor.Finished}
	}
	l.keeping.until = l.env.Clock.Mono() + d
}

// ReleaseRoom stops keeping room, if the time given to KeepRoom is over.
func (l *Log) ReleaseRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keeping.active && l.env.Clock.Mono() >= l.keeping.until {
		l.keeping = keeping{}
		l.notify()
	}
}

// keptRoom is how many places Append must leave free. It is at most half the capacity, rounded up.
func (l *Log) keptRoom() int64 {
	if !l.keeping.active {
		return 0
	}
	freed := min(max(0, l.floor.Finished-l.keeping.from), l.settings.Capacity)
	return (freed + 1) / 2
}

// useKeptRoom is called after an AppendOwn. If that append used all the kept room, the next free
// place may go to the producers.
func (l *Log) useKeptRoom(count int64) {
	l.keeping.from = min(l.keeping.from+2*count, l.floor.Finished+1)
}

// advanceRing keeps a fixed-capacity log to its newest records. The start
// follows from the synced end, so it survives a crash without being stored.
// In a cluster the leader proposes each move instead, since only it knows the floor.
func (l *Log) advanceRing() {
	if !l.env.Replicated {
		l.start = max(l.start, l.ringStart(l.synced.Offset))
	}
}

// ringStart is the start that the capacity gives a log with this end, or 0. The caller holds mu.
func (l *Log) ringStart(end int64) int64 {
	if l.settings.Capacity == 0 {
		return 0
	}
	start := end - l.settings.Capacity
	if l.settings.Rejects() {
		start = min(start, l.floor.Committed)
	}
	return max(0, start)
}

// Overfull reports whether the log's capacity calls for a later start, and returns that start.
// That happens only in a cluster, when the capacity or the floor has changed since the last batch.
func (l *Log) Overfull() (start int64, overfull bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start = l.ringStart(l.synced.Offset)
	return start, start > l.start
}
