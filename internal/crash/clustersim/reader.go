package clustersim

import (
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/record"
)

// What consumers do: fetch, commit, and read a commit.

// readBatches calls visit with the batches of one Read, and returns the offset after them.
func readBatches(log *commitlog.Log, offset, maxBytes int64, visit func(record.Batch)) (next int64, err error) {
	span, err := log.Read(offset, maxBytes)
	if span == nil {
		return offset, err
	}
	defer span.Close()
	data, err := span.AppendTo(nil)
	for err == nil && len(data) > 0 {
		var b record.Batch
		b, data, err = record.Split(data)
		if err == nil {
			visit(b)
		}
	}
	return span.To.Offset, err
}

// readRecords is readBatches for the records from offset on.
func readRecords(log *commitlog.Log, part clustercheck.Partition, offset, maxBytes int64) (records []clustercheck.Record, next int64, err error) {
	next, err = readBatches(log, offset, maxBytes, func(b record.Batch) {
		reader := b.Records()
		var r record.Record
		for at := b.Offset(); reader.Next(&r); at++ {
			if at >= offset {
				records = append(records, clustercheck.Record{Partition: part, Offset: at, Value: string(r.Value)})
			}
		}
	})
	return records, next, err
}

// fetch reads from an offset. Records need no confirmation, but an end and an "out of range" do.
func (s *session) fetch(part clustercheck.Partition, offset int64) {
	w, h, call := s.w, &s.w.history, s.w.stamp()
	span := func() clustercheck.Span { return clustercheck.Span{Call: call, Return: w.stamp()} }
	s.query(func() {
		log := s.p.log(part)
		if log == nil {
			return
		}
		switch records, next, err := readRecords(log, part, offset, 1<<10); {
		case errcode.Is(err, errcode.OutOfRange):
			s.answerConfirmed(func() {
				h.OutOfRanges = append(h.OutOfRanges, clustercheck.OutOfRange{Span: span(), Partition: part, Offset: offset})
			})
		case errcode.Is(err, errcode.Damaged):
			w.counts["fetches_that_met_damage"]++
		case err != nil:
			w.failf("%s cannot read offset %d of %v: %v", s.p.name, offset, part, err)
		case next == offset:
			s.answerConfirmed(func() { h.Ends = append(h.Ends, clustercheck.EndRead{Span: span(), Partition: part, End: offset}) })
		default:
			s.answerSuccess(func() {
				h.Seen = append(h.Seen, records...)
				w.noteEnd(part, next)
			})
		}
	})
}

// A cursor is a group's place in a partition.
type cursor struct {
	group string
	log   commitlog.LogID
}

var offsetsLog = datadir.InternalLogID(datadir.OffsetsName)

// commit stores an offset that no other commit has, so that a read shows which commit it saw.
func (s *session) commit(group string, part clustercheck.Partition) {
	w, h := s.w, &s.w.history
	i := len(h.Commits)
	h.Commits = append(h.Commits, clustercheck.Commit{Op: clustercheck.Op{Call: w.stamp()}, Group: group, Partition: part, Offset: int64(i)})
	entry := ledger.Entry{Kind: ledger.EntryCommit, Group: group, Topic: part.Life, Partition: int32(part.Index), Commit: ledger.Commit{Offset: int64(i)}}
	s.query(func() {
		s.unanswered++
		s.p.Storage.Logs().Log(offsetsLog).Append(ledger.EncodeEntries([]ledger.Entry{entry}), commitlog.NoOldest, func(_ int64, err error) {
			s.unanswered--
			if err == nil {
				s.answerSuccess(func() { h.Commits[i].Return, h.Commits[i].Outcome = w.stamp(), clustercheck.OK })
			}
		})
	})
}

func (s *session) readCommit(group string, part clustercheck.Partition) {
	w, h, call := s.w, &s.w.history, s.w.stamp()
	s.query(func() {
		s.replayCommits()
		offset, found := s.commits[cursor{group, logID(part)}]
		if !found {
			offset = clustercheck.NoOffset
		}
		s.answerConfirmed(func() {
			span := clustercheck.Span{Call: call, Return: w.stamp()}
			h.CommitReads = append(h.CommitReads, clustercheck.CommitRead{Span: span, Group: group, Partition: part, Offset: offset})
		})
	})
}

// replayCommits reads __offsets to its end. A broker would pass over damage there, so a leader must have none.
func (s *session) replayCommits() {
	log := s.p.Storage.Logs().Log(offsetsLog)
	for _, end := log.Range(); s.replayed < end; {
		next, err := readBatches(log, s.replayed, 1<<20, func(b record.Batch) {
			entries, err := ledger.DecodeEntries(b)
			s.w.must(err)
			for _, e := range entries {
				s.commits[cursor{e.Group, commitlog.LogID{Topic: e.Topic, Partition: e.Partition}}] = e.Offset
			}
		})
		if err != nil {
			s.w.failf("%s leads, and cannot read its commits: %v", s.p.name, err)
		}
		s.replayed = next
	}
}
