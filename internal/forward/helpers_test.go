package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/kafka"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// patience bounds every wait for something that should happen at once.
const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	// The tests mostly wait for links and timers, so many run at once.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A protocol is how a forwarder speaks to a node.
type protocol string

const (
	viaWeir  protocol = "weir"
	viaKafka protocol = "kafka"
)

// eachProtocol runs a test for each way of reaching a node.
func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	t.Parallel()
	for _, p := range []protocol{viaWeir, viaKafka} {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// A node is a broker on a simulated disk. A forwarder reaches it through link, and the test directly.
type node struct {
	*weir.Client
	t        *testing.T
	protocol protocol
	link     *relay
	disk     *simfs.FS
	addr     string // of Weir's protocol
	stop     func()

	// Set by the options.
	limits       limits.Limits
	noAutoCreate bool
	serverTLS    *tls.Config
	clientTLS    *tls.Config
	tokens       *access.Tokens
	tokensFile   string
	admin, token string // the test's secret, and the forwarder's
}

func newNode(t *testing.T, p protocol, options ...func(*node)) *node {
	n := &node{t: t, protocol: p, link: newRelay(t), disk: simfs.New()}
	for _, option := range options {
		option(n)
	}
	n.start()
	t.Cleanup(func() { n.stop() })
	return n
}

func withLimits(l limits.Limits) func(*node) { return func(n *node) { n.limits = l } }

// secured has a node need TLS and a token. The forwarder's token has these rights.
func secured(rights access.Right) func(*node) {
	return func(n *node) {
		dir := n.t.TempDir()
		cert, key, tokens := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "tokens")
		n.tokensFile = tokens
		n.clientTLS = accesstest.WriteCertificate(n.t, cert, key)
		var err error
		n.serverTLS, err = access.ServerTLS(cert, key, quiet)
		check(n.t, err)
		n.admin, err = access.Create(tokens, access.Token{Name: "test", Rights: access.Admin | access.Produce | access.Consume})
		check(n.t, err)
		n.token, err = access.Create(tokens, access.Token{Name: "forwarder", Rights: rights})
		check(n.t, err)
		n.tokens, err = access.OpenTokens(tokens, quiet)
		check(n.t, err)
		n.t.Cleanup(n.tokens.Close)
	}
}

func (n *node) start() {
	t := n.t
	core, err := broker.Open(broker.Config{Dir: "/data", FS: n.disk, Logger: quiet, Limits: n.limits, AutoCreate: !n.noAutoCreate})
	check(t, err)
	listeners := listener.NewSet(listener.Config{Broker: core, Logger: quiet, TLS: n.serverTLS, Tokens: n.tokens})
	n.addr, err = server.Listen(listeners, "127.0.0.1:0", nil)
	check(t, err)
	target := n.addr
	if n.protocol == viaKafka {
		target, err = kafka.Listen(listeners, "127.0.0.1:0", n.link.addr())
		check(t, err)
	}
	n.link.pointAt(target)
	client, err := weir.Dial(t.Context(), n.addr, weir.Logger(quiet), weir.TLS(n.clientTLS), weir.Token(n.admin), weir.RetryFor(patience))
	check(t, err)
	n.Client = client
	n.stop = func() {
		check(t, client.Close())
		n.link.cut()
		listeners.Close()
		check(t, core.Close())
	}
}

// cutPower restarts a node with only what it had synced. release frees the old disk's syncs.
func (n *node) cutPower(release func()) {
	n.link.goDown()
	after := n.disk.PowerCut(0)
	release()
	n.stop()
	n.disk = after
	n.start()
	n.link.down.Store(false)
}

func (n *node) endpoint() Endpoint {
	e := Endpoint{Address: Address{Kafka: n.protocol == viaKafka, Hosts: []string{n.link.addr()}}, TLS: n.clientTLS, User: "weir"}
	if n.token != "" {
		e.Token = func() string { return n.token }
	}
	return e
}

func (n *node) create(topic string, partitions int, settings ...weir.TopicSetting) {
	n.t.Helper()
	_, err := n.CreateTopic(n.t.Context(), topic, append(settings, weir.Partitions(partitions))...)
	check(n.t, err)
}

func (n *node) produce(topic string, records ...weir.Record) {
	n.t.Helper()
	_, err := n.Produce(n.t.Context(), topic, records...)
	check(n.t, err)
}

// fill adds count records of about size bytes to a partition. Each names its partition and offset.
func (n *node) fill(topic string, partition, count, size int) {
	n.t.Helper()
	_, partitions, err := n.DescribeTopic(n.t.Context(), topic)
	check(n.t, err)
	records := make([]weir.Record, count)
	for i := range records {
		value := fmt.Appendf(nil, "%d-%0*d", partition, size, partitions[partition].End+int64(i))
		records[i] = weir.Record{Value: value, Partition: &partition}
	}
	n.produce(topic, records...)
}

