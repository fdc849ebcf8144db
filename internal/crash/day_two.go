package crash

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/weirmq/weir/internal/client"
)

// Two things that a crash can interrupt besides producing: compression, and a purge.

// awaitCompression sends batches until the broker has begun to compress, which it does
// within a second of a segment's sealing. It looks only at the files' names.
func (r *run) awaitCompression(ctx context.Context) error {
	pattern := filepath.Join(r.data, "topics", "*", "*", "*.zlog*")
	inherited, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	for range turnoverRounds {
		if err := r.send(ctx); err != nil {
			return err
		}
		names, err := filepath.Glob(pattern)
		if err != nil || len(names) > len(inherited) {
			return err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for compression: %w", err)
		}
	}
	return fmt.Errorf("nothing was compressed after %d batches", turnoverRounds)
}

// startPurge asks for the older half of each partition to be dropped, and does not wait.
// The channel is closed once the request has ended, in any way.
func (r *run) startPurge(ctx context.Context) (ended <-chan struct{}, err error) {
	_, partitions, err := r.admin.DescribeTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	var purge client.Purge
	for _, p := range partitions {
		before := (p.Start + p.End + 1) / 2
		purge.Partitions, purge.Offsets = append(purge.Partitions, int32(p.Partition)), append(purge.Offsets, before)
		r.ledger.Purging(p.Partition, before)
	}
	admin, done := client.Of(r.admin), make(chan struct{})
	go func() {
		defer close(done)
		if _, err := admin.PurgeTopic(ctx, topic, purge); err != nil {
			return // the crash has come first
		}
		for i, partition := range purge.Partitions {
			r.ledger.Purged(int(partition), purge.Offsets[i])
		}
	}()
	return done, nil
}
