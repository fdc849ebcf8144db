package offline

import (
	"bytes"
	"fmt"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// A partition is one log, and what its survey found. The survey is the one that
// recovery takes, but over every segment. This file only words it for a report.
type partition struct {
	fsys      vfs.FS
	dir       string
	committed int64                    // the furthest commit of any group
	visit     func(record.Batch) error // if set, sees each retained, intact batch

	// Set by directory.check.
	id      commitlog.LogID
	topic   string // or the name of an internal log
	journal *journal

	survey   *commitlog.Survey
	end      int64 // where the log ends, once the journal is replayed
	records  int64 // retained and intact
	findings []Finding
}

// remedies says what Repair does about each kind of damage, besides marking lost offsets as a gap.
var remedies = map[commitlog.FindingKind]string{
	commitlog.LostCheckpoint: "write one that ends at the last intact batch",
	commitlog.LostNewest:     "start a new segment",
	commitlog.BadHeader:      "write the header again",
	commitlog.BadBytes:       "set those bytes aside",
	commitlog.LostPartition:  "start it again, empty",
	commitlog.UnreadableCopy: "write it again",
	commitlog.UnreadableEnd:  "set those bytes aside",
	commitlog.BadTable:       "write the segment again",
	commitlog.Noted:          "accept the loss",
}

// check takes the survey. After an error, the findings are those made until then.
func (p *partition) check() (err error) {
	p.survey, err = commitlog.TakeSurvey(p.fsys, p.dir, commitlog.AllSegments, p.counter())
	s := p.survey
	p.end = s.End.Offset
	for _, f := range s.Findings {
		p.lost(f.Damage, remedies[f.Kind])
	}
	if err != nil {
		return err
	}
	if s.Torn > 0 {
		p.findings = append(p.findings, Finding{File: s.Newest.Path, What: fmt.Sprintf(
			"a torn tail at bytes %d to %d, never known to be synced; the broker cuts it when it starts", s.End.Pos, s.End.Pos+s.Torn-1)})
	}
	if err := p.addJournalled(); err != nil {
		return err
	}
	if p.committed > p.end && p.journal.node == nil {
		p.lost(commitlog.CommittedPastEnd(p.dir, p.end, p.committed), "")
	}
	return nil
}

// addJournalled counts the records that only the journal holds, and finds the holes that a replay would.
func (p *partition) addJournalled() error {
	for _, s := range p.journal.stretches[p.id] {
		if s.to <= p.end {
			continue
		}
		if s.from > p.end {
			p.lost(commitlog.JournalHole(p.dir, p.end, s.from), "")
		}
		p.records += s.to - max(s.from, p.end)
		p.end = s.to
	}
	if p.visit == nil || p.end == p.survey.End.Offset {
		return nil
	}
	return p.journal.eachBatch(p.id, p.survey.End.Offset, p.visit)
}

// counter counts the retained records, and shows their batches to p.visit.
func (p *partition) counter() commitlog.Visit {
	var buf bytes.Buffer
	return func(header record.Batch, retained int64, sc *commitlog.Scanner) error {
		if retained == 0 || header.IsGap() {
			return nil
		}
		p.records += retained
		if p.visit == nil {
			return nil
		}
		batch, err := sc.ReadBatch(header, &buf)
		if err != nil {
			return err
		}
		return p.visit(batch)
	}
}

// lost notes damage. Of its offsets, those that had expired are no loss.
func (p *partition) lost(d commitlog.Damage, remedy string) {
	from, to := max(d.From, p.survey.Checkpoint.Start), d.To
	switch {
	case from >= to:
		from, to = 0, 0
	case remedy == "":
		remedy = "mark the offsets as a gap"
	default:
		remedy += ", and mark the offsets as a gap"
	}
	if d.Unsized {
		d.What += ", so an unknown number of records may be lost"
	}
	p.findings = append(p.findings, Finding{File: d.File, What: d.What, Damage: true, From: from, To: to, Remedy: remedy})
}