// count is how many records a topic has had, or 0 if it does not exist.
func (n *node) count(topic string) (total int64) {
	n.t.Helper()
	_, partitions, err := n.DescribeTopic(n.t.Context(), topic)
	if !errors.Is(err, weir.ErrUnknownTopic) {
		check(n.t, err)
	}
	for _, p := range partitions {
		total += p.End
	}
	return total
}

// contents spells out each partition's records, with null apart from empty.
func (n *node) contents(topic string) map[int][]string {
	n.t.Helper()
	all := map[int][]string{}
	for m, err := range n.Read(n.t.Context(), topic, weir.UntilEnd()) {
		check(n.t, err)
		text := fmt.Sprintf("%s|%t|%q %t|%d", m.Value, m.Value == nil, m.Key, m.Key == nil, m.Time.UnixMilli())
		for _, h := range m.Headers {
			text += fmt.Sprintf("|%q %q %t", h.Key, h.Value, h.Value == nil)
		}
		all[m.Partition] = append(all[m.Partition], text)
	}
	return all
}

func (n *node) group(name string) weir.GroupInfo {
	n.t.Helper()
	info, err := n.DescribeGroup(n.t.Context(), name)
	if !errors.Is(err, weir.ErrUnknownGroup) {
		check(n.t, err)
	}
	return info
}

// committed is the sum of the forwarder's commits.
func (n *node) committed() (total int64) {
	n.t.Helper()
	for _, p := range n.group(testGroup).Partitions {
		total += max(p.Committed, 0)
	}
	return total
}

func (n *node) awaitCommitted(total int64) {
	n.t.Helper()
	await(n.t, fmt.Sprintf("%d records are committed", total), func() bool { return n.committed() == total })
}

func (n *node) seek(group, topic string, partition int, offset int64) {
	n.t.Helper()
	_, err := n.SeekGroup(n.t.Context(), group, weir.Seek{Topic: topic, Partitions: []int{partition}, To: weir.FromOffset(offset)})
	check(n.t, err)
}

func same(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("record %d is %.200s, want %.200s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("there are %d records, want %d", len(got), len(want))
	}
}

// mirrored wants each record of the test's topic once at the destination, in its partition and order.
func mirrored(t *testing.T, from, to *node) {
	t.Helper()
	got, want := to.contents(testTopic), from.contents(testTopic)
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%d partitions have records, and at the source %d", len(got), len(want))
	}
	for p := range want {
		same(t, got[p], want[p])
	}
}

const testTopic, testGroup = "readings", "uplink"

// A job is a running forwarder.
type job struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed

	mu    sync.Mutex
	notes []string
}

func untilEnd(c *Config) { c.UntilEnd = true }

func impatient(c *Config) { c.Silence = time.Second }

func start(t *testing.T, from, to *node, options ...func(*Config)) *job {
	ctx, cancel := context.WithCancel(context.Background())
	j := &job{t: t, cancel: cancel, done: make(chan struct{})}
	config := Config{From: from.endpoint(), To: to.endpoint(), Topics: []string{testTopic}, Group: testGroup, Note: j.note}
	if config.From.Kafka || config.To.Kafka {
		config.Silence = 2 * time.Second // or Kafka's news would be slow to come
	}
	for _, option := range options {
		option(&config)
	}
	go func() {
		defer close(j.done)
		j.err = Run(ctx, config)
	}()
	t.Cleanup(func() {
		cancel()
		<-j.done
		if t.Failed() {
			t.Logf("the forwarder ended with %v, and said:\n%s", j.err, strings.Join(j.notes, "\n"))
		}
	})
	return j
}

func (j *job) note(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.notes = append(j.notes, text)
}

// said counts the notes that contain text.
func (j *job) said(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(j.notes), func(note string) bool { return !strings.Contains(note, text) }))
}

func (j *job) awaitNote(text string) {
	j.t.Helper()
	await(j.t, "the forwarder says "+text, func() bool { return j.said(text) > 0 })
}

func (j *job) saidOnce(texts ...string) {
	j.t.Helper()
	for _, text := range texts {
		if n := j.said(text); n != 1 {
			j.t.Errorf("the forwarder said %q %d times", text, n)
		}
	}
}

func (j *job) wait() error {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(patience):
		j.t.Fatal("the forwarder did not end")
	}
	return j.err
}

func (j *job) succeeds() {
	j.t.Helper()
	check(j.t, j.wait())
}

func (j *job) fails(text string) {
	j.t.Helper()
	if err := j.wait(); err == nil || !strings.Contains(err.Error(), text) {
		j.t.Fatalf("the forwarder ended with %v, want %q", err, text)
	}
}

func (j *job) stop() {
	j.t.Helper()
	j.cancel()
	j.succeeds()
}
