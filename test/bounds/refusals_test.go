package bounds

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

// These tests go to a limit and one step past it, with no client to check them first.
// Where a size is declared, they send no more than that, so the refusal cannot have waited for the rest.

// withTopic starts a broker that has the topic "t".
func withTopic(t *testing.T) *site {
	s := start(t, embedded.Config{})
	_, err := s.client.CreateTopic(t.Context(), "t")
	s.must(err)
	return s
}

func (s *site) greet() bare.Conn {
	c := s.dial("Addr")
	s.must(c.Call(wire.TypeHello, hello(""), &wire.Welcome{}))
	return c
}

func hello(client string) *wire.Hello {
	return &wire.Hello{Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version, Client: client}
}

// refused wants an error that has the limit in it.
func (s *site) refused(err error, limit any) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), fmt.Sprint(limit)) {
		s.Errorf("got %.200v, and want a refusal that names %v", err, limit)
	}
}

// endsAt wants try to succeed with the limit, and to be refused with one more.
func (s *site) endsAt(limit int, try func(n int) error) {
	s.Helper()
	s.must(try(limit))
	s.refused(try(limit+1), limit)
}

// declare sends a frame of a message and then zeros. If the frame is over the limit, it sends no zeros.
func declare(c bare.Conn, kind wire.Type, m wire.Message, length, limit int) error {
	padding := length - len(wire.Append(nil, m))
	frame := wire.AppendFrameHead(nil, kind, 1, m, padding)
	if length <= limit {
		frame = append(frame, make([]byte, padding)...)
	}
	if _, err := c.Write(frame); err != nil {
		return err
	}
	return c.Receive(&wire.Empty{})
}

// ask returns the body of an HTTP error as an error.
func (s *site) ask(frame []byte) error {
	c := s.dial("HTTPAddr")
	_, err := c.Write(frame)
	s.must(err)
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	if response.StatusCode >= 300 {
		return errors.New(string(body))
	}
	return nil
}

func TestRecordBytesCannotBeRaisedPastItsCeiling(t *testing.T) {
	s := start(t, embedded.Config{MaxRecordBytes: limits.RecordCeiling})
	b, _, err := startBroker(embedded.Config{Dir: t.TempDir(), MaxRecordBytes: limits.RecordCeiling + 1})
	if err == nil {
		s.must(b.Close())
	}
	s.refused(err, fmt.Sprint(limits.RecordCeiling>>20, " MiB"))
}

func TestALargeFrameIsRefusedByItsHeader(t *testing.T) {
	const limit = 1<<20 + limits.FrameSlack
	s := start(t, embedded.Config{})
	s.endsAt(limit, func(n int) error { return declare(s.greet(), wire.TypeHeartbeat, &wire.Empty{}, n, limit) })
}

func TestALargeHelloIsRefusedByItsHeader(t *testing.T) {
	const limit = limits.SmallFrame - wire.HeaderSize
	s := start(t, embedded.Config{})
	s.endsAt(limit, func(n int) error { return declare(s.dial("Addr"), wire.TypeHello, hello(""), n, limit) })
}

// Only a batch that the broker makes, of a decompressed one say, can be this large.
func TestNoBatchIsLargerThanTheCeiling(t *testing.T) {
	batch := record.Begin(make([]byte, 0, limits.FrameCeiling+1<<20))
	one := record.Record{Value: make([]byte, 100_000)}
	count := 0
	for ; len(batch) <= limits.FrameCeiling; count++ {
		batch = batch.Append(&one)
	}
	batch.Seal(0, 0, count)
	(&site{TB: t}).refused(record.Check(batch, limits.RecordCeiling), limits.FrameCeiling)
}

func TestARecordHasOnlySoManyHeaders(t *testing.T) {
	s := withTopic(t)
	s.endsAt(limits.Headers, func(n int) error {
		batch := record.Begin(nil).Append(&record.Record{Headers: make([]record.Header, n)})
		batch.Seal(0, 0, 1)
		var answer wire.Produced
		s.must(s.greet().Call(wire.TypeProduce, &wire.Produce{Batches: []wire.ProduceBatch{{Topic: s.topicID("t"), Batch: batch}}}, &answer))
		if err := answer.Results[0].Err; err != nil {
			return err
		}
		return nil
	})
}

