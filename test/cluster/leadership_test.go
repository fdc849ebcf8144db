//go:build unix

package cluster

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

// What clients see at the beginning and the end of a leadership, a frame at a time.

func (s *site) connect(addr string) net.Conn {
	s.Helper()
	c, err := net.Dial("tcp", addr)
	s.must(err)
	deadline, _ := s.ctx.Deadline()
	s.must(c.SetDeadline(deadline))
	s.Cleanup(func() { s.must(c.Close()) })
	return c
}

func (s *site) greet(n *node) bare.Conn {
	s.Helper()
	c, err := bare.Greet(n.addr, "")
	s.must(err)
	s.Cleanup(func() { s.must(c.Close()) })
	return c
}

func kafkaFrame(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

// kafkaProduce is a request with one batch of producer 7, whose one record is numbered(sequence).
func kafkaProduce(topic string, sequence int32) []byte {
	r := kmsg.Record{Value: numbered(int(sequence))}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	b := kmsg.RecordBatch{Magic: 2, ProducerID: 7, FirstSequence: sequence, NumRecords: 1, Records: r.AppendTo(nil)}
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(record.Checksum(0, b.AppendTo(nil)[21:]))
	return kafkaFrame(&kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b.AppendTo(nil)}}},
	}})
}

// skipKafkaReply reads one reply.
func skipKafkaReply(c net.Conn) error {
	var size [4]byte
	if _, err := io.ReadFull(c, size[:]); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, c, int64(size[2])<<8|int64(size[3]))
	return err
}

// A leader whose followers have gone silent may have a successor. An error would say that a produce
// was not stored, and an end or a "not found" may be out of date. So it must say nothing at all.
func TestALeaderThatIsCutOffClosesItsConnectionsAndAnswersNothing(t *testing.T) {
	s := threeNodes(t)
	s.fill(s.dial(s.list()), "orders", 0, 10)
	leader, followers := s.roles()
	topic, err := s.greet(leader).TopicID("orders")
	s.must(err)
	batch := record.Begin(nil).Append(&record.Record{Value: []byte("in flight")})
	batch.Seal(0, 0, 1)

	type question struct {
		net.Conn
		request []byte
	}
	native := func(kind wire.Type, request wire.Message) question {
		return question{s.greet(leader), wire.AppendFrame(nil, kind, 2, request)}
	}
	kafka := func(request []byte) question {
		c := s.connect(leader.kafka)
		_, err := c.Write(kafkaFrame(&kmsg.ApiVersionsRequest{}))
		s.must(errors.Join(err, skipKafkaReply(c)))
		return question{c, request}
	}
	web := func(request string) question {
		return question{s.connect(leader.http), fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: weir\r\nContent-Length: 0\r\n\r\n", request)}
	}
	questions := map[string]question{
		"a produce":              native(wire.TypeProduce, &wire.Produce{Batches: []wire.ProduceBatch{{Topic: topic, Batch: batch}}}),
		"a produce to no topic":  native(wire.TypeProduce, &wire.Produce{Batches: []wire.ProduceBatch{{Topic: topic + 1, Batch: batch}}}),
		"an end":                 native(wire.TypeOffsets, &wire.Offsets{Topic: topic}),
		"a missing topic":        native(wire.TypeMetadata, &wire.Metadata{Names: []string{"missing"}}),
		"a fetch past the end":   native(wire.TypeFetch, &wire.Fetch{From: []wire.FetchFrom{{Topic: topic, Offset: 11}}}),
		"a grant":                native(wire.TypeJoin, &wire.Join{Group: "billing", Topics: []string{"orders"}}),
		"a new topic":            native(wire.TypeCreateTopic, &wire.ChangeTopic{Name: "new"}),
		"a backup":               native(wire.TypeBackup, &wire.Empty{}),
		"Kafka's produce":        kafka(kafkaProduce("orders", 0)),
		"Kafka's missing topic":  kafka(kafkaProduce("missing", 0)),
		"Kafka's list of topics": kafka(kafkaFrame(&kmsg.MetadataRequest{Version: 4})),
		"HTTP's publish":         web("POST /v1/topics/orders/records"),
		"HTTP's missing topic":   web("GET /v1/topics/missing/records"),
	}
	s.freeze(followers...)
	for _, q := range questions {
		_, _ = q.Write(q.request) // on a slow machine the leadership may have ended already
	}
	for name, q := range questions {
		answer, err := io.ReadAll(q)
		if strings.HasPrefix(name, "HTTP") && strings.Contains(string(answer), "knows of no leader") {
			continue // the node accepted the connection only after its leadership had ended
		}
		if len(answer) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("%s got %q, %v", name, answer, err)
		}
	}
}

// A log lets a Kafka producer that it does not know begin at any sequence. So a node must never
// refuse the first batch on a connection for want of a leadership, and then take the second.
func TestAKafkaProducersSecondBatchDoesNotOvertakeOneSentBeforeALeadership(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.create(client, "orders")
	leader, followers := s.roles()
	thaw := s.freeze(followers...)
	s.eventually("the leadership to end", func() bool { return strings.Contains(leader.log.String(), "another node may lead") })

	refused := s.connect(leader.kafka)
	_, err := refused.Write(kafkaProduce("orders", 0))
	s.must(err)
	if skipKafkaReply(refused) == nil {
		t.Fatal("a node with no leader answered a produce, and kept the connection")
	}
	held := s.connect(leader.kafka)
	_, err = held.Write(kafkaProduce("orders", 0))
	s.must(err)
	thaw()
	s.roles()

	_, _ = refused.Write(kafkaProduce("orders", 1)) // each of these fails if the node has closed the connection
	_, _ = held.Write(kafkaProduce("orders", 1))
	for errors.Join(skipKafkaReply(held), skipKafkaReply(held)) != nil { // as a producer does, it sends both again
		held = s.connect(leader.kafka)
		_, err = held.Write(append(kafkaProduce("orders", 0), kafkaProduce("orders", 1)...))
		s.must(errors.Join(err, s.ctx.Err()))
	}
	s.holds(client, "orders", 0, 2)
}
