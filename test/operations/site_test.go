package operations

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/wire/bare"
)

var full = flag.Bool("full", false, "send 2 GB to a topic capped at 100 MB, and a million records through a ring")

var silent = slog.New(slog.DiscardHandler)

// scaled is n with -full, and otherwise a twentieth of it.
func scaled(n int64) int64 {
	if *full {
		return n
	}
	return n / 20
}

// site is a broker on a real disk and socket, and a client of it.
type site struct {
	*testing.T
	*weir.Client
	ctx       context.Context
	dir, addr string
	core      *broker.Broker   // if it was made by start
	whole     *embedded.Broker // if by embed
	stop      func() error
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func newSite(t *testing.T, dir string) *site {
	if dir == "" {
		dir = filepath.Join(t.TempDir(), "data")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	return &site{T: t, ctx: ctx, dir: dir}
}

// start is for the settings that only tests change: the clock, the file system and some limits.
func start(t *testing.T, cfg broker.Config) *site {
	s := newSite(t, cfg.Dir)
	cfg.Dir, cfg.Logger, cfg.AutoCreate = s.dir, silent, true
	var err error
	s.core, err = broker.Open(cfg)
	s.must(err)
	listeners := listener.NewSet(listener.Config{Broker: s.core, Logger: silent})
	addr, err := server.Listen(listeners, "127.0.0.1:0", nil)
	s.must(err)
	return s.connect(addr, func() error {
		listeners.Close()
		return s.core.Close()
	})
}

func embed(t *testing.T, cfg embedded.Config, options ...weir.DialOption) *site {
	s := newSite(t, cfg.Dir)
	cfg.Dir = s.dir
	if cfg.Logger == nil {
		cfg.Logger = silent
	}
	var err error
	s.whole, err = embedded.Start(cfg)
	s.must(err)
	return s.connect(s.whole.Addr(), s.whole.Close, options...)
}

func (s *site) connect(addr string, stop func() error, options ...weir.DialOption) *site {
	s.addr, s.stop = addr, stop
	s.Cleanup(func() { s.must(stop()) })
	s.Client = s.dial(options...)
	return s
}

func (s *site) dial(options ...weir.DialOption) *weir.Client {
	c, err := weir.Dial(s.ctx, s.addr, append([]weir.DialOption{weir.Logger(silent), weir.RetryFor(2 * time.Minute)}, options...)...)
	s.must(err)
	s.Cleanup(func() { s.must(c.Close()) })
	return c
}

// greet returns a connection with none of the client's manners.
func (s *site) greet() bare.Conn {
	c, err := bare.Greet(s.addr, "")
	s.must(err)
	s.Cleanup(func() { _ = c.Reset() }) // the test may have done so
	return c
}

func (s *site) create(topic string, settings ...weir.TopicSetting) {
	s.Helper()
	_, err := s.CreateTopic(s.ctx, topic, settings...)
	s.must(err)
}

// numbered makes records of size bytes that hold the numbers from first on.
func numbered(first, count int64, size int) []weir.Record {
	records := make([]weir.Record, count)
	for i := range records {
		records[i].Value = fmt.Appendf(nil, "%0*d", size, first+int64(i))
	}
	return records
}

func number(m weir.Message) int64 {
	n, err := strconv.ParseInt(string(m.Value), 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// produce sends numbered records, in batches of at most 100.
func (s *site) produce(topic string, first, count int64, size int) {
	s.Helper()
	for n := first; n < first+count; n += 100 {
		_, err := s.Produce(s.ctx, topic, numbered(n, min(100, first+count-n), size)...)
		s.must(err)
	}
}

// extent is the start and end of a topic's first partition.
func (s *site) extent(topic string) (start, end int64) {
	s.Helper()
	_, partitions, err := s.DescribeTopic(s.ctx, topic)
	s.must(err)
	return partitions[0].Start, partitions[0].End
}

// holds checks that a topic of one partition is exactly the records from to to-1.
func (s *site) holds(topic string, from, to int64) {
	s.Helper()
	next := from
	for m, err := range s.Read(s.ctx, topic, weir.UntilEnd()) {
		s.must(err)
		if m.Offset != next || number(m) != next {
			s.Fatalf("%s has record %d at offset %d, want %d", topic, number(m), m.Offset, next)
		}
		next++
	}
	if start, end := s.extent(topic); next != to || start != from || end != to {
		s.Fatalf("%s spans %d to %d and was read up to %d, want %d to %d", topic, start, end, next, from, to)
	}
}

// onDisk is the size of the topics' files, or 0 if one went while they were counted.
func (s *site) onDisk() (total int64) {
	err := filepath.WalkDir(filepath.Join(s.dir, datadir.TopicsName), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return 0
	} else if err != nil {
		s.Error(err)
	}
	return total
}

// eventually polls for what the broker gives no signal of.
func (s *site) eventually(what string, condition func() bool) {
	s.Helper()
	for !condition() {
		select {
		case <-s.ctx.Done():
			s.Fatalf("never: %s", what)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// clock is a broker's clock that moves only when told to.
type clock struct{ wall, mono atomic.Int64 }

func clockAt(year int) *clock {
	c := new(clock)
	c.step(year)
	return c
}

func (c *clock) Wall() int64         { return c.wall.Load() }
func (c *clock) Mono() time.Duration { return time.Duration(c.mono.Load()) }

// step sets the date, with no time passing.
func (c *clock) step(year int) { c.wall.Store(time.Date(year, 1, 1, 0, 0, 1, 0, time.UTC).UnixMilli()) }

func (c *clock) pass(d time.Duration) {
	c.wall.Add(d.Milliseconds())
	c.mono.Add(int64(d))
}
