package check

import (
	"maps"
	"testing"
	"time"
)

var epoch = time.Unix(1000, 0)

// history is a ledger in which one producer has had records 0 to 3 acknowledged
// at offsets 0 to 3, a millisecond apart.
func history(promises Promises) *Ledger {
	promises.Partitions = 1
	l := NewLedger(promises)
	for offset := range int64(4) {
		l.Acknowledged(send(l), 0, offset, epoch.Add(time.Duration(offset)*time.Millisecond))
	}
	return l
}

func send(l *Ledger) uint64 { return l.Send(0, 100, func(id uint64) uint32 { return uint32(id) }) }

func at(offset int64, id uint64) Record { return Record{Offset: offset, ID: id, Sum: uint32(id)} }

func holding(start, committed int64, ids ...uint64) []Log {
	log := Log{Start: start, End: start + int64(len(ids)), Bytes: 1 << 20, Committed: committed}
	for i, id := range ids {
		log.Records = append(log.Records, at(start+int64(i), id))
	}
	return []Log{log}
}

func crash(l *Ledger, logs []Log) {
	l.Crashed(epoch.Add(10 * time.Millisecond))
	l.Audit(logs)
}

func TestViolations(t *testing.T) {
	type found = map[Kind]int
	fast, capped := Promises{LosesUnsynced: true}, Promises{RetentionBytes: 350, SegmentBytes: 100}
	for name, c := range map[string]struct {
		promises Promises
		then     func(*Ledger)
		want     found
	}{
		"intact":                        {then: func(l *Ledger) { crash(l, holding(0, 0, 0, 1, 2, 3)) }},
		"unacknowledged record is kept": {then: func(l *Ledger) { crash(l, holding(0, 0, 0, 1, 2, 3, send(l))) }},
		"unacknowledged record is gone": {then: func(l *Ledger) { send(l); crash(l, holding(0, 0, 0, 1, 2, 3)) }},
		"tail is lost":                  {want: found{Lost: 2}, then: func(l *Ledger) { crash(l, holding(0, 0, 0, 1)); l.Audit(holding(0, 0, 0, 1)) }},
		"purged": {then: func(l *Ledger) {
			l.Purging(0, 2)
			crash(l, holding(2, 2, 2, 3))
		}},
		"purged too far": {want: found{Retention: 1}, then: func(l *Ledger) {
			l.Purging(0, 2)
			crash(l, holding(3, 3, 3))
		}},
		"a purge is undone": {want: found{Retention: 1}, then: func(l *Ledger) {
			l.Purging(0, 2)
			l.Purged(0, 2)
			crash(l, holding(0, 2, 0, 1, 2, 3))
		}},
		"a purge leaves the group behind": {want: found{Retention: 1}, then: func(l *Ledger) {
			l.Purging(0, 2)
			crash(l, holding(2, 0, 2, 3))
		}},
		"fast loses its tail":      {promises: fast, then: func(l *Ledger) { crash(l, holding(0, 0, 0, 1)) }},
		"fast loses with no crash": {promises: fast, want: found{Lost: 1}, then: func(l *Ledger) { l.Audit(holding(0, 0, 0, 1, 2)) }},
		"fast loses its middle":    {promises: fast, want: found{Lost: 1}, then: func(l *Ledger) { crash(l, holding(0, 0, 0, 0, 2, 3)) }},
		"fast loses what was consumed": {promises: fast, want: found{Lost: 1}, then: func(l *Ledger) {
			l.Handled(at(2, 2))
			crash(l, holding(0, 0, 0, 1))
		}},
		"fast's acknowledgement arrives after the audit": {promises: fast, then: func(l *Ledger) {
			late := send(l)
			crash(l, holding(0, 0, 0, 1, 2, 3))
			l.Acknowledged(late, 0, 4, epoch)
			l.Audit(holding(0, 0, 0, 1, 2, 3, send(l)))
		}},
		"offset is reused": {want: found{OffsetChanged: 1}, then: func(l *Ledger) {
			l.Handled(at(4, send(l)))
			crash(l, holding(0, 0, 0, 1, 2, 3, send(l)))
		}},
		"reordered": {want: found{Reordered: 1}, then: func(l *Ledger) {
			first, second := send(l), send(l)
			crash(l, holding(0, 0, 0, 1, 2, 3, second, first))
		}},
		"a batch is stored again after its first record expired unseen": {promises: Promises{Capacity: 2}, then: func(l *Ledger) {
			a, b, c := send(l), send(l), send(l)
			crash(l, holding(5, 0, b, c))
			l.Audit(holding(6, 0, c, a))
		}},
		"reordered in a ring, after what expired unseen": {promises: Promises{Capacity: 3}, want: found{Reordered: 1}, then: func(l *Ledger) {
			a, b, c := send(l), send(l), send(l)
			crash(l, holding(4, 0, a, c, b))
		}},
		"invented": {want: found{NeverSent: 1}, then: func(l *Ledger) { crash(l, holding(0, 0, 0, 1, 2, 3, 99)) }},
		"altered": {want: found{Altered: 1}, then: func(l *Ledger) {
			logs := holding(0, 0, 0, 1, 2, 3)
			logs[0].Records[1].Sum++
			crash(l, logs)
		}},
		"a read skips an offset": {want: found{Lost: 1}, then: func(l *Ledger) {
			logs := holding(0, 0, 0, 1, 2, 3)
			l.Audit(logs)
			logs[0].Records = logs[0].Records[1:]
			crash(l, logs)
		}},
		"commit goes back":    {want: found{CommitBack: 1}, then: func(l *Ledger) { l.Committed(0, 3); crash(l, holding(0, 2, 0, 1, 2, 3)) }},
		"commit past the end": {want: found{CommitAhead: 1}, then: func(l *Ledger) { crash(l, holding(0, 5, 0, 1, 2, 3)) }},
		"commit ahead of the handler": {want: found{Missed: 1}, then: func(l *Ledger) {
			l.Handled(at(0, 0))
			l.Audit(holding(0, 2, 0, 1, 2, 3))
			l.AuditGroup()
		}},
		"head goes with no retention": {want: found{Retention: 1}, then: func(l *Ledger) { crash(l, holding(2, 0, 2, 3)) }},
		"head goes too young":         {promises: Promises{Retention: time.Hour}, want: found{Retention: 1}, then: func(l *Ledger) { crash(l, holding(2, 0, 2, 3)) }},
		"head goes under the cap":     {promises: Promises{RetentionBytes: 1000, SegmentBytes: 1000}, want: found{Retention: 1}, then: func(l *Ledger) { crash(l, holding(2, 0, 2, 3)) }},
		"head goes over the cap":      {promises: Promises{RetentionBytes: 300}, then: func(l *Ledger) { crash(l, holding(2, 0, 2, 3)) }},
		"the cap takes a segment more than it must": {promises: capped, want: found{Retention: 1}, then: func(l *Ledger) {
			crash(l, holding(3, 0, 3))
		}},
		"the cap takes all that it may": {promises: capped, then: func(l *Ledger) { crash(l, holding(2, 0, 2, 3)) }},
		"the broker counts fewer bytes than the ledger": {promises: capped, want: found{Retention: 1}, then: func(l *Ledger) {
			logs := holding(2, 0, 2, 3)
			logs[0].Bytes = 150
			crash(l, logs)
		}},
		"the cap made room for a record that the crash took": {promises: capped, then: func(l *Ledger) {
			send(l)
			crash(l, holding(3, 0, 3))
			l.Audit(holding(3, 0, 3))
		}},
		"the cap made room for fast's lost tail": {promises: Promises{RetentionBytes: 350, LosesUnsynced: true}, then: func(l *Ledger) {
			crash(l, holding(2, 0, 2))
		}},
		"the cap takes a batch that is larger than a segment": {promises: capped, then: func(l *Ledger) {
			a, b, c := send(l), send(l), send(l)
			for i, id := range []uint64{a, b, c} {
				l.Acknowledged(id, 0, int64(4+i), epoch)
			}
			crash(l, holding(7, 0))
		}},
		"fast loses what was shown to be synced": {promises: fast, want: found{Lost: 1}, then: func(l *Ledger) {
			l.Synced(0, 3)
			crash(l, holding(0, 0, 0, 1))
		}},
		"head comes back": {promises: Promises{RetentionBytes: 300}, want: found{Retention: 1}, then: func(l *Ledger) {
			l.Audit(holding(2, 0, 2, 3))
			crash(l, holding(1, 0, 1, 2, 3))
		}},
		"ring is too large": {promises: Promises{Capacity: 2}, want: found{Retention: 1}, then: func(l *Ledger) { crash(l, holding(1, 0, 1, 2, 3)) }},
		"ring overtakes the group, which is told of one record in two": {promises: Promises{Capacity: 2}, want: found{Missed: 1}, then: func(l *Ledger) {
			l.Expired(0, 0, 1)
			l.Audit(holding(2, 2, 2, 3))
			l.AuditGroup()
		}},
	} {
		l := history(c.promises)
		c.then(l)
		if v := l.Verdict(); !maps.Equal(v.Violations, c.want) {
			t.Errorf("%s: found %v, want %v: %q", name, v.Violations, c.want, v.Problems)
		}
	}
}

func TestAFewLateTrialsDoNotBreakTheWindow(t *testing.T) {
	for _, late := range []int{0, lateTrials - 1, lateTrials} {
		trials := 0
		problem, err := TryWindow(func() (bool, error) {
			trials++
			return trials < timelyTrials || trials >= timelyTrials+late, nil
		})
		if err != nil || (problem != "") != (late == lateTrials) || trials > late+timelyTrials {
			t.Errorf("with %d late: %d trials, %q, %v", late, trials, problem, err)
		}
	}
}

func TestCounts(t *testing.T) {
	l := history(Promises{LosesUnsynced: true})
	l.Handled(at(0, 0))
	l.Handled(at(0, 0))
	crash(l, holding(0, 0, 0, 1))
	l.Audit(holding(0, 0, 0, 1, 1))
	l.Audit(holding(0, 0, 0, 1, 1))
	v := l.Verdict()
	if v.Acknowledged != 4 || v.Lost != 2 || v.LossWindow != 8*time.Millisecond || v.Duplicated != 1 || v.Redelivered != 1 || len(v.Problems) > 0 {
		t.Errorf("got %+v", v)
	}
}
