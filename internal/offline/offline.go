// Package offline checks, lists and mends the files of a stopped broker.
//
// It takes the same survey of a partition as the broker does, so the two agree on
// what is damage. Where the broker reads only the newest segments, Verify reads all.
package offline

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
)

// Report is the state of a data directory.
type Report struct {
	Topics     int       `json:"topics"`
	Partitions int       `json:"partitions"`
	Records    int64     `json:"records"` // retained and intact, in users' topics
	Findings   []Finding `json:"findings"`
	Node       bool      `json:"node,omitempty"` // the directory is a cluster node's, which Repair refuses

	remedies []func() error // each leaves a directory that the broker can open
}

// Finding is one thing that is not as a clean stop leaves it.
type Finding struct {
	File   string `json:"file"`
	What   string `json:"what"`
	Damage bool   `json:"damage"` // false for a torn tail
	From   int64  `json:"from"`   // the retained offsets that are lost, To not included
	To     int64  `json:"to"`
	Remedy string `json:"remedy,omitempty"` // what Repair does about it
}

func (f Finding) String() string {
	switch {
	case !f.Damage:
		return fmt.Sprintf("not damage: %s: %s", f.File, f.What)
	case f.From < f.To:
		return fmt.Sprintf("damaged: %s: %s, so offsets %d to %d are lost", f.File, f.What, f.From, f.To-1)
	}
	return fmt.Sprintf("damaged: %s: %s", f.File, f.What)
}

// Damage is the findings that are damage.
func (r *Report) Damage() (damage []Finding) {
	for _, f := range r.Findings {
		if f.Damage {
			damage = append(damage, f)
		}
	}
	return damage
}

// Err describes all the damage, or is nil if there is none.
func (r *Report) Err() (err error) {
	for _, f := range r.Damage() {
		err = errors.Join(err, errors.New(f.String()))
	}
	return err
}

// Verify checks every byte that the broker relies on, and changes nothing. Its
// error is a failure to look, never damage. If that concerns only some files,
// there is a report on the others too.
func Verify(fsys vfs.FS, dir string) (_ *Report, err error) {
	if err := checkIsDataDir(fsys, dir); err != nil {
		return nil, err
	}
	unlock, err := lockToRead(fsys, dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	return checkDirectory(fsys, dir)
}

// Repair mends all the damage that Verify would find, and reports what that was.
// If there is any, approve, unless it is nil, sees the report before anything
// changes, and can stop the repair with an error.
//
// It may be interrupted at any point, by a power cut too, and run again.
func Repair(fsys vfs.FS, dir string, approve func(*Report) error) (_ *Report, err error) {
	if err := checkIsDataDir(fsys, dir); err != nil {
		return nil, err
	}
	if datadir.IsANode(fsys, dir) {
		return nil, fmt.Errorf("%s belongs to a node of a cluster, and a repair would make it differ from the others: "+
			"start the node and run `weir cluster verify`, which mends damage from its peers", dir)
	}
	held, err := lock(fsys, dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, held.Close()) }()
	report, err := checkDirectory(fsys, dir)
	if err != nil {
		return nil, fmt.Errorf("nothing was changed, as not all could be checked: %w", err)
	}
	if report.Node { // a replay would discard its entries
		return nil, fmt.Errorf("%s has the journal of a cluster's node, but no file %q: put that file back; or empty the directory and join again; "+
			"or, to give up the records that only the journal holds, move %s away and run this again", dir, datadir.NodeName, datadir.JournalPath(dir))
	}
	if len(report.remedies) > 0 && approve != nil {
		if err := approve(report); err != nil {
			return report, err
		}
	}
	if len(report.remedies) > 0 { // they write files of this release's format
		if err := datadir.Upgrade(fsys, dir); err != nil && !badOrMissing(err) {
			return report, fmt.Errorf("nothing was mended: %w", err)
		}
	}
	for _, remedy := range report.remedies {
		if err := remedy(); err != nil {
			return report, fmt.Errorf("the repair is unfinished, and it is safe to run it again: %w", err)
		}
	}
	return report, nil
}

func lock(fsys vfs.FS, dir string) (io.Closer, error) {
	held, err := fsys.Lock(filepath.Join(dir, datadir.LockName))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("data directory %s is %w: stop its broker first", dir, err)
	}
	return held, err
}

// lockToRead does without the lock where taking it would make a file. No broker
// can be running there.
func lockToRead(fsys vfs.FS, dir string) (unlock func() error, err error) {
	if _, err := fsys.Size(filepath.Join(dir, datadir.LockName)); errors.Is(err, fs.ErrNotExist) {
		return func() error { return nil }, nil
	}
	held, err := lock(fsys, dir)
	if err != nil {
		return nil, err
	}
	return held.Close, nil
}
