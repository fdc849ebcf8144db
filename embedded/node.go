package embedded

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/metrics"
	"github.com/weirmq/weir/internal/server"
)

// clusterNode runs a node of a cluster. Its storage, its sockets and its metrics last as long as it
// does. A broker and a set of listeners last for one leadership.
type clusterNode struct {
	*cluster.Member
	cfg     Config
	serving listener.Config
	gate    *listener.Gate
	address string // for Weir's clients, as the other nodes are told
	kafka   string

	listeners atomic.Pointer[listener.Set] // nil unless this node leads
	lingering sync.WaitGroup               // the sets of past leaderships, which are saying goodbye
}

// A leader that hands over answers the requests in flight for handoverGrace, and waits for its last commits for lastCommitsWait.
const (
	handoverGrace   = 100 * time.Millisecond
	lastCommitsWait = 2 * time.Second
)

func (b *Broker) startNode(cfg Config, storing broker.Config, serving listener.Config, meter *metrics.Metrics) (err error) {
	for _, advertised := range []string{cfg.Advertise, cfg.KafkaAdvertise} {
		if err := cluster.CheckAddress(advertised); err != nil && advertised != "" {
			return fmt.Errorf("cannot advertise an address to clients: %w", err)
		}
	}
	if storing.Limits, err = storing.Limits.WithDefaults(); err != nil {
		return err
	}
	serving.Started = time.Now()
	n := &clusterNode{cfg: cfg, serving: serving, gate: listener.NewGate(serving, storing.Limits)}
	if n.Member, err = cluster.Open(cluster.Config{Broker: storing, Gate: n.gate, Surroundings: n.surroundings}); err != nil {
		return err
	}
	if err := b.bind(n, meter); err != nil {
		return errors.Join(err, n.gate.Close(), n.Close())
	}
	n.Start()
	n.gate.Open(n.Member)

	stopping, stop := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		n.run(stopping)
		close(ended)
	}()
	b.failed, b.failure = ended, n.Storage.Err
	b.stops = append(b.stops, func() error {
		n.Resign()
		err := n.gate.Close()
		stop()
		<-ended
		err = errors.Join(n.Close(), err)
		n.lingering.Wait()
		return err
	})
	return nil
}

// bind opens the node's sockets for clients and for metrics.
func (b *Broker) bind(n *clusterNode, meter *metrics.Metrics) (err error) {
	cfg := n.cfg
	b.addr, err = n.gate.Bind(listener.Weir, cfg.Listen, server.Refusal)
	if err == nil && cfg.Kafka != "" {
		b.kafkaAddr, err = n.gate.Bind(listener.Kafka, cfg.Kafka, nil)
	}
	if err == nil && cfg.HTTP != "" {
		b.httpAddr, err = n.gate.Bind(listener.HTTP, cfg.HTTP, httpapi.Refusal)
	}
	n.address, n.kafka = cmp.Or(cfg.Advertise, n.reachable(b.addr)), cmp.Or(cfg.KafkaAdvertise, n.reachable(b.kafkaAddr))
	if err != nil || cfg.Metrics == "" {
		return err
	}
	var stop func() error
	if b.metricsAddr, stop, err = meter.ServeNode(cfg.Metrics, n, cfg.Logger); err == nil {
		b.stops = append(b.stops, stop)
	}
	return err
}

// reachable gives a socket that listens on every interface the host of the node's peer address.
func (n *clusterNode) reachable(bound string) string {
	host, port, err := net.SplitHostPort(bound)
	if err != nil || !net.ParseIP(host).IsUnspecified() {
		return bound
	}
	host, _, _ = net.SplitHostPort(n.PeerAddress()) // it has been bound, so it is good
	return net.JoinHostPort(host, port)
}

func (n *clusterNode) surroundings() node.Surroundings {
	return node.Surroundings{Address: n.address, Kafka: n.kafka, Tokens: n.serving.Tokens.Digest(), Problems: n.serving.AccessProblems()}
}

// run serves each leadership in turn, until stopping ends or the node fails.
func (n *clusterNode) run(stopping context.Context) {
	for stopping.Err() == nil {
		changed := n.Changed()
		if n.Err() != nil {
			return
		}
		if leadership := n.TakeLeadership(); leadership != nil {
			n.lead(stopping, leadership)
			continue
		}
		select {
		case <-changed:
		case <-n.Handovers(): // asked of a leadership that has ended
		case <-stopping.Done():
		}
	}
}

// lead opens a broker and serves it until the leadership ends. Before a handover it answers the
// requests in flight and gives back every lease, while it can still commit.
func (n *clusterNode) lead(stopping context.Context, leadership *node.Leadership) {
	defer leadership.Release()
	core, err := n.Storage.Lead(leadership)
	if err != nil {
		if leadership.Context().Err() == nil {
			n.Fail(fmt.Errorf("cannot lead: %w", err))
		}
		return
	}
	serving := n.serving
	serving.Broker, serving.Cluster, serving.Gated = core, n.Member, true
	listeners := listener.NewSet(serving)
	if _, _, _, err := listen(n.cfg, listeners); err != nil {
		n.Fail(err)
	}
	n.listeners.Store(listeners)
	n.gate.Serve(listeners)

	grace, heir := handoverGrace, uint64(0)
	select {
	case <-leadership.Context().Done():
		grace = 0
	case heir = <-n.Handovers():
	case <-stopping.Done():
	}
	impatient := time.AfterFunc(lastCommitsWait, func() { leadership.End("its last entries were not committed in time") })
	defer impatient.Stop()
	n.gate.Serve(nil)
	n.listeners.Store(nil)
	listeners.Retire(grace)
	n.lingering.Go(listeners.Close)
	if err := core.Close(); err != nil && !core.Deposed() {
		n.cfg.Logger.Warn("could not store all that the groups had decided", "error", err)
	}
	if heir != 0 {
		n.HandOver(heir)
	}
}

// The rest of metrics.Node.

func (n *clusterNode) Limits() limits.Limits          { return n.Storage.Limits() }
func (n *clusterNode) Free() (int64, error)           { return n.Storage.Free() }
func (n *clusterNode) Certificate() *x509.Certificate { return n.serving.Certificate() }

func (n *clusterNode) Leading() *broker.Broker {
	if listeners := n.listeners.Load(); listeners != nil {
		return listeners.Broker
	}
	return nil
}

func (n *clusterNode) Connections() int {
	if listeners := n.listeners.Load(); listeners != nil {
		return listeners.Connections()
	}
	return n.gate.Connections()
}

func (n *clusterNode) BufferBytes() int {
	if listeners := n.listeners.Load(); listeners != nil {
		return listeners.BufferBytes()
	}
	return 0
}
