package commitlog

// Roll seals the active segment, unless it is empty, so that it can be removed.
func (l *Log) Roll() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	refusal := l.refusal
	l.mu.Unlock()
	if refusal != nil || l.active.isEmpty() {
		return refusal
	}
	return l.failIfUnsure(l.roll(l.active.end.Offset))
}

// roll seals the active segment and starts another at base. The old one is whole
// on the disk before the new one has a name. The caller holds writeMu.
func (l *Log) roll(base int64) error {
	if err := l.cutAndSync(); err != nil {
		return err
	}
	sealed := l.active
	at := Mark{Offset: base, Pos: SegmentHeaderSize, Time: sealed.end.Time}
	successor, err := createSegment(l.env, l.dir, at)
	if err != nil {
		return err
	}

	l.mu.Lock()
	sealed.size = sealed.end.Pos
	l.segments = append(l.segments, successor.segment)
	l.active = successor
	l.written, l.synced = at, at
	if base > l.next.Offset { // ResumeAt is passing over lost offsets
		l.next = at
	}
	l.advanceRing()
	l.checkOrder()
	l.scheduleCheckpoint()
	l.mu.Unlock()

	l.saveIndex(sealed.segment, l.env.cache.index(sealed.segment))
	l.warn("close a sealed segment", l.env.cache.release(sealed.segment))
	l.warn("remove old segments", l.Prune())
	return nil
}
