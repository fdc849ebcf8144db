package server

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
	"github.com/weirmq/weir/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a broker that serves Weir's protocol.
type site struct {
	*listener.Set
	addr string
}

// serve starts a server with one topic, of one partition.
func serve(t testing.TB, l limits.Limits) (site, *simfs.FS, uint64) {
	disk, quiet := simfs.New(), slog.New(slog.DiscardHandler)
	l.ReserveBytes = 1
	b, err := broker.Open(broker.Config{Dir: "/data", FS: disk, Logger: quiet, Limits: l})
	check(t, err)
	topic, err := b.CreateTopic("t")
	check(t, err)
	s := site{Set: listener.NewSet(listener.Config{Broker: b, Logger: quiet})}
	s.addr, err = Listen(s.Set, "127.0.0.1:0", nil)
	check(t, err)
	t.Cleanup(func() {
		s.Close()
		check(t, b.Close())
	})
	return s, disk, topic.ID
}

// raw is a client with no mind of its own.
type raw struct {
	*net.TCPConn
	t testing.TB
}

func connect(t testing.TB, s site) raw {
	addr, err := net.ResolveTCPAddr("tcp", s.addr)
	check(t, err)
	c, err := net.DialTCP("tcp", nil, addr)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() }) // the test may have closed it
	check(t, c.SetDeadline(time.Now().Add(time.Minute)))
	return raw{c, t}
}

var goodHello = &wire.Hello{Magic: wire.Magic, MinVersion: 1, MaxVersion: 9}

func greet(t testing.TB, s site) raw {
	c := connect(t, s)
	c.send(wire.TypeHello, 1, goodHello)
	c.expect(wire.TypeReply, 1, &wire.Welcome{})
	return c
}

func (c raw) write(b []byte) {
	c.t.Helper()
	_, err := c.Write(b)
	check(c.t, err)
}

func (c raw) send(kind wire.Type, correlation uint32, m wire.Message) {
	c.t.Helper()
	c.write(wire.AppendFrame(nil, kind, correlation, m))
}

func (c raw) next() (wire.Header, []byte) {
	c.t.Helper()
	head := make([]byte, wire.HeaderSize)
	_, err := io.ReadFull(c, head)
	check(c.t, err)
	h := wire.ParseHeader(head)
	body := make([]byte, h.Length)
	_, err = io.ReadFull(c, body)
	check(c.t, err)
	return h, body
}

func (c raw) expect(kind wire.Type, correlation uint32, m wire.Message) {
	c.t.Helper()
	h, body := c.next()
	if h.Type != kind || h.Correlation != correlation {
		c.t.Fatalf("got %+v %q, want type %#x for %d", h, body, kind, correlation)
	}
	check(c.t, wire.Decode(body, m))
}

func (c raw) expectError(correlation uint32, code errcode.Code, words string) {
	c.t.Helper()
	var f wire.Failure
	c.expect(wire.TypeError, correlation, &f)
	if f.Err.Code != code || !strings.Contains(f.Err.Message, words) {
		c.t.Fatalf("got %v: %v; want %v with %q", f.Err.Code, f.Err, code, words)
	}
}

func (c raw) ping() {
	c.t.Helper()
	c.send(wire.TypeHeartbeat, 999, &wire.Empty{})
	c.expect(wire.TypeReply, 999, &wire.Empty{})
}

func produceOf(topic uint64, size int) *wire.Produce {
	b := record.Begin(nil).Append(&record.Record{Value: make([]byte, size)})
	b.Seal(0, 0, 1)
	return &wire.Produce{Batches: []wire.ProduceBatch{{Topic: topic, Batch: b}}}
}

func fetchOf(topic uint64, offset int64) *wire.Fetch {
	return &wire.Fetch{WaitMs: 60_000, From: []wire.FetchFrom{{Topic: topic, Offset: offset}}, Watch: []wire.FetchWatch{{Topic: topic, Partitions: 1}}}
}

func TestBadOpeningsAreToldWhy(t *testing.T) {
	s, _, _ := serve(t, limits.Limits{})
	for words, opening := range map[string][]byte{
		"begins with a hello": []byte("GET / HTTP/1.1\r\nHost: x\r\n\r\n"),
		"does not use TLS":    {0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc},
		`begins with "WEIR"`:  wire.AppendFrame(nil, wire.TypeHello, 1, &wire.Hello{Magic: "nope"}),
		"cut short":           wire.AppendFrame(nil, wire.TypeHello, 1, &wire.Empty{}),
	} {
		c := connect(t, s)
		c.write(opening)
		c.expectError(0, errcode.Malformed, words)
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: then %v", words, err)
		}
	}
	c := connect(t, s)
	c.send(wire.TypeHello, 1, &wire.Hello{Magic: wire.Magic, MinVersion: 2, MaxVersion: 3})
	c.expectError(0, errcode.Unsupported, "versions 2 to 3")
}

