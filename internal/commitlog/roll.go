package commitlog

// Roll seals the active segment, unless it is empty, so that it can be removed.
// On a full disk it spends the reserve.
func (l *Log) Roll() error { return l.env.withReserve(l.rollUnlessEmpty) }

func (l *Log) rollUnlessEmpty() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	refusal, empty := l.refusal, l.placed().Pos == SegmentHeaderSize
	l.mu.Unlock()
	if refusal != nil || empty {
		return refusal
	}
	return l.failIfUnsure(l.roll(0))
}

// roll seals the active segment and starts another where it ends, or at the offset skipTo if that
// is later. The old segment is fully synced before the new segment gets its name. The caller
// holds writeMu.
func (l *Log) roll(skipTo int64) error { return l.rollTo(Mark{Offset: skipTo}) }

// rollTo is roll for a caller that knows the append time of the last batch that it skips.
func (l *Log) rollTo(skipTo Mark) error {
	l.setRolling(true)
	defer l.setRolling(false)
	if err := l.writeJournalled(); err != nil {
		return err
	}
	if err := l.cutAndSync(); err != nil {
		return err
	}
	sealed := l.active
	if err := l.checkInPlace(sealed.segment); err != nil { // no later checkpoint will check this segment
		return err
	}
	at := Mark{Offset: max(sealed.end.Offset, skipTo.Offset), Pos: SegmentHeaderSize, Time: max(sealed.end.Time, skipTo.Time)}
	successor, err := createSegment(l.env, l.dir, at)
	if err != nil {
		return err
	}

	l.mu.Lock()
	sealed.size = sealed.end.Pos
	l.segments = append(l.segments, successor.segment)
	l.active = successor
	l.stored, l.synced, l.journalled, l.written = at, at, at, at
	l.next.Pos += at.Pos - sealed.end.Pos
	l.next = later(l.next, at)
	if l.next != at {
		successor.first = l.latest
	}
	l.advanceRing()
	l.checkOrder()
	l.mu.Unlock()

	l.saveIndex(sealed.segment, l.env.cache.index(sealed.segment))
	l.warn("close a sealed segment", l.env.cache.release(sealed.segment))
	if l.env.Replicated { // a follower reads nothing, so its memory would grow with what it copies
		l.env.cache.dropIdleIndex(sealed.segment)
	}
	l.warn("remove old segments", l.Prune())
	return nil
}

func (l *Log) setRolling(rolling bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rolling = rolling
}
