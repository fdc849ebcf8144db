package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait in these tests. None is expected to come near it.
const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

// A rig is a real broker on a simulated disk, which a test can stall or cut the
// power to. Clients reach it through proxies, whose addresses outlast a restart.
type rig struct {
	t    *testing.T
	ctx  context.Context
	disk *simfs.FS
	log  *accesstest.Log
	*weir.Client
	proxy *proxy // the Client's

	cluster roster.Cluster // what the broker leads from its next start, or nil

	mu        sync.Mutex
	broker    *broker.Broker
	listeners *listener.Set
	address   string
}

func newRig(t *testing.T, opts ...weir.DialOption) *rig {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, disk: simfs.New(), log: new(accesstest.Log)}
	r.start()
	t.Cleanup(r.stop)
	r.Client, r.proxy = r.dial(opts...)
	return r
}

func (r *rig) start() {
	r.t.Helper()
	b, err := broker.Open(broker.Config{Dir: "/data", FS: r.disk, Logger: quiet, AutoCreate: true, Limits: limits.Limits{MinFree: 1, ReserveBytes: 4096}})
	r.ok(err)
	s := listener.NewSet(listener.Config{Broker: b, Logger: quiet, Cluster: r.cluster})
	addr, err := server.Listen(s, "127.0.0.1:0", func(ctx context.Context, w io.Writer) error {
		return backup.Write(ctx, b, w)
	})
	r.ok(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broker, r.listeners, r.address = b, s, addr
}

func (r *rig) stop() {
	r.mu.Lock()
	b, s := r.broker, r.listeners
	r.listeners = nil
	r.mu.Unlock()
	if s != nil {
		s.Close()
		r.ok(b.Close())
	}
}

// powerCut starts the broker again on only what it had synced. Its Client hears
// nothing that it said after the cut.
func (r *rig) powerCut() {
	r.proxy.dropReplies(true)
	after := r.disk.PowerCut(0)
	r.stop()
	r.proxy.cut()
	r.proxy.dropReplies(false)
	r.disk = after
	r.start()
}

// addr is the broker's address, or empty while it is stopped.
func (r *rig) addr() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listeners == nil {
		return ""
	}
	return r.address
}

func (r *rig) dial(opts ...weir.DialOption) (*weir.Client, *proxy) {
	r.t.Helper()
	p := startProxy(r.t, r.addr)
	c, err := weir.Dial(r.ctx, p.addr(), append([]weir.DialOption{weir.Logger(r.log.Logger())}, opts...)...)
	r.ok(err)
	r.t.Cleanup(func() { r.ok(c.Close()) })
	return c, p
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) create(topic string, settings ...weir.TopicSetting) {
	r.t.Helper()
	_, err := r.CreateTopic(r.ctx, topic, settings...)
	r.ok(err)
}

// numbered makes records whose values count from first up to but not including end.
func numbered(first, end int) []weir.Record {
	var records []weir.Record
	for n := first; n < end; n++ {
		records = append(records, weir.Record{Value: strconv.AppendInt(nil, int64(n), 10)})
	}
	return records
}

// keyed gives each record its value as its key.
func keyed(records []weir.Record) []weir.Record {
	for i := range records {
		records[i].Key = records[i].Value
	}
	return records
}

func into(partition int, records []weir.Record) []weir.Record {
	for i := range records {
		records[i].Partition = &partition
	}
	return records
}

func number(m weir.Message) int {
	n, err := strconv.Atoi(string(m.Value))
	if err != nil {
		return -1
	}
	return n
}

func span(first, end int) []int {
	var numbers []int
	for n := first; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func (r *rig) put(topic string, records []weir.Record) []weir.Position {
	r.t.Helper()
	positions, err := r.Produce(r.ctx, topic, records...)
	r.ok(err)
	return positions
}

func (r *rig) messages(topic string, opts ...weir.Option) []weir.Message {
	r.t.Helper()
	var msgs []weir.Message
	for m, err := range r.Read(r.ctx, topic, append(opts, weir.UntilEnd())...) {
		r.ok(err)
		msgs = append(msgs, m)
	}
	return msgs
}

func (r *rig) numbers(topic string, opts ...weir.Option) []int {
	r.t.Helper()
	var numbers []int
	for _, m := range r.messages(topic, opts...) {
		numbers = append(numbers, number(m))
	}
	return numbers
}

// drain runs group "g" to the end of a topic, and returns what it got.
func (r *rig) drain(topic string, opts ...weir.Option) []int {
	r.t.Helper()
	var got seen
	r.ok(r.Consume(r.ctx, "g", []string{topic}, got.handle, append(opts, weir.UntilEnd())...))
	r.ok(r.ctx.Err())
	return got.list()
}

// group describes group "g", which need not exist yet.
func (r *rig) group() weir.GroupInfo {
	r.t.Helper()
	info, err := r.DescribeGroup(r.ctx, "g")
	if !errors.Is(err, weir.ErrUnknownGroup) {
		r.ok(err)
	}
	return info
}

// committed adds up the commits of group "g".
func (r *rig) committed() (sum int) {
	r.t.Helper()
	for _, p := range r.group().Partitions {
		sum += int(max(p.Committed, 0))
	}
	return sum
}

// owners counts the members of group "g" that have a partition.
func (r *rig) owners() int {
	owners := map[string]bool{}
	for _, p := range r.group().Partitions {
		if p.Owner != "" {
			owners[p.Owner] = true
		}
	}
	return len(owners)
}

// member runs a member of group "g" on topic "t". leave ends it and returns its error.
func (r *rig) member(c *weir.Client, handler func(context.Context, weir.Message) error, opts ...weir.Option) (leave func() error) {
	ctx, cancel := context.WithCancel(r.ctx)
	result := background(func() error { return c.Consume(ctx, "g", []string{"t"}, handler, opts...) })
	leave = sync.OnceValue(func() error { cancel(); return <-result })
	r.t.Cleanup(func() { _ = leave() }) // a test that cares has asked already
	return leave
}

func background(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func (r *rig) until(what string, condition func() bool) {
	r.t.Helper()
	for !condition() {
		if r.ctx.Err() != nil {
			r.t.Fatalf("gave up waiting until %s; the log:\n%s", what, r.log)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (r *rig) untilLogged(text string) {
	r.t.Helper()
	r.until(fmt.Sprintf("the log says %q", text), func() bool { return strings.Contains(r.log.String(), text) })
}

func receive[T any](r *rig, ch <-chan T) (v T) {
	r.t.Helper()
	select {
	case v = <-ch:
	case <-r.ctx.Done():
		r.t.Fatalf("gave up waiting; the log:\n%s", r.log)
	}
	return v
}

func equal[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\ngot  (%d) %.600s\nwant (%d) %.600s", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func sorted(numbers []int) []int { return slices.Sorted(slices.Values(numbers)) }

// wantErr checks that err is each of targets, and not both rejected and unknown.
func wantErr(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %q, want it to be %q", err, target)
		}
	}
	if errors.Is(err, weir.ErrRejected) && errors.Is(err, weir.ErrOutcomeUnknown) {
		t.Fatalf("%q is both rejected and unknown", err)
	}
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Fatalf("%q does not say %q", got, part)
		}
	}
}

// seen is a handler that notes the number in each record.
type seen struct {
	mu      sync.Mutex
	numbers []int
}

func (s *seen) handle(_ context.Context, m weir.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.numbers = append(s.numbers, number(m))
	return nil
}

func (s *seen) list() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.numbers)
}
