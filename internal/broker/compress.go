package broker

import (
	"errors"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

const (
	// restFactor is how many times longer compression rests than it works. The rests leave the
	// processor to producers.
	restFactor = 3
	// longestRest bounds a rest. Otherwise a step that waited for the disk would be followed by a
	// long rest, which would hold up a deletion or a stop.
	longestRest = 50 * time.Millisecond
)

// keepCompressing looks for segments to compress once a second.
func (st *Storage) keepCompressing() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-st.life.Done():
			return
		}
		rested := time.Now()
		st.compress(func() {
			time.Sleep(min(restFactor*time.Since(rested), longestRest))
			rested = time.Now()
		})
	}
}

// Compress compresses all that is due now, as the broker does in the background, but with no rests.
func (st *Storage) Compress() { st.compress(func() {}) }

// compress lets the partitions take turns to compress one segment each, until no segment is left
// or the disk is short of room.
func (st *Storage) compress(rest func()) {
	proceed := func(needed int64) error {
		rest()
		if st.running() != nil || !st.canSpare(needed) {
			return commitlog.ErrGiveWay
		}
		return nil
	}
	var c commitlog.Compressor
	for more := true; more && st.running() == nil; {
		more = false
		for _, t := range st.Topics() {
			if t.Settings().Compression == settings.NoCompression {
				continue
			}
			for _, p := range t.Partitions() {
				st.warnCompression(p, p.RollToCompress(proceed))
				found, err := p.CompressNext(&c, proceed)
				st.warnCompression(p, err)
				more = more || found && err == nil
			}
		}
	}
}

// canSpare reports whether work that can wait may write this many bytes and still leave min-free for producers.
func (st *Storage) canSpare(bytes int64) bool {
	spare, err := st.Spare()
	return err == nil && !st.reserve.IsSpent() && spare >= bytes
}

func (st *Storage) warnCompression(p *Partition, err error) {
	if err != nil && !errors.Is(err, commitlog.ErrGiveWay) && !errcode.Is(err, errcode.Unavailable) {
		st.cfg.Logger.Warn("could not compress a segment; will try again", "topic", p.Topic.Name, "partition", p.Index, "error", err)
	}
}
