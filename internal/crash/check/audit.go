package check

import (
	"slices"
	"time"
)

// Log is all that the broker says of one partition while no client writes to it.
type Log struct {
	Start, End int64
	Bytes      int64    // of its segments
	Committed  int64    // the group's next offset
	Records    []Record // from Start to End, as they were served
}

// Audit compares each partition's log with the ledger.
func (l *Ledger) Audit(logs []Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	startMoved := false
	for i, log := range logs {
		p := l.partitions[i]
		startMoved = startMoved || log.Start > p.start
		if _, ok := p.recovered[len(l.crashes)]; !ok {
			p.recovered[len(l.crashes)] = log.End
		}
		l.auditRecords(i, log)
		l.auditStart(i, log)
		l.auditCommit(i, log)
	}
	for id := range l.sent {
		if s := &l.sent[id]; !s.ackedAt.IsZero() && !s.lost {
			l.auditAcknowledged(uint64(id), logs[s.partition])
		}
	}
	if startMoved {
		l.auditSize(logs)
	}
	l.sizes.atRisk = 0
}

func (l *Ledger) auditRecords(i int, log Log) {
	p := l.partitions[i]
	if log.End < p.readEnd {
		l.violate(Lost, "partition %d was known to be synced up to offset %d and now ends at %d", i, p.readEnd, log.End)
	}
	if log.Start > p.audited {
		for _, s := range l.sent {
			p.blind[s.producer] = true
		}
	}
	next := log.Start
	for _, r := range log.Records {
		if r.Offset != next {
			l.violate(Lost, "partition %d served offset %d where %d was due", i, r.Offset, next)
		}
		next = r.Offset + 1
		if !l.observe(r) || r.Offset < p.audited {
			continue
		}
		switch s := &l.sent[r.ID]; {
		case s.stored:
			l.verdict.Duplicated++
		case slices.ContainsFunc(p.unseen, func(u unseen) bool { return u.producer == s.producer && u.from <= r.ID && r.ID < u.to }):
			s.stored = true
			l.verdict.Duplicated++
		case r.ID < p.newest[s.producer]:
			s.stored = true
			l.violate(Reordered, "partition %d offset %d holds record %d, behind its producer's later record %d", i, r.Offset, r.ID, p.newest[s.producer])
		default:
			if p.blind[s.producer] {
				p.unseen = append(p.unseen, unseen{s.producer, p.newest[s.producer], r.ID})
			}
			s.stored, p.newest[s.producer], p.blind[s.producer] = true, r.ID, false
		}
	}
	if next != log.End {
		l.violate(Lost, "partition %d ends at offset %d but served records up to %d", i, log.End, next)
	}
	p.audited = log.End
}

// auditStart makes sure that retention is not an excuse for loss.
func (l *Ledger) auditStart(i int, log Log) {
	p, promises := l.partitions[i], l.promises
	switch {
	case log.Start < p.start:
		l.violate(Retention, "partition %d started at offset %d and now starts at %d", i, p.start, log.Start)
	case promises.Capacity > 0:
		if log.Start != max(0, log.End-promises.Capacity) {
			l.violate(Retention, "partition %d of capacity %d holds offsets %d to %d", i, promises.Capacity, log.Start, log.End)
		}
	case log.Start <= p.mayPurge:
		if log.Committed < log.Start {
			l.violate(Retention, "partition %d is purged up to offset %d, and the group is still at %d", i, log.Start, log.Committed)
		}
	case promises.Retention > 0:
		const rounding = 2 * time.Millisecond // append times are whole milliseconds
		if id, ok := l.idAt(i, log.Start-1); ok && time.Since(l.sent[id].at) < promises.Retention-rounding {
			l.violate(Retention, "partition %d dropped offset %d before it was %v old", i, log.Start-1, promises.Retention)
		}
	case promises.RetentionBytes == 0 || l.sentBytes < promises.RetentionBytes:
		l.violate(Retention, "partition %d starts at offset %d, though nothing was due to expire", i, log.Start)
	}
	p.start = max(p.start, log.Start)
}

// idAt finds the record that was last acknowledged at an offset.
func (l *Ledger) idAt(partition int, offset int64) (uint64, bool) {
	for id, s := range slices.Backward(l.sent) {
		if !s.ackedAt.IsZero() && !s.lost && s.partition == partition && s.offset == offset {
			return uint64(id), true
		}
	}
	return 0, false
}

func (l *Ledger) auditCommit(i int, log Log) {
	p := l.partitions[i]
	if log.Committed < p.committed {
		l.violate(CommitBack, "partition %d: the commit went back from %d to %d", i, p.committed, log.Committed)
	}
	if log.Committed > log.End {
		l.violate(CommitAhead, "partition %d: the commit at %d is past the end at %d", i, log.Committed, log.End)
	}
	p.committed = log.Committed
}

func (l *Ledger) auditAcknowledged(id uint64, log Log) {
	s := &l.sent[id]
	p := l.partitions[s.partition]
	found, wasRead := p.read[s.offset]
	if s.offset < log.End && (wasRead && found == id || !wasRead && s.offset < log.Start) {
		return
	}
	s.lost = true
	l.verdict.Lost++
	l.sizes.atRisk += s.size
	// It was in the unsynced tail if a crash since it was sent cut the log short of it.
	for crash := len(l.crashes); crash > s.crashes; crash-- {
		if end, ok := p.recovered[crash]; ok && end <= s.offset {
			l.verdict.LossWindow = max(l.verdict.LossWindow, l.crashes[crash-1].Sub(s.ackedAt))
			if l.promises.LosesUnsynced {
				return
			}
			break
		}
	}
	l.violate(Lost, "record %d was acknowledged at partition %d offset %d and is gone", id, s.partition, s.offset)
}

// AuditGroup checks that the group handled all that it committed, but for what
// was purged, or it was told had expired. It follows the last Audit, with every member gone.
func (l *Ledger) AuditGroup() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, p := range l.partitions {
		for offset := p.mayPurge; offset < p.committed; offset++ {
			told := func(gap [2]int64) bool { return gap[0] <= offset && offset < gap[1] }
			if !p.handled[offset] && (offset >= p.start || !slices.ContainsFunc(p.gaps, told)) {
				l.violate(Missed, "partition %d offset %d was committed and never handled", i, offset)
			}
		}
	}
}
