package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/vfs"
)

// leftovers is the cleanup that the disk has refused after a change to a topic. These failures do
// not leave the disk in doubt, so the broker goes on. Health names each item, and the broker
// tries each again every second.
type leftovers struct {
	mu     sync.Mutex       // guards the rest; never held across I/O
	files  map[string]error // the files that belong to no topic or partition, and why each could not be removed
	closed map[*Topic]error // the topics closed for a deletion that was refused, and why each could not be opened again
}

// discard removes files that belong to no topic or partition, now or as soon as it can.
// The caller holds changeMu, or is opening the broker.
func (st *Storage) discard(paths ...string) (first error) {
	for _, path := range paths {
		err := st.cfg.FS.RemoveAll(path)
		if isNew := st.leftovers.noteFile(path, err); isNew && first == nil {
			st.cfg.Logger.Warn("could not remove files that are of no more use; will try again", "dir", path, "error", err)
		}
		first = cmp.Or(first, err)
	}
	return first
}

// noteFile records how the removal of a path ended. It reports whether that was the path's first failure.
func (l *leftovers) noteFile(path string, err error) (isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		delete(l.files, path)
		return false
	}
	if l.files == nil {
		l.files = map[string]error{}
	}
	isNew = l.files[path] == nil
	l.files[path] = err
	return isNew
}

// forget stops trying to remove paths that are about to be used again. The caller holds changeMu.
func (l *leftovers) forget(paths ...string) {
	for _, path := range paths {
		l.noteFile(path, nil)
	}
}

// noteClosed records why a topic stays closed. err is nil once the topic is open or deleted.
func (l *leftovers) noteClosed(t *Topic, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		delete(l.closed, t)
		return
	}
	if l.closed == nil {
		l.closed = map[*Topic]error{}
	}
	l.closed[t] = err
}

func (l *leftovers) list() (paths []string, closed []*Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.files)), slices.Collect(maps.Keys(l.closed))
}

func (l *leftovers) problems() (problems []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path, err := range l.files {
		problems = append(problems, fmt.Sprintf("%s is of no more use, and cannot be removed: %v", path, err))
	}
	for t, err := range l.closed {
		problems = append(problems, fmt.Sprintf("topic %q was not deleted, and cannot be opened again yet: %v", t.Name, err))
	}
	slices.Sort(problems)
	return problems
}

// retryLeftovers tries the cleanup again. It does nothing while a topic is being changed, so that
// retention never waits for the change.
func (st *Storage) retryLeftovers() {
	if !st.changeMu.TryLock() {
		return
	}
	defer st.changeMu.Unlock()
	if st.running() != nil {
		return
	}
	paths, closed := st.leftovers.list()
	_ = st.discard(paths...) // each failure is noted again
	for _, t := range closed {
		if err := st.reopenTopic(t); errors.Is(err, vfs.ErrUnsure) {
			st.stop(err)
		}
	}
}
