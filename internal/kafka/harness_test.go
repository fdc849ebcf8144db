package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// These tests speak the protocol by hand. Those with real clients are in compat/.

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rig is a broker with a Kafka listener.
type rig struct {
	*broker.Broker
	t         testing.TB
	listeners *listener.Set
	addr      string
	stop      func()

	mu  sync.Mutex
	log bytes.Buffer
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) countInLog(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.log.String(), text)
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, "the log says "+text, func() bool { return r.countInLog(text) > 0 })
}

func newRig(t testing.TB, cfg broker.Config, tokens *access.Tokens) *rig {
	r := &rig{t: t}
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	if cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	var err error
	r.Broker, err = broker.Open(cfg)
	check(t, err)
	r.listeners = listener.NewSet(listener.Config{Broker: r.Broker, Logger: cfg.Logger, Tokens: tokens})
	r.stop = sync.OnceFunc(func() {
		r.listeners.Close()
		check(t, r.Close())
	})
	t.Cleanup(r.stop)
	r.addr, err = Listen(r.listeners, "127.0.0.1:0", "")
	check(t, err)
	return r
}

func set(name string, value int64) settings.Value { return settings.Value{Name: name, Value: value} }

func (r *rig) topic(name string, changes ...settings.Value) *broker.Topic {
	t, err := r.CreateTopic(name, changes...)
	check(r.t, err)
	return t
}

// client is a connection that asks in the newest version served.
type client struct {
	net.Conn
	t              testing.TB
	sent, answered int32
}

func (r *rig) dial() *client {
	conn, err := net.Dial("tcp", r.addr)
	check(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() }) // a test may have closed it
	check(r.t, conn.SetDeadline(time.Now().Add(patience)))
	return &client{Conn: conn, t: r.t}
}

func frame(req kmsg.Request, correlation int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlation)
}

func (c *client) write(data []byte) {
	c.t.Helper()
	_, err := c.Write(data)
	check(c.t, err)
}

func (c *client) send(req kmsg.Request) {
	c.t.Helper()
	req.SetVersion(apis[kmsg.Key(req.Key())].max)
	c.sent++
	c.write(frame(req, c.sent))
}

func (c *client) readFrame() []byte {
	c.t.Helper()
	var size uint32
	check(c.t, binary.Read(c, be, &size))
	data := make([]byte, size)
	_, err := io.ReadFull(c, data)
	check(c.t, err)
	return data
}

func receive[R kmsg.Response](c *client, req kmsg.Request) R {
	c.t.Helper()
	data, resp := c.readFrame(), req.ResponseKind()
	c.answered++
	equal(c.t, "correlation", int32(be.Uint32(data)), c.answered)
	check(c.t, resp.ReadFrom(data[4:]))
	return resp.(R)
}

func ask[R kmsg.Response](c *client, req kmsg.Request) R {
	c.t.Helper()
	c.send(req)
	return receive[R](c, req)
}

// awaitClose fails if the broker sends anything, or does not close.
func (c *client) awaitClose() {
	c.t.Helper()
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

// kafkaBatch encodes records with kmsg, not with the code under test.
func kafkaBatch(records []kmsg.Record, edits ...func(*kmsg.RecordBatch)) []byte {
	b := kmsg.RecordBatch{Magic: 2, ProducerID: -1, FirstTimestamp: 1e12, NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1)}
	for i, r := range records {
		r.OffsetDelta = int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	for _, edit := range edits {
		edit(&b)
	}
	return reseal(b.AppendTo(nil))
}

func reseal(batch []byte) []byte {
	if len(batch) >= headerSize {
		be.PutUint32(batch[atLength:], uint32(len(batch)-12))
		be.PutUint32(batch[atCRC:], record.Checksum(0, batch[atAttributes:]))
	}
	return batch
}

func values(count, size int) []kmsg.Record {
	records := make([]kmsg.Record, count)
	for i := range records {
		records[i].Value = bytes.Repeat([]byte{byte(i)}, size)
	}
	return records
}

// decode returns the records of a run of batches, with their offsets, and whole times as TimestampDelta64.
func decode(t testing.TB, data []byte) (records []kmsg.Record, offsets []int64) {
	t.Helper()
	for len(data) > 0 {
		var b kmsg.RecordBatch
		size := 12 + be.Uint32(data[8:])
		check(t, b.ReadFrom(data[:size]))
		equal(t, "checksum", uint32(b.CRC), record.Checksum(0, data[21:size]))
		equal(t, "last offset delta", b.LastOffsetDelta, b.NumRecords-1)
		for range b.NumRecords {
			var r kmsg.Record
			length, n := binary.Varint(b.Records)
			check(t, r.ReadFrom(b.Records[:n+int(length)]))
			b.Records, r.TimestampDelta64 = b.Records[n+int(length):], b.FirstTimestamp+r.TimestampDelta64
			records, offsets = append(records, r), append(offsets, b.FirstOffset+int64(r.OffsetDelta))
		}
		equal(t, "bytes after the last record", len(b.Records), 0)
		data = data[size:]
	}
	return records, offsets
}

func produceRequest(topic string, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}}
}

func (c *client) produce(topic string, batch []byte) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.ProduceResponse](c, produceRequest(topic, batch)).Topics[0].Partitions[0]
}

func fetchRequest(topic string, offset int64, maxBytes int32) *kmsg.FetchRequest {
	return &kmsg.FetchRequest{MaxBytes: 50 << 20, Topics: []kmsg.FetchRequestTopic{{
		Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: offset, PartitionMaxBytes: maxBytes}},
	}}}
}

func (c *client) fetch(topic string, offset int64, maxBytes int32) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.FetchResponse](c, fetchRequest(topic, offset, maxBytes)).Topics[0].Partitions[0]
}

func joinRequest(id, topic string, owned ...int32) *kmsg.JoinGroupRequest {
	offer := kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{topic}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: topic, Partitions: owned}}}
	return &kmsg.JoinGroupRequest{
		Group: "billing", MemberID: id, SessionTimeoutMillis: 600_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: offer.AppendTo(nil)}},
	}
}

func commitRequest(id string, generation int32, topic string, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: "billing", MemberID: id, Generation: generation, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}

func offsetFetchRequest(topic string) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: "billing", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
}

func listOffsetsRequest(topic string, time int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: time}}}}}
}

func metadataRequest(topic string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
}

func createRequest(topic string, partitions int32, replicas int16, configs ...string) *kmsg.CreateTopicsRequest {
	t := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{t}}
}
