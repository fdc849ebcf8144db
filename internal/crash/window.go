package crash

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/proc"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

const witnessTopic = "witness"

// probeWindow checks that fast mode syncs at its interval with no one asking it to;
// package check explains how. The crash that follows must keep what was found synced.
func (r *run) probeWindow(ctx context.Context) (err error) {
	if _, err := r.admin.CreateTopic(ctx, witnessTopic, weir.Durability(modeInterval), weir.SyncInterval(r.plan.syncInterval)); err != nil {
		return err
	}
	conn, err := bare.Greet(r.addr, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	id, err := conn.TopicID(topic)
	if err != nil {
		return err
	}
	problem, err := check.TryWindow(func() (bool, error) { return r.tryWindow(ctx, conn, id) })
	if problem == "" {
		return err
	}
	r.ledger.Violate(check.Window, problem)
	return errBroken
}

// tryWindow makes one trial, and returns once its record is synced, in time or not.
func (r *run) tryWindow(ctx context.Context, conn bare.Conn, topicID uint64) (inTime bool, err error) {
	at, err := r.sendProbe(ctx)
	if err != nil {
		return false, err
	}
	for range check.WitnessSyncs {
		if _, err := r.admin.Produce(ctx, witnessTopic, weir.Record{}); err != nil {
			return false, err
		}
	}
	looks := 0
	err = poll(ctx, "fast mode to sync a record", func() (bool, error) {
		looks++
		end, err := syncedEnd(conn, topicID, at.Partition)
		r.ledger.Synced(at.Partition, end)
		return end > at.Offset, err
	})
	return looks == 1, err
}

// sendProbe has one small record acknowledged, as a producer of its own.
func (r *run) sendProbe(ctx context.Context) (weir.Position, error) {
	value := make([]byte, 8)
	id := r.ledger.Send(r.plan.producers, len(value)+recordOverhead, func(id uint64) uint32 {
		binary.BigEndian.PutUint64(value, id)
		_, sum := proc.Identify(nil, value)
		return sum
	})
	positions, err := r.admin.Produce(ctx, topic, weir.Record{Value: value})
	if err != nil {
		return weir.Position{}, err
	}
	at := positions[0]
	r.ledger.Acknowledged(id, at.Partition, at.Offset, time.Now())
	return at, nil
}

// syncedEnd is how far a partition is on the disk. Each of the client's ways to ask that
// starts a sync. A fetch from far past the end does not, and its refusal gives the end.
func syncedEnd(conn bare.Conn, topicID uint64, partition int) (int64, error) {
	fetch := wire.Fetch{MaxBytes: 1, PartitionBytes: 1, From: []wire.FetchFrom{{Topic: topicID, Partition: int32(partition), Offset: math.MaxInt64}}}
	var part wire.FetchPart
	if err := conn.Call(wire.TypeFetch, &fetch, &part); err != nil {
		return 0, fmt.Errorf("ask for the synced end: %w", err)
	}
	return part.End, conn.Receive(&wire.Fetched{})
}
