// Package metrics serves /metrics and /healthz.
//
// Only durations and errors are recorded as they happen. All else is read from
// the broker at each scrape, so the hot path looks up no label, and a deleted
// topic or group leaves no series behind.
package metrics

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// DroppedLogLines counts the lines that did not reach stderr. Like stderr, it is the whole process's.
var DroppedLogLines atomic.Int64

// Metrics is one broker's. It exists before the broker does, to be given to it as hooks.
type Metrics struct {
	syncs, produces prometheus.Histogram
	errors          *prometheus.CounterVec
}

// New makes a set of metrics that shares nothing with any other.
func New() *Metrics {
	// From the fastest SSD's fsync to a disk that has all but stalled.
	buckets := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}
	histogram := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	m := &Metrics{
		syncs:    histogram("weir_fsync_duration_seconds", "Time taken by each fsync of a log."),
		produces: histogram("weir_produce_duration_seconds", "Time from a batch's arrival to its acknowledgement."),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_request_errors_total", Help: "Errors that clients were told.",
		}, []string{"request", "code"}),
	}
	// A series that is born at 1 shows no increase, so those worth an alert start at 0.
	m.errors.WithLabelValues("produce", errcode.DiskFull.String())
	m.errors.WithLabelValues("produce", errcode.TopicFull.String())
	m.errors.WithLabelValues("connection", errcode.Unauthenticated.String())
	return m
}

// OnSync is for broker.Config.
func (m *Metrics) OnSync(took time.Duration) { m.syncs.Observe(took.Seconds()) }

// OnProduce is for broker.Config.
func (m *Metrics) OnProduce(took time.Duration) { m.produces.Observe(took.Seconds()) }

// OnError is for listener.Config.
func (m *Metrics) OnError(request string, code errcode.Code) {
	m.errors.WithLabelValues(request, code.String()).Inc()
}

// Server is what only the broker's listeners know.
type Server interface {
	Connections() int
	BufferBytes() int
	Certificate() *x509.Certificate // nil without TLS
	Problems() []string
}

// Serve answers on addr until stop is called, and returns the address bound.
func (m *Metrics) Serve(addr string, b *broker.Broker, s Server, log *slog.Logger) (bound string, stop func() error, err error) {
	return m.serve(addr, b.Limits(), s, func(out *exposition) { collectAlone(out, b, s) }, log)
}

// ServeNode is Serve for a node of a cluster. It goes on answering as leaderships begin and end.
func (m *Metrics) ServeNode(addr string, n Node, log *slog.Logger) (bound string, stop func() error, err error) {
	return m.serve(addr, n.Limits(), n, func(out *exposition) { collectNode(out, n) }, log)
}

func (m *Metrics) serve(addr string, l limits.Limits, s Server, collect func(*exposition), log *slog.Logger) (bound string, stop func() error, err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", nil, fmt.Errorf("metrics: %w: choose another address with --metrics, or turn them off with --metrics off", err)
	}
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		log.Warn("metrics need no token, and show the names of topics and groups to other machines", "metrics", tcp.String())
	}
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.syncs, m.produces, m.errors,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", &scraper{registry, collect, log, make(chan struct{}, limits.Scrapes)})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { health(w, s.Problems()) })

	web := &http.Server{
		Handler: mux, ErrorLog: errorLog, ConnState: limitConnections(), MaxHeaderBytes: limits.SmallFrame,
		ReadTimeout: l.HelloTimeout, WriteTimeout: l.FrameTimeout, IdleTimeout: l.FrameTimeout,
	}
	served := make(chan error, 1)
	go func() { served <- web.Serve(listener) }()
	return listener.Addr().String(), func() error {
		err := web.Close()
		if cause := <-served; !errors.Is(cause, http.ErrServerClosed) {
			return errors.Join(err, cause)
		}
		return err
	}, nil
}

func health(w http.ResponseWriter, problems []string) {
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n") // fails only if the asker has gone
}

// limitConnections keeps this port, which anyone may use, from taking the
// descriptors that the logs need.
func limitConnections() func(net.Conn, http.ConnState) {
	var open atomic.Int64
	return func(c net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			open.Add(-1)
		} else if state == http.StateNew && open.Add(1) > limits.MetricsConnections {
			// A new socket has room for this, so the accepting goroutine does not wait. It fails only if the client has gone.
			_, _ = fmt.Fprintf(c, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n"+
				"the limit of %d connections to the metrics address is reached: try again later\n", limits.MetricsConnections)
			_ = c.Close() // the server finds it closed, and reports StateClosed
		}
	}
}
