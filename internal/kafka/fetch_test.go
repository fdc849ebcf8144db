package kafka

import (
	"math"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

func TestFetchCutsBatchesToFit(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Capacity, 250), set(settings.SegmentBytes, 4<<10))
	c := r.dial()
	for range 3 {
		equal(t, "produce", c.produce("orders", kafkaBatch(values(100, 100))).ErrorCode, 0)
	}
	for _, limit := range []int32{-1, 0, 500, 1 << 20} {
		for next := int64(50); next < 300; {
			answer := c.fetch("orders", next, limit)
			records, offsets := decode(t, answer.RecordBatches)
			if len(records) == 0 || len(records) > 1 && len(answer.RecordBatches) > int(limit) {
				t.Fatalf("%d records in %d bytes, with a limit of %d", len(records), len(answer.RecordBatches), limit)
			}
			for i, r := range records {
				equal(t, "offset", offsets[i], next)
				equal(t, "value", r.Value[0], byte(next%100))
				next++
			}
			equal(t, "range", [3]int64{answer.LogStartOffset, answer.LastStableOffset, answer.HighWatermark}, [3]int64{50, 300, 300})
		}
	}
	equal(t, "before the start", c.fetch("orders", 49, 1000).ErrorCode, offsetOutOfRange)
	equal(t, "past the end", c.fetch("orders", 301, 1000).ErrorCode, offsetOutOfRange)
	equal(t, "no such topic", c.fetch("other", 0, 1000).ErrorCode, unknownTopicOrPartition)
}

func TestARecordWithNoTimeHasItsAppendTime(t *testing.T) {
	batch := record.Begin(nil).Append(&record.Record{Value: []byte("v")})
	batch.Seal(0, 0, 1)
	batch.Stamp(0, 12345)
	e := encoder{limit: math.MaxInt}
	check(t, e.add(batch))
	e.finish()
	records, _ := decode(t, e.buf)
	equal(t, "time", records[0].TimestampDelta64, 12345)
}

func TestFetchWaitsForRecords(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c, req := r.dial(), fetchRequest("orders", 0, 1000)
	req.MinBytes, req.MaxWaitMillis = 1, 1
	equal(t, "bytes after the wait", len(ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0].RecordBatches), 0)
	req.MaxWaitMillis = math.MaxInt32
	c.send(req)
	r.dial().produce("orders", kafkaBatch(values(2, 10)))
	records, _ := decode(t, receive[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0].RecordBatches)
	equal(t, "records", len(records), 2)
}

// A commit past the end, as after a restore, leaves a gap at the end of the log.
func TestFetchPassesOverAGap(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, broker.Config{Dir: dir}, nil)
	topic := r.topic("orders")
	r.dial().produce("orders", kafkaBatch(values(2, 10)))
	check(t, r.Store(t.Context(), ledger.Entry{Kind: ledger.EntryCommit, Group: "g", Topic: topic.ID, Commit: ledger.Commit{Offset: 10}}))
	r.stop()
	r = newRig(t, broker.Config{Dir: dir}, nil)
	equal(t, "before repair", r.dial().fetch("orders", 2, 1000).ErrorCode, corruptMessage)
	r.stop()
	_, err := offline.Repair(vfs.OS, dir, nil)
	check(t, err)
	r = newRig(t, broker.Config{Dir: dir}, nil)

	c, req := r.dial(), fetchRequest("orders", 2, 1000)
	req.MinBytes, req.MaxWaitMillis = 1, 50
	began := time.Now()
	answer := ask[*kmsg.FetchResponse](c, req).Topics[0].Partitions[0]
	equal(t, "code, bytes and end", [3]int64{int64(answer.ErrorCode), int64(len(answer.RecordBatches)), answer.HighWatermark}, [3]int64{0, 0, 2})
	equal(t, "it waited", time.Since(began) >= 50*time.Millisecond, true)
	equal(t, "the next offset", c.produce("orders", kafkaBatch(values(1, 10))).BaseOffset, 10)
	_, offsets := decode(t, c.fetch("orders", 2, 1000).RecordBatches)
	equal(t, "the offset after the gap", offsets[0], 10)
	r.awaitLog("lost=8")
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledConsumersAreBounded(t *testing.T) {
	const consumers, budget = 40, 8 << 20
	r := newRig(t, broker.Config{Limits: limits.Limits{BufferBytes: budget, FrameTimeout: time.Hour}}, nil)
	p, c := r.topic("small").Partitions()[0], r.dial()
	r.topic("large")
	for range 40 {
		c.produce("small", kafkaBatch(values(10, 10_000)))
	}
	c.produce("large", kafkaBatch(values(1, 1<<20)))

	before := liveHeap()
	for range consumers {
		stalled := r.dial()
		check(t, stalled.Conn.(*net.TCPConn).SetReadBuffer(4096))
		for range 4 { // more than the kernel's buffers hold
			stalled.send(fetchRequest("small", 0, 4<<20))
		}
	}
	eventually(t, "replies shrink, as the budget is spent", func() bool {
		return p.RecordsOut.Load() >= 3*consumers && len(c.fetch("small", 0, 4<<20).RecordBatches) <= freeBytes
	})
	// Unbounded, each would hold 4 MB for ever. Replies that are still being built soon go.
	eventually(t, "the heap is within its bound", func() bool { return liveHeap()-before < budget+consumers*(256<<10) })
	for next := int64(0); next < 40; {
		_, offsets := decode(t, c.fetch("small", next, 1<<20).RecordBatches)
		equal(t, "offset", offsets[0], next)
		next += int64(len(offsets))
	}
	records, _ := decode(t, c.fetch("large", 0, 1000).RecordBatches)
	equal(t, "a record that needs the budget", len(records[0].Value), 1<<20)
}

func TestAnAcknowledgedOffsetIsInRange(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	c := r.dial()
	c.produce("orders", kafkaBatch(values(10, 1)))
	got := c.fetch("orders", c.produce("orders", kafkaBatch(values(2, 1))).BaseOffset, 1<<20)
	equal(t, "code", got.ErrorCode, 0)
	records, _ := decode(t, got.RecordBatches)
	equal(t, "records", len(records), 2)
	equal(t, "past all that was acknowledged", c.fetch("orders", 13, 1<<20).ErrorCode, offsetOutOfRange)
}