func TestNamesHaveOnlySoManyBytes(t *testing.T) {
	s := withTopic(t)
	name := func(n int) string { return strings.Repeat("x", n) }
	s.endsAt(limits.NameBytes, func(n int) error { return s.dial("Addr").Call(wire.TypeHello, hello(name(n)), &wire.Empty{}) })
	s.endsAt(limits.NameBytes, func(n int) error {
		return s.greet().Call(wire.TypeCreateTopic, &wire.ChangeTopic{Name: name(n)}, &wire.Empty{})
	})
	s.endsAt(limits.NameBytes, func(n int) error {
		return s.greet().Call(wire.TypeSeek, &wire.Seek{Group: name(n), Topic: "t"}, &wire.Empty{})
	})
}

func TestAListHasOnlySoManyEntries(t *testing.T) {
	s := withTopic(t)
	s.endsAt(limits.ListLength, func(n int) error {
		return s.greet().Call(wire.TypeSeek, &wire.Seek{Group: "g", Topic: "t", Partitions: make([]int32, n)}, &wire.Empty{})
	})
}

func TestAFetchGetsOnlySoManyBytes(t *testing.T) {
	const size = 1_000_000
	s := withTopic(t)
	_, err := s.client.Produce(t.Context(), "t", weir.Record{Value: make([]byte, size)})
	s.must(err)
	fetch := native(wire.TypeFetch, &wire.Fetch{MaxBytes: 1 << 30, PartitionBytes: 1 << 30, From: repeat(wire.FetchFrom{Topic: s.topicID("t")}, 2*limits.FetchBytes/size)})
	c, got := s.open(fetch), 0
	_, err = c.Write(fetch.frame)
	s.must(err)
	c.await(fetch, func(h wire.Header) bool {
		got += int(h.Length)
		return h.Type == wire.TypeReply && h.Correlation == 2
	})
	if got < limits.FetchBytes-size || got > limits.FetchBytes+size {
		t.Errorf("the fetch got %d bytes", got)
	}
}

func TestAWorkerAsksForOnlySoMuch(t *testing.T) {
	s := withTopic(t)
	work := func(slots, batch int) error {
		return s.greet().Call(wire.TypeWork, &wire.Work{Group: "g", Topics: []string{"t"}, Slots: int32(slots), Batch: int32(batch)}, &wire.Empty{})
	}
	s.endsAt(limits.WorkerSlots, func(n int) error { return work(n, 1) })
	s.endsAt(limits.LeaseBatch, func(n int) error { return work(1, n) })
}

func TestAMembersTimeoutsHaveARange(t *testing.T) {
	s := withTopic(t)
	for limit, past := range map[time.Duration]time.Duration{limits.MinSession: -time.Millisecond, limits.MaxSession: time.Millisecond} {
		join := func(session, release time.Duration) error {
			m := wire.Join{Group: "g", Topics: []string{"t"}, SessionMs: uint32(session.Milliseconds()), ReleaseMs: uint32(release.Milliseconds())}
			return s.greet().Call(wire.TypeJoin, &m, &wire.Empty{})
		}
		s.must(join(limits.MaxSession, limit))
		s.refused(join(limit+past, 0), limit)
		s.refused(join(0, limit+past), limit)
	}
}

const publishRoute, readRoute = "POST /v1/topics/{topic}/records", "GET /v1/topics/{topic}/records"

func TestALargeHTTPBodyIsRefusedByItsHeader(t *testing.T) {
	s := withTopic(t)
	line := strings.Repeat("x", 1<<16-1) + "\n"
	lines := strings.Repeat(line, limits.HTTPBody/len(line))
	s.must(s.ask(web(publishRoute, "t", "format=lines", lines).frame))
	over := web(publishRoute, "t", "format=lines", lines+"x").frame
	s.refused(s.ask(over[:len(over)-len(lines)]), limits.HTTPBody)
}

func TestAnHTTPRequestHasOnlySoManyRecords(t *testing.T) {
	s := withTopic(t)
	s.refused(s.ask(web(publishRoute, "t", "format=lines", strings.Repeat("x\n", limits.HTTPRecords+1)).frame), limits.HTTPRecords)
	s.endsAt(limits.HTTPRecords, func(n int) error { return s.ask(web(readRoute, "t", fmt.Sprint("limit=", n), "").frame) })
}
