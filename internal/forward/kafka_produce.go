package forward

// Producing to Kafka.
//
// franz-go numbers the records, and sends them again for as long as that takes. When
// Kafka refuses a batch, franz-go fails the records behind it too, but not those that it
// is given later, which would overtake them. So records go in rounds: all of a round is
// buffered, then sent, then answered, before the next round begins.
//
// franz-go may begin to send a round that is only half buffered, even with manual flushing.
// So no answer is read while a round is being buffered, and a topic is looked up first,
// since franz-go would otherwise buffer its records later, on another goroutine.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

const (
	// roundRecords bounds a round's memory, since franz-go keeps about 200 bytes for each record.
	roundRecords = 20_000
	// guessedBatchBytes fits Kafka's default max.message.bytes, for a topic whose own is not known.
	guessedBatchBytes = 800 << 10
	// kafkaBatchCeiling has room for the largest record that Weir can hold.
	kafkaBatchCeiling = limits.FrameCeiling
	// Kafka's framing takes at most this much of a batch of one record, and this much more for each header.
	kafkaFraming, kafkaHeaderFraming = 96, 8
)

func (k *kafkaSide) producerOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ManualFlushing(),
		kgo.WithHooks(&k.buffering),
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytesFn(k.maxBatchBytes),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(k.partitioner)),
	}
}

// A bufferingLock is held while a round is given to franz-go.
type bufferingLock struct{ sync.Mutex }

// OnBrokerRead is called by franz-go when it has read an answer, before it acts on that.
func (l *bufferingLock) OnBrokerRead(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	l.Lock()
	defer l.Unlock()
}

// prepareProducer sets a topic's bounds from its max.message.bytes, which is 0 if unknown.
func (k *kafkaSide) prepareProducer(topic *topicInfo, maxMessageBytes int) {
	const least = 512 // that franz-go accepts
	limit := min(max(maxMessageBytes, least), kafkaBatchCeiling)
	if maxMessageBytes == 0 { // the cluster will have to judge each batch
		limit = kafkaBatchCeiling
		topic.batchBytes = guessedBatchBytes
	}
	topic.recordBytes = limit - kafkaFraming

	k.mu.Lock()
	defer k.mu.Unlock()
	k.batchBytes[topic.name] = limit
	delete(k.partitions, topic.name)
}

func (k *kafkaSide) maxBatchBytes(topic string) int32 {
	k.mu.Lock()
	defer k.mu.Unlock()
	if limit, ok := k.batchBytes[topic]; ok {
		return int32(limit)
	}
	return kafkaBatchCeiling
}

// partitioner leaves each record where it is, and notes how many partitions its topic has.
func (k *kafkaSide) partitioner(topic string) func(*kgo.Record, int) int {
	return func(r *kgo.Record, partitions int) int {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.partitions[topic] = partitions
		return int(r.Partition)
	}
}

func (k *kafkaSide) ready(ctx context.Context) (sendLimits, error) {
	return sendLimits{requests: 1, records: roundRecords}, ctx.Err()
}

func (k *kafkaSide) check(topic topicInfo, size recordSize) error {
	room := topic.recordBytes - kafkaHeaderFraming*size.headers
	switch {
	case size.bytes > room:
		return fmt.Errorf("a record of %d bytes is over the %d that the topic's max.message.bytes leaves for it", size.bytes, room)
	case size.farTime:
		return errors.New("a record's time must be between the years 1678 and 2262 to go to Kafka")
	}
	return nil
}

// A kafkaBatch is the outcome so far of one batch in a round. franz-go reports on a
// partition's records in order, one at a time.
type kafkaBatch struct {
	stored int // records, before the first that failed
	err    error
}

// lookUpTopic returns once franz-go knows a topic's partitions, or has given up on the topic. Only
// a record makes it look, so it is given one for a partition that no topic has.
func (k *kafkaSide) lookUpTopic(ctx context.Context, topic string) error {
	k.mu.Lock()
	known := k.partitions[topic] > 0
	k.mu.Unlock()
	if known {
		return nil
	}
	refused := make(chan error, 1)
	k.client.Produce(context.Background(), &kgo.Record{Topic: topic, Partition: -1}, func(_ *kgo.Record, err error) { refused <- err })
	if err := k.flush(ctx); err != nil {
		return err
	}
	err := <-refused
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.partitions[topic] > 0 {
		return nil
	}
	return err
}

func (k *kafkaSide) send(ctx context.Context, batches []*batch, done func([]result)) {
	var unanswered sync.WaitGroup
	outcomes := make([]kafkaBatch, len(batches))
	missing := map[string]error{}
	for i, bt := range batches {
		topic := bt.lane.topic.name
		if missing[topic] == nil {
			missing[topic] = k.lookUpTopic(ctx, topic)
		}
		outcomes[i].err = missing[topic]
	}
	k.buffering.Lock()
	for i, bt := range batches {
		outcome := &outcomes[i]
		if outcome.err != nil {
			continue
		}
		promise := func(_ *kgo.Record, err error) {
			switch {
			case outcome.err != nil:
			case err != nil:
				outcome.err = err
			default:
				outcome.stored++
			}
			unanswered.Done()
		}
		unanswered.Add(bt.count)
		for _, r := range bt.runs {
			for _, rec := range r.records() {
				k.client.Produce(context.Background(), toKafka(rec, bt.lane), promise)
			}
		}
	}

	k.buffering.Unlock()

	results := make([]result, len(batches))
	if err := cmp.Or(ctx.Err(), k.flush(ctx)); err != nil {
		for i := range results {
			results[i] = result{outcome: fatal, err: err}
		}
		done(results)
		return
	}
	unanswered.Wait()
	for i, bt := range batches {
		results[i] = k.judge(bt.lane.topic.name, outcomes[i])
	}
	done(results)
}

// flush sends a round, and returns when all of it is answered. franz-go waits in silence
// for a cluster that is there but takes nothing, so flush tells the operator of that.
func (k *kafkaSide) flush(ctx context.Context) error {
	told := make(chan bool, 1)
	timer := time.AfterFunc(3*k.config.Silence, func() {
		tell := !k.outage.begun()
		if tell {
			k.outage.note.printf("waiting for the %s to take records: it is slow, or full, or lacks replicas", k.outage.role)
		}
		told <- tell
	})
	err := k.client.Flush(ctx)
	if !timer.Stop() && <-told && err == nil {
		k.outage.note.printf("the %s has taken the records", k.outage.role)
	}
	return err
}

func toKafka(rec *record.Record, l *lane) *kgo.Record {
	r := &kgo.Record{Topic: l.topic.name, Partition: l.index, Key: rec.Key, Value: rec.Value}
	if rec.HasTime {
		r.Timestamp = time.UnixMilli(rec.Time)
	}
	for _, h := range rec.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Name), Value: h.Value})
	}
	return r
}

func (k *kafkaSide) forgetTopic(topic string) {
	k.client.PurgeTopicsFromProducing(topic)
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.partitions, topic)
}

func (k *kafkaSide) judge(topic string, b kafkaBatch) result {
	k.mu.Lock()
	res := result{err: b.err, prefix: b.stored, partitions: k.partitions[topic]}
	k.mu.Unlock()
	switch {
	case b.err == nil:
		res.prefix = 0
	case isAny(b.err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage, kerr.PolicyViolation):
		res.outcome = refused
	case isAny(b.err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
		k.forgetTopic(topic)
		res.outcome = topicGone
	case kafkaTemporary(b.err):
		k.client.ForceMetadataRefresh()
		res.outcome = blocked
	default:
		res.outcome = fatal
	}
	return res
}
