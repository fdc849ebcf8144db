package offline

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// checkIsDataDir keeps a mistyped path from being "repaired" into a data directory.
func checkIsDataDir(fsys vfs.FS, dir string) error {
	names, err := fsys.List(dir)
	if err != nil {
		return fmt.Errorf("cannot read the data directory: %w", err)
	}
	switch err := datadir.CheckFormat(fsys, dir); {
	case slices.Contains(names, datadir.RestoringName):
		return fmt.Errorf("data directory %s: %w", dir, datadir.ErrRestoring)
	case errors.Is(err, envelope.ErrNewer):
		return fmt.Errorf("data directory %s was %w", dir, err)
	case err == nil || datadir.HoldsLogs(fsys, dir):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return err
	}
	return fmt.Errorf("%s is not a Weir data directory: name the one that `weir serve --data` was given", dir)
}

// A directory is a check of a data directory, under way.
type directory struct {
	fsys    vfs.FS
	path    string
	report  *Report
	ledger  ledger.Ledger
	reached map[uint64]map[int32]int64 // the furthest offset of any shared group, by topic and partition
	journal *journal
	used    bool // something has been stored in __offsets or the journal
}

// checkDirectory goes on past a file that cannot be read, and joins the errors.
func checkDirectory(fsys vfs.FS, path string) (*Report, error) {
	d := &directory{fsys: fsys, path: path, report: &Report{Findings: []Finding{}}}
	err := d.checkLogs()
	d.judgeJournal()
	return d.report, errors.Join(err, d.judgeNode())
}

func (d *directory) checkLogs() error {
	topics, err := datadir.ListTopics(d.fsys, d.path)
	journalErr := d.readJournal(errors.Is(err, fs.ErrNotExist))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(journalErr, d.withoutTopics(filepath.Join(d.path, datadir.TopicsName)))
	}
	err = errors.Join(err, journalErr, d.format(), d.offsets(), d.queues(), d.scheduled())
	for _, t := range topics {
		err = errors.Join(err, d.topic(t.Path, t.ID, t.Name))
	}
	return err
}

// withoutTopics tells a first start that was cut short from a loss: the broker
// makes the topics directory last, but before it stores any commit.
func (d *directory) withoutTopics(topics string) error {
	err := d.format()
	if _, missing := d.fsys.List(filepath.Join(d.path, datadir.OffsetsName)); !errors.Is(missing, fs.ErrNotExist) {
		err = errors.Join(err, d.offsets())
	}
	if d.used {
		d.damaged(topics, "it is gone, and every topic with it", "make an empty one",
			func() error { return vfs.MkdirAll(d.fsys, topics) })
	}
	return err
}

func (d *directory) find(f Finding) { d.report.Findings = append(d.report.Findings, f) }

func (d *directory) damaged(file, what, remedy string, mend func() error) {
	d.find(Finding{File: file, What: what, Damage: true, Remedy: remedy})
	d.report.remedies = append(d.report.remedies, mend)
}

// replacing is the remedy for a small file: new contents, with the old set aside.
func (d *directory) replacing(path string, contents []byte) func() error {
	return func() error {
		if err := setAside(d.fsys, path, 0, math.MaxInt64); err != nil {
			return err
		}
		return vfs.Replace(d.fsys, path, contents)
	}
}

func badOrMissing(err error) bool {
	return errors.Is(err, envelope.ErrDamaged) || errors.Is(err, fs.ErrNotExist)
}

func (d *directory) format() error {
	path := filepath.Join(d.path, datadir.FormatName)
	err := datadir.CheckFormat(d.fsys, d.path)
	if badOrMissing(err) {
		d.damaged(path, "it is bad or missing", "write it again", d.replacing(path, datadir.FormatFile()))
		return nil
	}
	return err
}

// predates reports whether an internal log is absent because the directory is of
// format 1. One whose format is unreadable may be.
func (d *directory) predates(log string) bool {
	if _, err := d.fsys.List(filepath.Join(d.path, log)); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	version, err := datadir.ReadFormat(d.fsys, d.path)
	return err != nil || version < 2
}

// offsets checks the internal topic, and adds up its commits as the broker would.
func (d *directory) offsets() error {
	p := &partition{fsys: d.fsys, dir: filepath.Join(d.path, datadir.OffsetsName), visit: d.ledger.ApplyBatch}
	err := d.checkInternal(p)
	d.used = d.used || p.end > 0
	for i, f := range p.findings {
		if f.From < f.To {
			p.findings[i].Remedy += "; groups resume from their last readable commit"
		}
	}
	d.include(p)
	return err
}

func (d *directory) include(p *partition) {
	d.report.Findings = append(d.report.Findings, p.findings...)
	if slices.ContainsFunc(p.findings, func(f Finding) bool { return f.Damage }) {
		d.journal.damaged = append(d.journal.damaged, p)
		d.report.remedies = append(d.report.remedies, p.mend)
	}
}

func (d *directory) topic(dir string, id uint64, name string) error {
	s, err := datadir.ReadSettings(d.fsys, dir)
	if badOrMissing(err) {
		s, err = d.lostSettings(dir, name)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(dir, datadir.SettingsName), err)
	}
	d.report.Topics++
	for i := range int32(s.Partitions) {
		p := &partition{fsys: d.fsys, dir: datadir.PartitionPath(dir, int(i)), committed: max(d.ledger.Furthest(id, i), d.reached[id][i])}
		err = errors.Join(err, d.check(p, commitlog.LogID{Topic: id, Partition: i}, name))
		d.include(p)
		d.report.Partitions++
		d.report.Records += p.records
	}
	return err
}

// lostSettings falls back on the defaults, under which nothing is ever deleted.
// What the bad file seems to say is no guide: one wrong digit of a retention
// would erase the topic.
func (d *directory) lostSettings(dir, name string) (settings.Topic, error) {
	s, path := settings.Default(), filepath.Join(dir, datadir.SettingsName)
	entries, err := d.fsys.List(dir)
	if err != nil {
		return s, err
	}
	for _, entry := range entries {
		if i, err := strconv.Atoi(entry); err == nil && i < limits.ListLength && strconv.Itoa(i) == entry {
			s.Partitions = max(s.Partitions, int64(i)+1)
		}
	}
	remedy := fmt.Sprintf("write defaults (partitions %d, durability sync, no retention, no capacity); set any others again with `weir topic alter %s`", s.Partitions, name)
	d.damaged(path, "it is bad or missing", remedy, d.replacing(path, datadir.SettingsFile(s)))
	return s, nil
}
