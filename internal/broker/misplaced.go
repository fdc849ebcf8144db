package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// Another program may remove, move or replace any file while the broker runs. The logs watch
// their own files (commitlog/misplaced.go). This type watches the topics' settings files and the
// lock file. The lock file also stands for the data directory itself.
type watch struct {
	fence *vfs.Fence // the broker's file system; shut while the lock is not in its place

	checkMu     sync.Mutex // held for one CheckFiles; guards uninspected
	uninspected []*Topic

	lockMu sync.Mutex // guards the broker's lock, once it has opened

	mu       sync.Mutex // guards the rest
	relocked bool
	settings map[uint64]string // by topic, the problem of each settings file that is not what was written
}

// watchFiles runs on its own goroutine, since an fsync can block any other goroutine for longer
// than these checks may wait.
func (st *Storage) watchFiles() {
	tick := time.NewTicker(commitlog.UpkeepEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			st.CheckFiles()
		case <-st.life.Done():
			return
		}
	}
}

// CheckFiles looks now for files that have been removed, moved or replaced, as the broker does once a second.
func (st *Storage) CheckFiles() {
	st.watch.checkMu.Lock()
	defer st.watch.checkMu.Unlock()
	st.checkLock()
	st.logs.CheckFiles()
	if st.watch.fence.Err() == nil {
		st.checkSettings()
	}
}

func (st *Storage) lockPath() string { return filepath.Join(st.cfg.Dir, datadir.LockName) }

// checkLock keeps the broker from changing a directory that it has not locked.
func (st *Storage) checkLock() {
	w := &st.watch
	w.lockMu.Lock()
	defer w.lockMu.Unlock()
	inPlace, err := st.lock.IsAt(st.lockPath())
	if err != nil { // the next check tries again
		return
	}
	if inPlace {
		w.fence.Lift()
		return
	}
	problem := fmt.Errorf("%s was removed, moved or replaced while in use: put it back, or stop the broker", st.cfg.Dir)
	if st.logs.AnyInPlace() { // the directory is in place, so only the lock file has gone
		problem = st.lockAgain()
		if problem == nil {
			w.fence.Lift()
			return
		}
	}
	if w.fence.Err() == nil {
		st.cfg.Logger.Error(problem.Error())
	}
	w.fence.Shut(problem)
}

// inOwnDirectory refuses a change that would close logs, and then be unable to open them again.
func (st *Storage) inOwnDirectory() error {
	if err := st.watch.fence.Err(); err != nil {
		return commitlog.WriteError(err)
	}
	return nil
}

// lockAgain takes a new lock, to keep a second broker out. If a second broker already has the
// lock, this broker must not touch another file.
func (st *Storage) lockAgain() error {
	lock, err := st.cfg.FS.Lock(st.lockPath())
	if err != nil {
		if back, _ := st.lock.IsAt(st.lockPath()); back { // the lock file has just come back, so the lock in the way is the broker's own
			return nil
		}
		err = fmt.Errorf("%s was removed or replaced while in use, and cannot be locked again: %w", st.lockPath(), err)
		if errors.Is(err, vfs.ErrLocked) {
			st.logs.Abandon(err)
		}
		return err
	}
	if err := st.lock.Close(); err != nil {
		st.cfg.Logger.Warn("could not close the old lock", "error", err)
	}
	st.lock = lock
	st.cfg.Logger.Error(st.relockedProblem())
	st.watch.mu.Lock()
	defer st.watch.mu.Unlock()
	st.watch.relocked = true
	return nil
}

func (st *Storage) relockedProblem() string {
	return st.lockPath() + " was removed or replaced while in use, and has been locked again: find out what removes files there, and restart the broker"
}

// checkSettings checks the settings files of the next few topics.
func (st *Storage) checkSettings() {
	if !st.changeMu.TryLock() { // the lock keeps the broker itself from changing the files
		return
	}
	defer st.changeMu.Unlock()
	w := &st.watch
	if len(w.uninspected) == 0 {
		w.uninspected = st.Topics()
	}
	for range min(len(w.uninspected), commitlog.InspectedPerCheck) {
		t := w.uninspected[0]
		w.uninspected = w.uninspected[1:]
		if current, err := st.TopicByID(t.ID); err == nil && current.Damage == nil {
			st.checkSettingsOf(current)
		}
	}
}

func (st *Storage) checkSettingsOf(t *Topic) {
	found, err := datadir.ReadSettings(st.cfg.FS, t.dir)
	wrong := errors.Is(err, fs.ErrNotExist) || errors.Is(err, envelope.ErrDamaged) || err == nil && found != t.Settings()
	if wrong && st.replicated { // no change of the topic may come to write the file, so write it now
		st.cfg.Logger.Warn("a topic's settings file was removed, replaced or damaged while in use; writing it again", "topic", t.Name)
		err = st.reserve.Spend(func() error { return datadir.WriteSettings(st.cfg.FS, t.dir, t.Settings()) })
		wrong = err != nil
		if errors.Is(err, vfs.ErrUnsure) {
			st.stop(err)
		}
	}
	w := &st.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case wrong && w.settings[t.ID] == "":
		w.settings[t.ID] = fmt.Sprintf("%s was removed, replaced or damaged while in use: put it back, or have `weir topic alter %s` write it again",
			filepath.Join(t.dir, datadir.SettingsName), t.Name)
		st.cfg.Logger.Error(w.settings[t.ID])
	case !wrong && err == nil:
		delete(w.settings, t.ID)
	}
}

// misplacedProblems lists what CheckFiles has found outside the logs.
func (st *Storage) misplacedProblems() (problems []string) {
	w := &st.watch
	if err := w.fence.Err(); err != nil {
		problems = append(problems, err.Error())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.relocked {
		problems = append(problems, st.relockedProblem())
	}
	maps.DeleteFunc(w.settings, func(id uint64, _ string) bool {
		_, deleted := st.TopicByID(id)
		return deleted != nil
	})
	return append(problems, slices.Sorted(maps.Values(w.settings))...)
}
