package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// backUp takes a backup and restores it on another disk. That disk must keep all
// the promises that this one has made, and is crashed like this one.
func (w *world) backUp(ctx context.Context, _ int) error {
	var archive bytes.Buffer
	if err := backup.Write(ctx, w.broker, &archive); err != nil {
		return err
	}
	restored := w.now("after a restore")
	restored.disk, restored.full = simfs.New(), false
	restored.trail = restored.trail.WithFault("the backup is restored on a new disk, and the story goes on there")
	restored.model.eachPartition((*partition).settle)
	for i := range restored.model.topics {
		restored.model.topics[i].id = 0
	}
	if w.recording {
		restored.disk.Observe(func(op simfs.Op, after *simfs.FS) {
			m := restored
			m.disk, m.when, m.archive = after, fmt.Sprintf("after %v of a restore", op), archive.Bytes()
			w.update(func() { w.moments = append(w.moments, m) })
		})
	}
	if _, err := backup.Restore(ctx, w.sim.mount(restored.disk), dataDir, bytes.NewReader(archive.Bytes())); err != nil {
		return err
	}
	w.checkCrashes(restored)
	return nil
}

// finishRestore does what an operator would after a crash in a restore. If it
// was under way no broker may start, and if it was not over it is run again.
func (w *world) finishRestore() error {
	archive, fsys := w.archive, w.sim.mount(w.disk)
	w.archive = nil
	files := slices.DeleteFunc(w.disk.Files(dataDir), func(name string) bool { return filepath.Base(name) == datadir.LockName })
	switch {
	case slices.Contains(files, filepath.Join(dataDir, datadir.RestoringName)):
		if b, err := broker.Open(config(fsys, &w.clock)); err == nil {
			return errors.Join(errors.New("a broker has started on half a restore"), b.Close())
		} else if !errors.Is(err, datadir.ErrRestoring) {
			return err
		}
	case len(files) > 0:
		return nil
	}
	_, err := backup.Restore(context.Background(), fsys, dataDir, bytes.NewReader(archive))
	return err
}
