package broker

import (
	"errors"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
)

// markRunning logs if the last stop was unclean, and leaves a mark that tells the next start the
// same about this run. Recovery does not depend on the mark, so on a full disk the broker goes on
// without it.
func (st *Storage) markRunning() error {
	unclean, err := datadir.MarkRunning(st.cfg.FS, st.cfg.Dir)
	st.marked = err == nil
	switch {
	case errors.Is(err, vfs.ErrUnsure):
		return err
	case err != nil:
		st.cfg.Logger.Warn("the next start will not know whether this run stopped cleanly", "error", err)
	case unclean:
		st.cfg.Logger.Warn("the last stop was unclean: the broker was killed, or crashed, or its machine or its disk failed; recovering")
	}
	return nil
}

// markStopped is the last step of a stop in which nothing has failed.
func (st *Storage) markStopped() error {
	if !st.marked || st.Err() != nil {
		return nil
	}
	return datadir.MarkStopped(st.cfg.FS, st.cfg.Dir)
}
