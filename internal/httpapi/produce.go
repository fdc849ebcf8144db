package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

const (
	// roomWait is how long a request waits for room in a full topic.
	roomWait = time.Second
	// batchBytes is the size at which a partition's batch is closed, since a reader gets whole batches.
	batchBytes = 1 << 20
	// outgoingBytes is the memory of an outgoing batch, beyond its records.
	outgoingBytes = 1 << 10
)

// An outgoing batch is some of a request's records, on their way to one partition.
type outgoing struct {
	partition *broker.Partition
	batch     record.Batch
	count     int64

	sent   bool  // it was given to the broker
	offset int64 // of its first record
	err    error
}

func (o *outgoing) isStored() bool { return o.sent && o.err == nil }

// A placement says where each of a request's records goes.
type placement struct {
	batches []*outgoing // in the order of their first records
	batchOf []int32     // for each record, an index in batches
}

// produce appends the records. No log spans partitions, so it first checks all that it
// can. If the broker still refuses a batch, the reply says which records were stored.
func (c *call) produce(t *broker.Topic, partition int32, p *publication) error {
	placed, err := c.place(t, partition, p.records)
	if err != nil {
		return err
	}
	if err := c.awaitRoom(t, placed.batches); err != nil {
		return err
	}
	err = c.appendAll(placed.batches)
	if err == nil {
		c.beginReply(http.StatusOK, jsonType).finishPublication(p, []byte("{"), placed.positions())
		return nil
	}
	s := placed.stored()
	if s == storedNothing {
		return err
	}
	c.beginError(err).finishPublication(p, append(appendError(nil, err, s), ','), placed.positions())
	return nil
}

// place sorts records into batches. Those with no key go to one partition, and so keep their order.
func (c *call) place(t *broker.Topic, partition int32, records record.Batch) (*placement, error) {
	if err := c.charge(4 * int(records.Count())); err != nil {
		return nil, err
	}
	placed := &placement{batchOf: make([]int32, 0, records.Count())}
	open := map[*broker.Partition]int32{} // each partition's last batch
	keyless, pinned := t.ChoosePartition(nil), partition != broker.AnyPartition
	if pinned {
		keyless = t.Partitions()[partition]
	}
	var rec record.Record
	for reader := records.Records(); reader.Next(&rec); {
		p := keyless
		if rec.Key != nil && !pinned {
			p = t.ChoosePartition(rec.Key)
		}
		index, found := open[p]
		if !found || len(placed.batches[index].batch)+rec.Size() > batchBytes {
			if err := c.charge(outgoingBytes); err != nil {
				return nil, err
			}
			index = int32(len(placed.batches))
			open[p] = index
			placed.batches = append(placed.batches, &outgoing{partition: p, batch: record.Begin(nil)})
		}
		o := placed.batches[index]
		batch, err := c.makeRoom(o.batch, encodedBytes(&rec), batchBytes+outgoingBytes)
		if err != nil {
			return nil, err
		}
		o.batch = record.Batch(batch).Append(&rec)
		o.count++
		placed.batchOf = append(placed.batchOf, index)
	}
	return placed, nil
}

// awaitRoom returns nil once each partition has room for all of its records.
func (c *call) awaitRoom(t *broker.Topic, batches []*outgoing) error {
	s := t.Settings()
	if !s.Rejects() {
		return nil
	}
	counts := map[*broker.Partition]int64{}
	for _, o := range batches {
		counts[o.partition] += o.count
		// One batch may pass the capacity, but then no other could follow it.
		severalBatches := counts[o.partition] > o.count
		if severalBatches && counts[o.partition] > s.Capacity {
			return errcode.New(errcode.Limit, "the records for partition %d can never fit the topic's capacity of %d: send fewer at a time", o.partition.Index, s.Capacity)
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, roomWait)
	defer cancel()
	for p, count := range counts {
		if full := c.broker.AwaitRoom(ctx, p, count); !p.HasRoom(count) {
			return full
		}
	}
	return nil
}

// appendAll returns the first error. It sends no more batches once it knows of one.
// It waits even if the request has ended, since only then is it known what was stored.
func (c *call) appendAll(batches []*outgoing) error {
	var pending sync.WaitGroup
	failure := make(chan error, 1)
	for _, o := range batches {
		if len(failure) > 0 {
			break
		}
		o.sent = true
		o.batch.Seal(0, 0, int(o.count))
		pending.Add(1)
		c.broker.Produce(o.partition, o.batch, broker.NoOldest, func(offset int64, err error) {
			defer pending.Done()
			o.offset, o.err = offset, err
			if err != nil {
				select {
				case failure <- err:
				default:
				}
			}
		})
	}
	pending.Wait()
	close(failure)
	return <-failure
}

// stored sums up a request that has failed.
func (p *placement) stored() stored {
	var certain, uncertain int64
	for _, o := range p.batches {
		switch {
		case o.isStored():
			certain += o.count
		case o.sent && storedBy(o.err) == storedUnknown:
			uncertain += o.count
		}
	}
	words := fmt.Sprintf(`%d of the %d records were stored, as "records" shows`, certain, len(p.batchOf))
	switch {
	case uncertain > 0:
		return stored{storedUnknown.field, fmt.Sprintf("%s, and %d more may or may not have been", words, uncertain)}
	case certain > 0:
		return stored{"some", words}
	}
	return storedNothing
}

// positions returns a function that appends each record's place in turn, or null if it has none.
func (p *placement) positions() func(b []byte, i int) []byte {
	listed := make([]int64, len(p.batches)) // how many of each batch's records
	return func(b []byte, i int) []byte {
		index := p.batchOf[i]
		o := p.batches[index]
		if !o.isStored() {
			return append(b, "null"...)
		}
		b = strconv.AppendInt(append(b, `{"partition":`...), int64(o.partition.Index), 10)
		b = strconv.AppendInt(append(b, `,"offset":`...), o.offset+listed[index], 10)
		listed[index]++
		return append(b, '}')
	}
}