func TestBadRequestsCostOnlyThemselves(t *testing.T) {
	s, _, topic := serve(t, limits.Limits{RecordBytes: 100})
	c := greet(t, s)
	c.send(99, 2, &wire.Empty{})
	c.expectError(2, errcode.Unsupported, "type 99")
	c.send(wire.TypeProduce, 3, &wire.Empty{})
	c.expectError(3, errcode.Malformed, "frame")
	c.send(wire.TypeCommit, 4, &wire.Commit{})
	c.expectError(4, errcode.Invalid, "not joined")

	var mixed wire.Produce
	for _, size := range []int{1, 101, 1, 1, 1} {
		mixed.Batches = append(mixed.Batches, produceOf(topic, size).Batches...)
	}
	mixed.Batches[0].Batch[0]++
	mixed.Batches[2].Topic++
	mixed.Batches[3].Partition++
	c.send(wire.TypeProduce, 5, &mixed)
	var got wire.Produced
	c.expect(wire.TypeReply, 5, &got)
	for i, want := range []errcode.Code{errcode.Malformed, errcode.Limit, errcode.UnknownTopic, errcode.UnknownPartition} {
		if err := got.Results[i].Err; err == nil || err.Code != want {
			t.Errorf("batch %d: %v, want %v", i, err, want)
		}
	}
	if last := got.Results[4]; last != (wire.ProduceResult{Partitions: 1}) {
		t.Errorf("the good batch: %+v", last)
	}
	c.write([]byte{0xff, 0xff, 0xff, 0xff, byte(wire.TypeProduce), 0, 0, 0, 6})
	c.expectError(0, errcode.Limit, "4294967295 bytes")
}

func TestRepliesOvertakeAStalledDisk(t *testing.T) {
	s, disk, topic := serve(t, limits.Limits{})
	c := greet(t, s)
	_, release := disk.StallSyncs()
	for i := range uint32(20) {
		c.send(wire.TypeProduce, 10+i, produceOf(topic, 10))
	}
	c.ping()
	release()
	for range 20 {
		var got wire.Produced
		h, body := c.next()
		check(t, wire.Decode(body, &got))
		if got.Results[0].Offset != int64(h.Correlation-10) {
			t.Fatalf("request %d was stored at %+v", h.Correlation, got)
		}
	}
}

func TestWhatEndsAFetchsWait(t *testing.T) {
	s, _, topic := serve(t, limits.Limits{})
	consumer, producer := greet(t, s), greet(t, s)
	var part wire.FetchPart
	var end wire.Fetched
	consumer.send(wire.TypeFetch, 2, fetchOf(topic, 0))
	consumer.send(wire.TypeFetch, 3, fetchOf(topic, 0))
	consumer.expect(wire.TypeReply, 2, &end) // a newer fetch

	producer.send(wire.TypeProduce, 2, produceOf(topic, 1<<20))
	consumer.expect(wire.TypePart, 3, &part) // a record, though it is over the fetch's limit
	if b, rest, err := record.Split(part.Batches); err != nil || len(rest) > 0 || b.Count() != 1 || part.End != 1 {
		t.Fatalf("got %d bytes to %d, %v", len(part.Batches), part.End, err)
	}
	consumer.expect(wire.TypeReply, 3, &end)

	consumer.send(wire.TypeFetch, 4, fetchOf(topic, 1))
	_, err := s.Broker.AlterTopic("t", settings.Value{Name: settings.Partitions, Value: 2})
	check(t, err)
	consumer.expect(wire.TypeReply, 4, &end)
	if !end.Changed { // growth
		t.Fatal("the fetch did not say that the topic has grown")
	}
}

func TestCloseAnswersWhatIsInFlight(t *testing.T) {
	s, _, topic := serve(t, limits.Limits{})
	_, err := s.Broker.AlterTopic("t", settings.Value{Name: settings.Durability, Value: settings.Interval}, settings.Value{Name: settings.SyncIntervalMs, Value: 60_000})
	check(t, err)
	c := greet(t, s)
	c.send(wire.TypeProduce, 2, produceOf(topic, 10))
	c.ping()
	s.Close()
	var got wire.Produced
	c.expect(wire.TypeReply, 2, &got)
	if got.Results[0].Err != nil {
		t.Fatal(got.Results[0].Err)
	}
}

func TestConnectionsAreLimited(t *testing.T) {
	s, _, _ := serve(t, limits.Limits{Connections: 1})
	first, second := greet(t, s), connect(t, s)
	second.send(wire.TypeHello, 1, goodHello)
	second.expectError(0, errcode.Unavailable, "max-connections")
	first.ping()
}

func TestPortInUse(t *testing.T) {
	s, _, _ := serve(t, limits.Limits{})
	if _, err := Listen(s.Set, s.addr, nil); err == nil || !strings.Contains(err.Error(), s.addr) {
		t.Fatalf("got %v", err)
	}
}

// FuzzRequests sends one request of any type and body, after which the connection must still answer.
func FuzzRequests(f *testing.F) {
	f.Add(uint8(wire.TypeProduce), wire.Append(nil, produceOf(1, 10)))
	f.Add(uint8(wire.TypeJoin), wire.Append(nil, &wire.Join{Group: "g", Topics: []string{"t"}}))
	f.Add(uint8(wire.TypeSeek), wire.Append(nil, &wire.Seek{Group: "g", Topic: "t"}))
	f.Add(uint8(wire.TypeAlterTopic), wire.Append(nil, &wire.ChangeTopic{Name: "t", Settings: settings.Default().Values()}))
	f.Fuzz(func(t *testing.T, kind uint8, body []byte) {
		s, _, _ := serve(t, limits.Limits{Partitions: 10})
		c := greet(t, s)
		c.write(append(wire.AppendFrameHead(nil, wire.Type(kind), 2, &wire.Empty{}, len(body)), body...))
		c.send(wire.TypeHeartbeat, 3, &wire.Empty{})
		for h, _ := c.next(); h.Correlation != 3; h, _ = c.next() {
			if h.Correlation != 2 {
				t.Fatalf("got %+v", h)
			}
		}
		check(t, errors.Join(c.SetLinger(0), c.Close())) // leaves no port in TIME_WAIT
	})
}
