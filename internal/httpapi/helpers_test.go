package httpapi

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// site is a broker on a simulated disk, its HTTP listener, and a client.
type site struct {
	testing.TB
	broker    *broker.Broker
	disk      *simfs.FS
	listeners *listener.Set
	addr, url string
	client    *http.Client
	log       accesstest.Log
	counted   sync.Map // "label code" of each error
}

type setup struct {
	limits       limits.Limits
	serving      listener.Config
	disk         *simfs.FS
	noAutoCreate bool
}

func start(t testing.TB, cfg setup) *site {
	s := &site{TB: t, disk: cfg.disk, client: &http.Client{Transport: &http.Transport{}}}
	if s.disk == nil {
		s.disk = simfs.New()
	}
	cfg.limits.MinFree, cfg.limits.ReserveBytes = 8<<10, 8<<10
	var err error
	s.broker, err = broker.Open(broker.Config{Dir: "/data", FS: s.disk, Logger: s.log.Logger(), Limits: cfg.limits, AutoCreate: !cfg.noAutoCreate})
	s.must(err)
	cfg.serving.Broker, cfg.serving.Logger = s.broker, s.log.Logger()
	cfg.serving.OnError = func(label string, code errcode.Code) { s.counted.Store(label+" "+code.String(), true) }
	s.listeners = listener.NewSet(cfg.serving)
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		s.listeners.Close()
		if held := s.listeners.BufferBytes(); held != 0 {
			t.Errorf("%d bytes are still charged", held)
		}
		if strings.Contains(s.log.String(), "panic") {
			t.Error(s.log.String())
		}
		if err := s.broker.Close(); err != nil && s.broker.Err() == nil {
			t.Error(err)
		}
	})
	s.addr, err = Listen(s.listeners, "127.0.0.1:0")
	s.must(err)
	s.url = "http://" + s.addr
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) topic(name string, values ...settings.Value) *broker.Topic {
	t, err := s.broker.CreateTopic(name, values...)
	s.must(err)
	return t
}

func setting(name string, value int64) settings.Value {
	return settings.Value{Name: name, Value: value}
}

// stored counts a topic's records, those that are on their way to the disk included.
func (s *site) stored(topic string) (count int64) {
	t, err := s.broker.Topic(topic)
	if err != nil {
		return 0
	}
	for _, p := range t.Partitions() {
		_, end, err := p.SyncedRange(s.Context())
		s.must(err)
		count += end
	}
	return count
}

// eventually polls for what the broker gives no signal of.
func (s *site) eventually(what string, condition func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never: %s", what)
		}
	}
}

type response struct {
	s       *site
	request string
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /path?query". Each field is "Name: value".
func (s *site) do(request, body string, fields ...string) response {
	s.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+target, strings.NewReader(body))
	s.must(err)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		r.Header.Add(name, value)
	}
	r.Host = r.Header.Get("Host")
	got, err := s.client.Do(r)
	s.must(err)
	return s.take(request, got)
}

func (s *site) take(request string, got *http.Response) response {
	s.Helper()
	body, err := io.ReadAll(got.Body)
	s.must(err)
	s.must(got.Body.Close())
	return response{s, request, got.StatusCode, got.Header, string(body)}
}

// begin writes bytes on a connection of their own, and leaves the response to await.
func (s *site) begin(format string, args ...any) net.Conn {
	c, err := net.Dial("tcp", s.addr)
	s.must(err)
	s.Cleanup(func() { _ = c.Close() }) // the test may have done so
	s.must(c.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintf(c, format, args...)
	s.must(err)
	return c
}

func (s *site) await(c net.Conn) response {
	s.Helper()
	got, err := http.ReadResponse(bufio.NewReader(c), nil)
	s.must(err)
	return s.take("a request", got)
}

func (r response) is(status int) response {
	r.s.Helper()
	if r.status != status {
		r.s.Fatalf("%.200s: got %d %.300s, want %d", r.request, r.status, r.body, status)
	}
	return r
}

func (r response) says(body string) {
	r.s.Helper()
	r.is(http.StatusOK)
	if r.body != body+"\n" {
		r.s.Errorf("%s:\ngot  %s\nwant %s", r.request, r.body, body)
	}
}

type failure struct {
	Error, Message, Stored string
	Records                []*struct{ Partition, Offset int64 }
}

func (r response) failure() (f failure) {
	r.s.Helper()
	if err := json.Unmarshal([]byte(r.body), &f); err != nil || r.header.Get("Content-Type") != jsonType {
		r.s.Fatalf("%.200s: got %d %q, %v", r.request, r.status, r.body, err)
	}
	return f
}

// refuses wants an error that names its cause, and says that nothing was stored.
func (r response) refuses(status int, code errcode.Code, cause string) {
	r.s.Helper()
	f := r.is(status).failure()
	if f.Error != code.String() || !strings.Contains(f.Message, cause) || f.Stored != "nothing" || !strings.HasSuffix(f.Message, "nothing was stored") {
		r.s.Errorf("%.200s: got %s, want %v with %q", r.request, r.body, code, cause)
	}
}

// line is a record or a job.
type line struct {
	Partition, Offset, Attempt int64
	Key, Value, Lease          string
}

func (r response) lines() (lines []line) {
	r.s.Helper()
	for text := range strings.Lines(r.is(http.StatusOK).body) {
		var l line
		r.s.must(json.Unmarshal([]byte(text), &l))
		lines = append(lines, l)
	}
	return lines
}

func (r response) holds(values ...string) response {
	r.s.Helper()
	var got []string
	for _, l := range r.lines() {
		got = append(got, l.Value)
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", values) {
		r.s.Fatalf("%s: got %.100q, want %.100q", r.request, got, values)
	}
	return r
}

func (r response) has(header, value string) response {
	r.s.Helper()
	if got := r.header.Get(header); got != value {
		r.s.Errorf("%s: %s is %q, want %q", r.request, header, got, value)
	}
	return r
}
