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
func (b *Broker) keepCompressing() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-b.done:
			return
		}
		rested := time.Now()
		b.compress(func() {
			time.Sleep(min(restFactor*time.Since(rested), longestRest))
			rested = time.Now()
		})
	}
}

// Compress compresses all that is due now, as the broker does in the background, but with no rests.
func (b *Broker) Compress() { b.compress(func() {}) }

// compress lets the partitions take turns to compress one segment each, until no segment is left
// or the disk is short of room.
func (b *Broker) compress(rest func()) {
	proceed := func(needed int64) error {
		rest()
		if b.running() != nil || !b.canSpare(needed) {
			return commitlog.ErrGiveWay
		}
		return nil
	}
	var c commitlog.Compressor
	for more := true; more && b.running() == nil; {
		more = false
		for _, t := range b.Topics() {
			if t.Settings().Compression == settings.NoCompression {
				continue
			}
			for _, p := range t.Partitions() {
				b.warnCompression(p, p.RollToCompress(proceed))
				found, err := p.CompressNext(&c, proceed)
				b.warnCompression(p, err)
				more = more || found && err == nil
			}
		}
	}
}

// canSpare reports whether work that can wait may write this many bytes and still leave min-free for producers.
func (b *Broker) canSpare(bytes int64) bool {
	free, err := b.Free()
	return err == nil && !b.reserve.IsSpent() && free-bytes >= b.cfg.Limits.MinFree+b.reserve.missing()
}

func (b *Broker) warnCompression(p *Partition, err error) {
	if err != nil && !errors.Is(err, commitlog.ErrGiveWay) && !errcode.Is(err, errcode.Unavailable) {
		b.cfg.Logger.Warn("could not compress a segment; will try again", "topic", p.Topic.Name, "partition", p.Index, "error", err)
	}
}
