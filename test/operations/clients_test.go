package operations

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

// memory is what this process, broker and clients alike, holds and has ever allocated.
func memory() (live, allocated int64) {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse), int64(m.TotalAlloc)
}

// refused wants an error that names its cause, and then the end of the connection.
func (s *site) refused(c bare.Conn, cause string) {
	s.Helper()
	if err := c.Receive(&wire.Empty{}); err == nil || !strings.Contains(err.Error(), cause) {
		s.Errorf("got %v, want %q", err, cause)
	}
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		s.Error("the connection stays open")
	}
}

func (s *site) stranger() bare.Conn {
	c, err := bare.Dial(s.addr)
	s.must(err)
	s.Cleanup(func() { s.must(c.Close()) })
	return c
}

func (s *site) write(c bare.Conn, data []byte) {
	s.Helper()
	_, err := c.Write(data)
	s.must(err)
}

func claim(kind wire.Type, length uint32) []byte {
	return append(binary.BigEndian.AppendUint32(nil, length), byte(kind), 0, 0, 0, 1)
}

func TestThousandStalledConsumers(t *testing.T) {
	s := start(t, broker.Config{Limits: limits.Limits{FrameTimeout: time.Hour}})
	s.produce("backlog", 0, 2000, 1000)
	id, err := s.greet().TopicID("backlog")
	s.must(err)
	before, _ := memory()
	for range 1000 {
		s.must(s.greet().Stall(id, 0, 0))
	}
	s.produce("other", 0, 1000, 100)
	s.holds("other", 0, 1000)
	s.holds("backlog", 0, 2000)
	// Between them they have asked for 8 GB.
	if after, _ := memory(); after-before > 256e6 {
		t.Errorf("they hold %d bytes", after-before)
	}
}

func TestStalledConsumerIsDroppedInTheEnd(t *testing.T) {
	s := start(t, broker.Config{})
	s.produce("t", 0, 4000, 1000)
	s.must(s.stop())
	s = start(t, broker.Config{Dir: s.dir, Limits: limits.Limits{FrameTimeout: 100 * time.Millisecond}})
	c := s.greet()
	id, err := c.TopicID("t")
	s.must(errors.Join(err, c.Stall(id, 0, 0)))
	s.eventually("the broker hung up", func() bool { return c.Send(wire.TypeHeartbeat, &wire.Empty{}) != nil })
}

func TestFalseClaimsCostNothing(t *testing.T) {
	s := start(t, broker.Config{Limits: limits.Limits{RecordBytes: limits.RecordCeiling}})
	_, before := memory()
	for _, c := range []struct {
		conn  bare.Conn
		bytes []byte
		cause string
	}{
		{s.stranger(), claim(wire.TypeHello, 1<<32-1), "begins with a hello"},
		{s.stranger(), []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), "this is a Weir broker"},
		{s.greet(), claim(wire.TypeProduce, 1<<32-1), "max-record-bytes"},
	} {
		s.write(c.conn, c.bytes)
		s.refused(c.conn, c.cause)
	}
	// This claim is within the limit, but the bytes never come.
	liar := s.greet()
	s.write(liar, claim(wire.TypeProduce, limits.RecordCeiling))
	s.must(liar.CloseWrite())
	s.refused(liar, "EOF")
	if _, after := memory(); after-before > 8<<20 {
		t.Errorf("%d bytes were allocated", after-before)
	}
}

func TestTricklesAreCutOff(t *testing.T) {
	s := start(t, broker.Config{Limits: limits.Limits{HelloTimeout: 2 * time.Second, FrameTimeout: 200 * time.Millisecond}})
	for _, c := range []struct {
		open  func() bare.Conn
		head  []byte
		cause string
	}{
		{s.stranger, claim(wire.TypeHello, 16_000), "hello timeout"},
		{s.greet, claim(wire.TypeProduce, 16_000), "frame timeout"},
		{s.greet, claim(wire.TypeProduce, 500_000), "frame timeout"},
	} {
		conn := c.open()
		s.write(conn, c.head)
		go func() { // too slow to finish, and too quick for a timeout that each byte renews
			for err := error(nil); err == nil; time.Sleep(20 * time.Millisecond) {
				_, err = conn.Write([]byte{0})
			}
		}()
		s.refused(conn, c.cause)
	}
}

func TestClientsStalledInLargeFramesHoldUpNobody(t *testing.T) {
	for name, sent := range map[string]int{"after the header": 0, "before the last byte": 1<<20 - 1} {
		t.Run(name, func(t *testing.T) {
			l := limits.Limits{FrameTimeout: time.Hour}
			l.BufferBytes = 2 * l.FrameBytes()
			s := start(t, broker.Config{Limits: l})
			var senders sync.WaitGroup
			t.Cleanup(senders.Wait)
			for range 3 {
				hog := s.greet()
				s.write(hog, claim(wire.TypeProduce, 1<<20))
				senders.Go(func() { _, _ = hog.Write(make([]byte, sent)) }) // the broker may hang up
			}
			s.produce("small", 0, 500, 10)
			s.holds("small", 0, 500)
			s.produce("large", 0, 1, 500_000)
			s.holds("large", 0, 1)
		})
	}
}

func TestBadTopicNamesAreRefusedWithTheRule(t *testing.T) {
	s := start(t, broker.Config{})
	c := s.greet()
	for _, name := range []string{"..", ".", "a/b", `a\b`, strings.Repeat("x", 300), "", "é", "a\x00"} {
		_, viaClient := s.Produce(s.ctx, name, weir.Record{})
		_, lookup := c.TopicID(name)
		for _, err := range []error{viaClient, lookup, c.Call(wire.TypeCreateTopic, &wire.ChangeTopic{Name: name}, &wire.Topic{})} {
			if !errcode.Is(err, errcode.Invalid) || !strings.Contains(err.Error(), "1 to 200 of A-Z a-z 0-9 . _ -") {
				t.Errorf("%.20q: %v", name, err)
			}
		}
	}
	if s.onDisk() != 0 {
		t.Error("something was made")
	}
}

func TestLimitsAreNamedInTheirErrors(t *testing.T) {
	s := start(t, broker.Config{Limits: limits.Limits{RecordBytes: 100, Partitions: 2, Groups: 1, Connections: 8}})
	s.create("t")
	_, err := s.SeekGroup(s.ctx, "first", weir.Seek{Topic: "t"})
	s.must(err)
	errs := map[string]error{}
	_, errs["max-record-bytes"] = s.Produce(s.ctx, "t", numbered(0, 1, 101)...)
	_, errs["max-partitions"] = s.CreateTopic(s.ctx, "more", weir.Partitions(2))
	_, errs["max-groups"] = s.SeekGroup(s.ctx, "second", weir.Seek{Topic: "t"})
	for range 8 {
		var c bare.Conn
		c, errs["max-connections"] = bare.Greet(s.addr, "")
		if errs["max-connections"] == nil {
			t.Cleanup(func() { s.must(c.Close()) })
		}
	}
	for name, err := range errs {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	s.produce("t", 0, 1, 100)
}
