package client

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weirmq/weir/internal/limits"
)

// maxBatchBytes is the size of a full batch, unless the topic needs smaller ones.
const maxBatchBytes = 512 << 10

// A topicQueue holds the records that are on their way to one topic. The
// producer's mutex guards it.
type topicQueue struct {
	Topic
	producerID uint64
	partitions []*partitionQueue
	sticky     int  // the partition for records with no key, until its batch closes
	inFlight   int  // batches, in all partitions
	stale      bool // the broker disagrees with Topic, so send nothing until it is looked up again

	batchBytes   int // the most in a batch
	batchRecords int // the most in a batch
}

func newTopicQueue(topic Topic) *topicQueue {
	s := topic.Settings
	tq := &topicQueue{Topic: topic, producerID: rand.Uint64() | 1<<63} //nolint:gosec // it need only be unique

	// Retention removes whole segments, so a batch must not be what sizes them.
	bytes := min(maxBatchBytes, s.SegmentBytes)
	if s.RetentionBytes > 0 {
		bytes = min(bytes, max(s.RetentionBytes/s.Partitions/16, 4<<10))
	}
	tq.batchBytes = int(bytes)

	tq.batchRecords = math.MaxInt32
	if s.Capacity > 0 {
		tq.batchRecords = int(min(s.Capacity, math.MaxInt32))
	}
	// A batch waits until all of it fits, and must not need the topic to be empty.
	if s.Rejects() {
		tq.batchRecords = max(1, tq.batchRecords/8)
	}

	tq.grow(int(s.Partitions))
	tq.sticky = rand.N(len(tq.partitions)) //nolint:gosec // so that short-lived producers spread out too
	return tq
}

// grow adds queues until there is one for each partition.
func (tq *topicQueue) grow(partitions int) {
	for len(tq.partitions) < min(partitions, limits.ListLength) {
		pq := &partitionQueue{topic: tq, partition: len(tq.partitions)}
		pq.batches = pq.batchRoom[:0]
		tq.partitions = append(tq.partitions, pq)
	}
}

func (tq *topicQueue) empty() bool {
	return !slices.ContainsFunc(tq.partitions, func(pq *partitionQueue) bool { return len(pq.batches) > 0 })
}

// lastErr returns an error that holds some of the topic's records back, or nil.
func (tq *topicQueue) lastErr() error {
	for _, pq := range tq.partitions {
		if pq.lastErr != nil && len(pq.batches) > 0 {
			return pq.lastErr
		}
	}
	return nil
}

// failTopic fails all of a topic's batches that are not in flight.
func (p *producer) failTopic(tq *topicQueue, err error) {
	for _, pq := range tq.partitions {
		p.failBatches(pq, err, func(*batch) bool { return true })
	}
}
