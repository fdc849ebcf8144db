package offline

import (
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// After a crash some records may be in the journal alone. A check counts them as it
// does any others. A repair first replays them into their segments, by the broker's
// own code, so that mending a partition need not know of the journal.

// A journal is what a check has found in the directory's journal.
type journal struct {
	fsys      vfs.FS
	dir       string
	survey    *commitlog.JournalSurvey // nil if there is no journal, and rightly so
	node      *nodeJournal             // nil unless the directory is a node's
	stretches map[commitlog.LogID][]stretch

	partitions []*partition // all that have been checked
	damaged    []*partition
	damage     []commitlog.Damage
}

// A stretch is consecutive offsets whose batches are intact. An empty one marks the end of a damaged run.
type stretch struct{ from, to int64 }

// readJournal comes before any partition is checked. Format 1 has no journal, and a
// first start that was cut short may not have made it yet.
func (d *directory) readJournal(unfinished bool) (err error) {
	j := &journal{fsys: d.fsys, dir: datadir.JournalPath(d.path), stretches: map[commitlog.LogID][]stretch{}}
	d.journal = j
	_, listErr := d.fsys.List(j.dir)
	version, _ := datadir.ReadFormat(d.fsys, d.path) // whose error is for d.format to report
	if errors.Is(listErr, fs.ErrNotExist) && (unfinished || version == 1) {
		return nil
	}
	if j.survey, err = commitlog.SurveyJournal(d.fsys, j.dir); err != nil {
		return err
	}
	c, _ := commitlog.ReadCheckpoint(d.fsys, j.dir) // whose loss the survey has found
	d.used = c.Synced.Offset > 0
	ofNode, err := holdsItems(j.survey)
	if err != nil {
		return err
	}
	if ofNode || datadir.IsANode(d.fsys, d.path) {
		return d.readNodeJournal()
	}
	return j.survey.EachRun(func(run commitlog.Run) error {
		for b := range run.Batches() {
			j.add(run.Log, stretch{b.Offset(), b.End()})
		}
		j.add(run.Log, stretch{run.End, run.End})
		return nil
	})
}

func (j *journal) add(id commitlog.LogID, s stretch) {
	known := j.stretches[id]
	if last := len(known) - 1; last >= 0 && known[last].to == s.from {
		known[last].to = s.to
		return
	}
	j.stretches[id] = append(known, s)
}

// eachBatch shows visit the batches that a replay would add to a log that ends at end.
func (j *journal) eachBatch(id commitlog.LogID, end int64, visit func(record.Batch) error) error {
	next := func(log commitlog.LogID, b record.Batch) error {
		if log != id || b.Offset() < end {
			return nil
		}
		end = b.End()
		return visit(b)
	}
	if j.node != nil {
		return j.node.eachBatch(next)
	}
	return j.survey.EachRun(func(run commitlog.Run) error {
		if run.Log != id {
			return nil
		}
		for b := range run.Batches() {
			if err := next(id, b); err != nil {
				return err
			}
		}
		return nil
	})
}

// check checks a partition, with what the journal holds for it.
func (d *directory) check(p *partition, id commitlog.LogID, topic string) error {
	p.id, p.topic, p.journal = id, topic, d.journal
	d.journal.partitions = append(d.journal.partitions, p)
	return p.check()
}

// checkInternal is check for one of datadir.InternalLogs.
func (d *directory) checkInternal(p *partition) error {
	name := filepath.Base(p.dir)
	return d.check(p, datadir.InternalLogID(name), name)
}

// names gives the topic of every log that exists.
func (j *journal) names() map[commitlog.LogID]string {
	names := datadir.InternalLogNames()
	for _, p := range j.partitions {
		names[p.id] = p.topic
	}
	return names
}

// judgeJournal comes after every partition is checked. If anything needs mending, the journal is mended first.
func (d *directory) judgeJournal() {
	j := d.journal
	if j.node != nil {
		j.damage = j.survey.Damage(nil) // the frames' tables name no logs
	} else if j.survey != nil {
		j.damage = j.survey.Damage(j.names())
	}
	for _, found := range j.damage {
		d.find(Finding{File: found.File, What: found.What, Damage: true, Remedy: "replay what is intact, and set the rest aside"})
	}
	if len(j.damage)+len(j.damaged) > 0 {
		d.report.remedies = slices.Insert(d.report.remedies, 0, j.mend)
	}
}

// mend leaves an empty journal with no damage, and every record that it held in a segment.
func (j *journal) mend() error {
	for _, p := range j.damaged {
		if err := p.setAsideDoubts(); err != nil {
			return err
		}
	}
	for _, found := range j.damage {
		if found.File == j.dir {
			continue
		}
		if err := setAside(j.fsys, found.File, 0, math.MaxInt64); err != nil {
			return err
		}
	}
	if err := j.withScheduler(j.replay); err != nil {
		return err
	}
	return removeDamageNote(j.fsys, j.dir)
}

func (j *journal) replay(s *commitlog.Scheduler) (err error) {
	names := j.names()
	s.Forget(func(id commitlog.LogID) bool { return names[id] == "" })
	s.ReportDamage(names)
	dirs := map[commitlog.LogID]string{}
	for _, name := range datadir.InternalLogs {
		dirs[datadir.InternalLogID(name)] = filepath.Join(filepath.Dir(j.dir), name)
	}
	for _, p := range j.partitions {
		dirs[p.id] = p.dir
	}
	var logs []*commitlog.Log
	defer func() {
		err = errors.Join(err, s.InParallel(len(logs), func(i int) error { return logs[i].Close() }))
	}()
	for id := range j.stretches {
		if dirs[id] == "" {
			continue
		}
		log, err := s.Open(id, dirs[id], settings.Default())
		if err != nil {
			return err
		}
		logs = append(logs, log)
	}
	if err := s.Replay(logs...); err != nil {
		return err
	}
	return s.InParallel(len(logs), func(i int) error { return logs[i].Flush() })
}

// withScheduler lets use open logs as the broker does.
func (j *journal) withScheduler(use func(*commitlog.Scheduler) error) error {
	s, err := commitlog.NewScheduler(&commitlog.Env{
		FS: j.fsys, Logger: slog.New(slog.DiscardHandler), Clock: commitlog.SystemClock,
		OnSync: func(time.Duration) {}, OnFail: func(error) {}, // each failure is returned as well
	}, j.dir)
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}
