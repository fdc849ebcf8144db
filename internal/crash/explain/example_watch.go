package explain

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A moment is one event of an example, and the disk just after it.
type moment struct {
	event
	disk *simfs.FS

	op           simfs.Kind // if the event is a file operation
	sent         int        // if the event sends a record, how many have now been sent
	acknowledged int        // likewise, if it acknowledges one
}

// A watcher collects moments. It describes the operations on the files of one directory.
type watcher struct {
	live *simfs.FS
	dir  string

	mu       sync.Mutex // guards the rest
	disk     *simfs.FS  // a snapshot, from after the last change
	op       int        // the number of the operation that made that change
	beforeOp *simfs.FS  // a snapshot from before that operation
	moments  []moment
}

func watch(disk *simfs.FS, dir string) *watcher {
	w := &watcher{live: disk, dir: dir, disk: disk.Kill()}
	disk.Observe(w.observe)
	return w
}

func (w *watcher) stop() []moment {
	w.live.Observe(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.moments)
}

func (w *watcher) add(m moment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m.disk = w.disk
	w.moments = append(w.moments, m)
}

func (w *watcher) observe(op simfs.Op, after *simfs.FS) {
	w.mu.Lock()
	defer w.mu.Unlock()
	continues := op.N == w.op // the disk reports a write that spans pages twice
	if !continues {
		w.op = op.N
		w.beforeOp = w.disk
	}
	w.disk = after
	if filepath.Dir(op.Path) != w.dir {
		return
	}
	if continues {
		w.moments = w.moments[:len(w.moments)-1]
	}
	e := event{Kind: kindFile, Text: describeOp(op, w.beforeOp, after)}
	w.moments = append(w.moments, moment{event: e, disk: after, op: op.Kind})
}

// describeOp says what an operation did, going by its file before and after.
func describeOp(op simfs.Op, before, after *simfs.FS) string {
	name := filepath.Base(op.Path)
	if op.Kind == simfs.Sync {
		return "fsync " + name
	}
	old, oldErr := readFile(before, op.Path)
	now, err := readFile(after, op.Path)
	if oldErr != nil || err != nil { // it made or removed the file
		return fmt.Sprintf("%s %s", op.Kind, name)
	}
	if op.Kind == simfs.Truncate {
		return fmt.Sprintf("truncate %s from %d bytes to %d", name, len(old), len(now))
	}
	var effects []string
	from, to := differingRange(old, now)
	if from < to {
		effects = append(effects, fmt.Sprintf("bytes %d to %d change", from, to))
	}
	if len(now) > len(old) && (from == to || len(now) > to) {
		effects = append(effects, fmt.Sprintf("the file grows with zeros up to byte %d", len(now)))
	}
	if len(effects) == 0 {
		effects = append(effects, "the same bytes again, to be sure that they reach the disk")
	}
	return fmt.Sprintf("write %s: %s", name, strings.Join(effects, ", and "))
}
