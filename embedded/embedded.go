// Package embedded runs a whole Weir broker inside a Go program or a test. It
// is what `weir serve` runs too.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/buildinfo"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/kafka"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/metrics"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs"
)

// Broker is a running broker: one machine's, or one node of a cluster.
type Broker struct {
	addr, metricsAddr, kafkaAddr, httpAddr string

	failed  <-chan struct{} // closed if the broker stops by itself
	failure func() error    // why it did

	stops    []func() error // in the order started
	stopOnce sync.Once
	done     chan struct{}
	err      error // set before done is closed
}

// Start opens the data directory, recovers it and begins to serve. If the directory
// is that of a cluster's node, the broker takes its place in that cluster.
func Start(cfg Config) (*Broker, error) {
	cfg.Logger, cfg.Listen = cmp.Or(cfg.Logger, slog.Default()), cmp.Or(cfg.Listen, "127.0.0.1:0")
	b := &Broker{done: make(chan struct{})}
	if err := b.start(cfg); err != nil {
		return nil, errors.Join(err, b.unwind())
	}
	go func() {
		<-b.failed
		b.stop()
	}()
	return b, nil
}

func (b *Broker) start(cfg Config) error {
	defaults, err := cfg.Topics.values()
	if err != nil {
		return err
	}
	serving, err := b.secure(cfg)
	if err != nil {
		return err
	}

	meter := metrics.New()
	serving.OnError, serving.Version = meter.OnError, buildinfo.Version()
	storing := broker.Config{
		Dir: cfg.Dir, Logger: cfg.Logger, Defaults: defaults, AutoCreate: !cfg.NoAutoCreate,
		OnSync: meter.OnSync, OnProduce: meter.OnProduce,
		Limits: limits.Limits{
			RecordBytes: cfg.MaxRecordBytes, Partitions: cfg.MaxPartitions, Groups: cfg.MaxGroups,
			Pending: cfg.MaxPending, Scheduled: cfg.MaxScheduled, ScheduledBytes: cfg.MaxScheduledBytes,
			Connections: cfg.MaxConnections, BufferBytes: cfg.MaxBufferBytes, MinFree: cfg.MinFree, JournalBytes: cfg.JournalBytes,
		},
	}
	if datadir.IsANode(vfs.OS, cfg.Dir) {
		return b.startNode(cfg, storing, serving, meter)
	}
	return b.startAlone(cfg, storing, serving, meter)
}

// startAlone starts the broker of one machine.
func (b *Broker) startAlone(cfg Config, storing broker.Config, serving listener.Config, meter *metrics.Metrics) error {
	core, err := broker.Open(storing)
	if err != nil {
		return err
	}
	b.failed, b.failure = core.Done(), core.Err
	b.stops = append(b.stops, core.Close)

	serving.Broker = core
	listeners := listener.NewSet(serving)
	b.stops = append(b.stops, func() error {
		listeners.Close()
		return nil
	})
	if b.addr, b.kafkaAddr, b.httpAddr, err = listen(cfg, listeners); err != nil || cfg.Metrics == "" {
		return err
	}
	var stop func() error
	if b.metricsAddr, stop, err = meter.Serve(cfg.Metrics, core, listeners, cfg.Logger); err == nil {
		b.stops = append(b.stops, stop)
	}
	return err
}

// listen adds to a set each protocol that has an address, and returns the addresses bound.
func listen(cfg Config, listeners *listener.Set) (addr, kafkaAddr, httpAddr string, err error) {
	writeBackup := func(ctx context.Context, w io.Writer) error { return backup.Write(ctx, listeners.Broker, w) }
	addr, err = server.Listen(listeners, cfg.Listen, writeBackup)
	if err == nil && cfg.Kafka != "" {
		kafkaAddr, err = kafka.Listen(listeners, cfg.Kafka, cfg.KafkaAdvertise)
	}
	if err == nil && cfg.HTTP != "" {
		httpAddr, err = httpapi.Listen(listeners, cfg.HTTP)
	}
	return addr, kafkaAddr, httpAddr, err
}

// secure loads the certificate and the tokens, and checks the addresses against
// them, before anything touches the data directory.
func (b *Broker) secure(cfg Config) (s listener.Config, err error) {
	s = listener.Config{Logger: cfg.Logger, Insecure: cfg.Insecure}
	if (cfg.TLSCert == "") != (cfg.TLSKey == "") {
		return s, errors.New("TLS needs both a certificate (--tls-cert) and its key (--tls-key)")
	}
	if cfg.TLSCert != "" {
		if s.TLS, err = access.ServerTLS(cfg.TLSCert, cfg.TLSKey, cfg.Logger); err != nil {
			return s, err
		}
	}
	if cfg.Tokens != "" {
		if s.Tokens, err = access.OpenTokens(cfg.Tokens, cfg.Logger); err != nil {
			return s, err
		}
		b.stops = append(b.stops, func() error {
			s.Tokens.Close()
			return nil
		})
	}
	if _, err = s.CheckAddr(cfg.Listen); err == nil && cfg.Kafka != "" {
		_, err = s.CheckAddr(cfg.Kafka)
	}
	if err == nil && cfg.HTTP != "" {
		_, err = s.CheckAddr(cfg.HTTP)
	}
	return s, err
}

func (b *Broker) unwind() (err error) {
	for _, stop := range slices.Backward(b.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

func (b *Broker) stop() {
	b.stopOnce.Do(func() {
		err := b.unwind()
		b.err = cmp.Or(b.failure(), err) // after a failure, the rest only follows from it
		close(b.done)
	})
}

// Addr is the address for Weir's clients.
func (b *Broker) Addr() string { return b.addr }

// MetricsAddr is the address of /metrics and /healthz, or empty.
func (b *Broker) MetricsAddr() string { return b.metricsAddr }

// KafkaAddr is the address for Kafka's clients, or empty.
func (b *Broker) KafkaAddr() string { return b.kafkaAddr }

// HTTPAddr is the address for HTTP clients, or empty.
func (b *Broker) HTTPAddr() string { return b.httpAddr }

// Close answers the requests in flight, syncs everything and stops. It returns
// Err, and may be called more than once.
func (b *Broker) Close() error {
	b.stop()
	return b.err
}

// Done is closed once the broker has stopped: by Close, or by itself because an fsync
// failed or its cluster has no more use for it.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err is nil while the broker runs and after a clean stop, and otherwise why it stopped.
func (b *Broker) Err() error {
	select {
	case <-b.done:
		return b.err
	default:
		return nil
	}
}
