package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func numbered(producer int64, sequence int32, count int) []byte {
	return kafkaBatch(values(count, 10), func(b *kmsg.RecordBatch) { b.ProducerID, b.FirstSequence = producer, sequence })
}

func TestProducesAreReadWhileTheDiskStalls(t *testing.T) {
	disk := simfs.New()
	r := newRig(t, broker.Config{Dir: "/data", FS: disk}, nil)
	r.topic("slow")
	fast := r.topic("fast", set(settings.Durability, settings.Fast)).Partitions()[0]
	_, resume := disk.StallSyncs()
	defer resume()

	c := r.dial()
	requests := []kmsg.Request{produceRequest("slow", numbered(7, 0, 2)), produceRequest("slow", numbered(7, 2, 2)), produceRequest("fast", numbered(7, 0, 1))}
	for _, req := range requests {
		c.send(req)
	}
	end := listOffsetsRequest("slow", latest)
	c.send(end)
	eventually(t, "the third request is written", func() bool { return fast.RecordsIn.Load() == 1 })
	resume()
	for i, offset := range []int64{0, 2, 0} { // receive checks their order
		equal(t, "offset", receive[*kmsg.ProduceResponse](c, requests[i]).Topics[0].Partitions[0].BaseOffset, offset)
	}
	equal(t, "end", receive[*kmsg.ListOffsetsResponse](c, end).Topics[0].Partitions[0].Offset, 4)
}

func TestAcksZeroGetsNoReply(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c, req := r.dial(), produceRequest("orders", numbered(-1, 0, 3))
	req.Acks = 0
	c.send(req)
	c.answered++
	equal(t, "the next offset", c.produce("orders", numbered(-1, 0, 1)).BaseOffset, 3)
}

func TestIdempotence(t *testing.T) {
	dir, issued := t.TempDir(), map[int64]bool{}
	var r *rig
	for range 2 {
		if r != nil {
			r.stop()
		}
		r = newRig(t, broker.Config{Dir: dir}, nil)
		for c, n := r.dial(), 0; n < idBlock+1; n++ {
			id := ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{}).ProducerID
			equal(t, "issued before", issued[id] || id < 0, false)
			issued[id] = true
		}
	}
	r.topic("orders")
	c := r.dial()
	equal(t, "first", c.produce("orders", numbered(7, 0, 2)).BaseOffset, 0)
	equal(t, "second", c.produce("orders", numbered(7, 2, 2)).BaseOffset, 2)
	equal(t, "a retry", r.dial().produce("orders", numbered(7, 0, 2)).BaseOffset, 0)
	equal(t, "a hole", c.produce("orders", numbered(7, 5, 1)).ErrorCode, outOfOrderSequenceNumber)
	equal(t, "a sequence that was never stored", c.produce("orders", numbered(7, 1, 1)).ErrorCode, outOfOrderSequenceNumber)
	equal(t, "third", c.produce("orders", numbered(7, 4, 1)).BaseOffset, 4)
}

func TestTransactionsAreRefused(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c, req := r.dial(), produceRequest("orders", numbered(7, 0, 1))
	req.TransactionID = new("x")
	for _, code := range []int16{
		ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorType: 1}).ErrorCode,
		ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{TransactionalID: new("x")}).ErrorCode,
		ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0].ErrorCode,
	} {
		equal(t, "code", code, transactionalIDAuthorizationFailed)
	}
	r.awaitLog("transactions are not supported")
}

func TestAFullTopicKeepsAProducersOrder(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	p := r.topic("orders", set(settings.Capacity, 4), set(settings.WhenFull, settings.Reject)).Partitions()[0]
	c := r.dial()
	equal(t, "filling", c.produce("orders", numbered(-1, 0, 3)).ErrorCode, 0)
	equal(t, "a new producer's first batch", c.produce("orders", numbered(7, 0, 2)).ErrorCode, notEnoughReplicas)
	r.awaitLog("topic full")
	equal(t, "its second, which would fit", c.produce("orders", numbered(7, 2, 1)).ErrorCode, outOfOrderSequenceNumber)
	check(t, r.Seek(t.Context(), "billing", []broker.Move{{Partition: p, From: -1, To: 3}}))
	equal(t, "the first again", c.produce("orders", numbered(7, 0, 2)).BaseOffset, 3)
	equal(t, "the second again", c.produce("orders", numbered(7, 2, 1)).BaseOffset, 5)
	equal(t, "more than the capacity", c.produce("orders", numbered(7, 3, 5)).ErrorCode, notEnoughReplicas)
	check(t, r.Seek(t.Context(), "billing", []broker.Move{{Partition: p, From: -1, To: 6}}))
	equal(t, "the same, with nothing unread", c.produce("orders", numbered(7, 3, 5)).BaseOffset, 6)
}
