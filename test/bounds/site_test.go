package bounds

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire/bare"
)

const (
	anyPort  = "127.0.0.1:0"
	patience = 2 * time.Minute
)

var silent = slog.New(slog.DiscardHandler)

// site is a broker with every listener, and a well-mannered client of it.
type site struct {
	testing.TB
	client      *weir.Client
	addrs       map[string]string // by key in listeners
	bufferBytes int
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// in is the same site, for a subtest.
func (s *site) in(t testing.TB) *site {
	sub := *s
	sub.TB = t
	return &sub
}

// startBroker runs a broker with every listener, and returns their addresses.
func startBroker(cfg embedded.Config) (*embedded.Broker, map[string]string, error) {
	cfg.Metrics, cfg.Kafka, cfg.HTTP, cfg.Logger, cfg.NoAutoCreate = anyPort, anyPort, anyPort, silent, true
	b, err := embedded.Start(cfg)
	if err != nil {
		return nil, nil, err
	}
	addrs := map[string]string{}
	for key := range listeners {
		addrs[key] = reflect.ValueOf(b).MethodByName(key).Call(nil)[0].String()
	}
	return b, addrs, nil
}

// start runs a broker in this process.
func start(t testing.TB, cfg embedded.Config) *site {
	s := &site{TB: t}
	cfg.Dir = cmp.Or(cfg.Dir, t.TempDir())
	b, addrs, err := startBroker(cfg)
	s.must(err)
	t.Cleanup(func() { s.must(b.Close()) })
	return s.connect(addrs, cfg.MaxBufferBytes)
}

func (s *site) connect(addrs map[string]string, bufferBytes int) *site {
	l, err := limits.Limits{BufferBytes: bufferBytes}.WithDefaults()
	s.must(err)
	s.addrs, s.bufferBytes = addrs, l.BufferBytes
	s.client, err = weir.Dial(s.Context(), addrs["Addr"], weir.Logger(silent))
	s.must(err)
	s.Cleanup(func() { s.must(s.client.Close()) })
	return s
}

// dial returns a connection that has said nothing yet.
func (s *site) dial(listener string) bare.Conn {
	c, err := bare.Dial(s.addrs[listener])
	s.must(err)
	s.Cleanup(func() { _ = c.Reset() }) // the test may have done so
	return c
}

func (s *site) topicID(name string) uint64 {
	c, err := bare.Greet(s.addrs["Addr"], "")
	s.must(err)
	id, err := c.TopicID(name)
	s.must(err)
	s.must(c.Close())
	return id
}

// What furnish makes. Names are as long as they can be, since replies repeat them.
var wideTopic = strings.Repeat("w", limits.NameBytes)

const fullTopic, otherTopic = "full", "other"

func groupName(i int) string { return fmt.Sprintf("%0*d", limits.NameBytes, i) }

// furnish gives the broker what makes replies large: a wide topic with records in
// its first partition, groups that have read it, and a topic that is full.
func (s *site) furnish(partitions, groups int) {
	ctx := s.Context()
	_, err := s.client.CreateTopic(ctx, wideTopic)
	s.must(err)
	for range 8 {
		_, err = s.client.Produce(ctx, wideTopic, weir.Record{Value: make([]byte, 500_000)})
		s.must(err)
	}
	_, err = s.client.AlterTopic(ctx, wideTopic, weir.Partitions(partitions))
	s.must(err)
	for i := range groups {
		_, err = s.client.SeekGroup(ctx, groupName(i), weir.Seek{Topic: wideTopic})
		s.must(err)
	}
	_, err = s.client.CreateTopic(ctx, fullTopic, weir.Capacity(1), weir.WhenFull("reject"))
	s.must(err)
	_, err = s.client.Produce(ctx, fullTopic, weir.Record{})
	s.must(err)
	_, err = s.client.CreateTopic(ctx, otherTopic, weir.Capacity(1))
	s.must(err)
}

// serveOther has an ordinary client produce a record that needs the budget, and read it back.
func (s *site) serveOther() {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	_, err := s.client.Produce(ctx, otherTopic, weir.Record{Value: make([]byte, 200_000)})
	s.must(err)
	read := 0
	for m, err := range s.client.Read(ctx, otherTopic, weir.UntilEnd()) {
		s.must(err)
		read += len(m.Value)
	}
	if read != 200_000 {
		s.Fatalf("read %d bytes back", read)
	}
}

// metric is the value of one series, or -1 if the scrape is refused.
func (s *site) metric(series string) int64 {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + s.addrs["MetricsAddr"] + "/metrics")
	s.must(err)
	text, err := io.ReadAll(response.Body)
	s.must(err)
	s.must(response.Body.Close())
	_, rest, found := strings.Cut(string(text), "\n"+series+" ")
	if !found {
		return -1
	}
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	s.must(err)
	return int64(value)
}

// eventually polls for what the broker gives no signal of.
func (s *site) eventually(what string, condition func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never: %s", what)
		}
	}
}
