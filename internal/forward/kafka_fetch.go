package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/record"
)

const (
	readCommitted = 1 // the isolation level, on the wire

	// pollRecords is how many of the records that franz-go has fetched are taken at once.
	pollRecords = 2000
	// fetchMemory is about what one fetch may take, once it is inflated and decoded.
	fetchMemory = 4 << 20
	// decodedBytes is about what franz-go keeps for each record, beyond its bytes.
	decodedBytes = 200
	// leastKafkaFetch is also the first, before anything is known of the records.
	leastKafkaFetch = 64 << 10
)

func (m *kafkaMember) fetchOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // so that a track passes the marker that ends a transaction
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(leastKafkaFetch),
		kgo.FetchMaxWait(longestPause), // a broker with nothing to send holds one of the two fetches
		kgo.MaxConcurrentFetches(2),
		kgo.WithHooks(&m.sizer),
	}
}

// A fetchSizer chooses the size of fetches, from how much their records grow in memory.
type fetchSizer struct{ fetched, decoded atomic.Int64 }

func (s *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	s.fetched.Add(int64(batch.CompressedBytes))
	s.decoded.Add(int64(batch.UncompressedBytes + decodedBytes*batch.NumRecords))
}

func (s *fetchSizer) adjust(client *kgo.Client) {
	fetched := s.fetched.Swap(0)
	decoded := s.decoded.Swap(0)
	if fetched > 0 && decoded > 0 {
		size := int32(min(max(fetchMemory*fetched/decoded, leastKafkaFetch), mostFetched))
		client.UpdateFetchMaxBytes(size, size)
	}
}

// pollLoop reads records into the backlog, until ctx ends or a partition cannot be read.
func (m *kafkaMember) pollLoop(ctx context.Context) error {
	b := m.backlog
	full := func(r *route) bool { return b.room(r) < leastPace }
	for {
		// franz-go chooses the topics of a poll, so each must have room.
		if err := b.await(ctx, func() bool { return !b.stopping && !slices.ContainsFunc(b.routes, full) }); err != nil {
			return err
		}
		fetches := m.client.PollRecords(ctx, pollRecords)
		fetches.EachPartition(m.queue)
		m.client.AllowRebalance()
		m.sizer.adjust(m.client)
		for _, failure := range fetches.Errors() {
			if err := m.judge(failure); err != nil {
				return err
			}
		}
	}
}

// queue adds what was polled of one partition to the backlog.
func (m *kafkaMember) queue(polled kgo.FetchTopicPartition) {
	b := m.backlog
	var t *track
	b.look(func() { t = b.tracks[partition{polled.Topic, polled.Partition}] })
	if t == nil || len(polled.Records) == 0 {
		return
	}
	builder := runBuilder{track: t}
	var rec record.Record
	for _, r := range polled.Records {
		if r.Offset < t.stop && !r.Attrs.IsControl() {
			builder.add(r.Offset, fromKafka(r, &rec))
		}
	}
	next := polled.Records[len(polled.Records)-1].Offset + 1
	if next >= t.stop {
		m.client.PauseFetchPartitions(map[string][]int32{t.topic: {t.index}})
	}
	b.update(func() {
		if t.reading && t.next < t.stop {
			b.add(t, builder.finish(), min(next, t.stop))
		}
	})
}

// judge returns an error if a failure to fetch should stop the forwarder.
func (m *kafkaMember) judge(failure kgo.FetchError) error {
	err := failure.Err
	if errors.As(err, new(*kgo.ErrGroupSession)) {
		if groupTemporary(err) {
			return nil
		}
		return fmt.Errorf("group %q: %w", m.side.config.Group, err)
	}
	err = fmt.Errorf("topic %q partition %d: %w", failure.Topic, failure.Partition, err)
	switch {
	case isAny(err, context.Canceled, io.EOF, kgo.ErrClientClosed) || errors.As(err, new(net.Error)): // connect tells of the link
	case !kafkaTemporary(err) || errors.Is(err, kerr.UnknownTopicID):
		return err
	case err.Error() != m.lastProblem:
		m.lastProblem = err.Error()
		m.backlog.note.printf("warning: the source: %v", err)
	}
	return nil
}

// fromKafka fills in rec, whose list of headers it reuses, and returns it.
func fromKafka(r *kgo.Record, rec *record.Record) *record.Record {
	const noTimestamp = -1
	rec.Key = r.Key
	rec.Value = r.Value
	rec.Time = kafkaMillis(r.Timestamp)
	rec.HasTime = rec.Time != noTimestamp
	rec.Headers = rec.Headers[:0]
	for _, h := range r.Headers {
		rec.Headers = append(rec.Headers, record.Header{Name: []byte(h.Key), Value: h.Value})
	}
	return rec
}

// kafkaMillis returns the timestamp that Kafka sent. franz-go multiplies that by a million,
// which overflows past the year 2262, as it does for a producer that counts microseconds.
// A million is 15625 << 6, and 15625 has an inverse modulo 1<<64, so the product can be undone.
func kafkaMillis(t time.Time) int64 {
	const inverse = 0x790fb65668c26139
	return t.UnixNano() * inverse >> 6
}

func (k *kafkaSide) scan(ctx context.Context, p partition, e extent, visit func(int64, *record.Record)) error {
	var rec record.Record
	for e.start < e.end {
		var records []*kgo.Record
		var next int64
		err := persist(ctx, kafkaTemporary, func() (err error) {
			records, next, err = k.fetchOne(ctx, p, e.start)
			return err
		})
		if err != nil || next <= e.start {
			return err
		}
		for _, r := range records {
			if r.Offset < e.end {
				visit(r.Offset, fromKafka(r, &rec))
			}
		}
		e.start = next
	}
	return nil
}

// fetchOne fetches committed records from one partition, and returns the offset that follows them.
func (k *kafkaSide) fetchOne(ctx context.Context, p partition, offset int64) (records []*kgo.Record, next int64, err error) {
	topic, _, err := k.metadata(ctx, p.topic, false)
	if err != nil {
		return nil, 0, err
	}
	at := slices.IndexFunc(topic.Partitions, func(tp kmsg.MetadataResponseTopicPartition) bool { return tp.Partition == p.index })
	if at < 0 || topic.Partitions[at].Leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition = p.index
	from.FetchOffset = offset
	from.PartitionMaxBytes = scanBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel = readCommitted
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	resp, err := req.RequestWith(ctx, k.client.Broker(int(topic.Partitions[at].Leader)))
	if err != nil {
		return nil, 0, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, offset, kerr.ErrorForCode(resp.ErrorCode)
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: p.topic, Partition: p.index}
	fetched, next := kgo.ProcessFetchPartition(options, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched.Records, next, fetched.Err
}
