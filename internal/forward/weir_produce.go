package forward

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

func (w *weirSide) ready(ctx context.Context) (sendLimits, error) {
	link, err := w.awaitLink(ctx)
	if err != nil {
		return sendLimits{}, err
	}
	// A broker with too many requests stops reading, and would miss the heartbeats.
	return sendLimits{requests: max(int(link.Welcome().InFlight)/4, 1), records: math.MaxInt32}, nil
}

func (w *weirSide) check(_ topicInfo, size recordSize) error {
	link, _ := w.latest()
	welcome := link.Welcome()
	switch {
	case size.bytes > int(welcome.RecordBytes):
		return record.TooLarge(size.bytes, int(welcome.RecordBytes))
	case size.headers > int(welcome.Headers):
		return fmt.Errorf("a record has %d headers, and the limit is %d", size.headers, welcome.Headers)
	}
	return nil
}

func (w *weirSide) send(ctx context.Context, batches []*batch, done func([]result)) {
	link, _ := w.latest()
	request := w.encode(batches)
	request.Durable = link.Welcome().Durable
	var reply wire.Produced
	link.Send(wire.TypeProduce, request, &reply, nil, func(err error) {
		results := weirResults(&reply, err, len(batches))
		if request.Durable {
			done(results)
			return
		}
		go func() {
			awaitDisk(ctx, link, batches, results)
			done(results)
		}()
	})
}

// encode returns a request that is valid until the next call. A batch always gets the same bytes.
func (w *weirSide) encode(batches []*batch) *wire.Produce {
	size := 0
	for _, bt := range batches {
		size += record.HeaderSize + bt.bytes
	}
	w.encoded = slices.Grow(w.encoded[:0], size)
	free := w.encoded
	request := new(wire.Produce)
	for _, bt := range batches {
		data := record.Begin(free)
		for _, r := range bt.runs {
			data = append(data, r.data...)
		}
		data.Seal(bt.producer, bt.sequence, bt.count)
		free = data[len(data):]
		request.Batches = append(request.Batches, wire.ProduceBatch{
			Topic: bt.lane.topic.id, Partition: bt.lane.index, Oldest: bt.oldest, Batch: data,
		})
	}
	return request
}

// weirResults returns a result for each of the n batches of a request.
func weirResults(reply *wire.Produced, err error, n int) []result {
	if err == nil && len(reply.Results) != n {
		err = errcode.New(errcode.Malformed, "the broker answered %d batches with %d results", n, len(reply.Results))
	}
	if err != nil {
		return slices.Repeat([]result{weirFailure(err)}, n)
	}
	results := make([]result, n)
	for i, r := range reply.Results {
		if r.Err != nil {
			results[i] = weirFailure(r.Err)
		}
		results[i].partitions = int(r.Partitions)
	}
	return results
}

func weirFailure(err error) result {
	e := errcode.From(err)
	res := result{outcome: fatal, err: err}
	switch {
	case e.Code == errcode.Unavailable || e.Code == errcode.OutOfOrder:
		res.outcome = again
	case e.Code == errcode.StaleSequence:
		res.outcome = renumber
	case e.Code == errcode.Limit:
		res.outcome = refused
	case e.Code == errcode.UnknownTopic || e.Code == errcode.UnknownPartition:
		res.outcome = topicGone
	case weirTemporary(e) || e.Class == errcode.Unknown:
		res.outcome = blocked
	}
	return res
}

// awaitDisk stands in for Produce.Durable at a broker that does not know it. Such a broker
// answers an offsets request only once all that it has acknowledged is on disk. The request
// must use the link that brought the results, since a broker that has restarted may have lost them.
func awaitDisk(ctx context.Context, link *client.Link, batches []*batch, results []result) {
	synced := map[uint64]error{}
	for i, bt := range batches {
		if results[i].outcome != stored {
			continue
		}
		id := bt.lane.topic.id
		err, asked := synced[id]
		if !asked {
			err = link.Call(ctx, wire.TypeOffsets, &wire.Offsets{Topic: id}, &wire.Ranges{})
			synced[id] = err
		}
		if err != nil {
			results[i] = result{outcome: again, err: err}
		}
	}
}
