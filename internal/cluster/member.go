// Package cluster runs one member of a cluster. Package node is the member's state machine, and this
// package gives it sockets, timers and goroutines. It also makes a directory a node's: see found.go
// and join.go. The broker never imports either package.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/listener"
)

// Config says how to run a member. All its fields are required.
type Config struct {
	Broker broker.Config // its Logger too
	Gate   *listener.Gate
	// Surroundings describes the node's listeners. The member adds what it knows of the disk.
	Surroundings func() node.Surroundings
}

// Member is a running node. It implements roster.Cluster.
type Member struct {
	cfg     Config
	log     *slog.Logger
	self    identity
	cluster fingerprint

	Storage *broker.Storage
	node    *node.Node
	opened  chan struct{} // closed once node is set

	socket             net.Listener
	dialTLS, listenTLS *tls.Config

	handovers chan uint64 // the heirs that an operator has asked for

	life  context.Context // ends at Close
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu       sync.Mutex // guards the rest; nests inside the node's lock
	queues   map[uint64]chan node.Message
	greeted  map[uint64]string // peer addresses
	refusals map[uint64]string
	trouble  map[string]string // by worker, why its last attempt failed

	distrustedAt time.Time // when noteDistrust last warned
}

// mendWait is how long a read waits for a damaged segment to be replaced.
const mendWait = 3 * time.Second

// Open opens a node's directory and its port for peers. Call Start next, and Close in any case.
func Open(cfg Config) (*Member, error) {
	dir := cfg.Broker.Dir
	self, err := readIdentity(dir)
	if err == nil {
		err = self.refusal(dir)
	}
	if err != nil {
		return nil, err
	}
	certificate, err := self.Authority.issue(self.ID)
	if err != nil {
		return nil, err
	}
	m := &Member{
		cfg: cfg, log: cfg.Broker.Logger, self: self, cluster: self.Authority.fingerprint(), opened: make(chan struct{}), handovers: make(chan uint64, 1),
		queues: map[uint64]chan node.Message{}, greeted: map[uint64]string{}, refusals: map[uint64]string{}, trouble: map[string]string{},
	}
	m.dialTLS, m.listenTLS = m.cluster.dialConfig(certificate), listenConfig(certificate)
	// The port comes first, so that a copy of a running node's directory is refused before it is changed.
	if m.socket, err = net.Listen("tcp", self.Peer); err != nil {
		return nil, fmt.Errorf("data directory %s belongs to node %s, which cannot listen for its peers: %w; "+
			"if that node is running, or this is a copy of its directory, give each node an empty directory and have it join", dir, self.Name, err)
	}
	cfg.Broker.MendWait = mendWait
	if m.Storage, err = broker.OpenNode(cfg.Broker); err != nil {
		return nil, errors.Join(err, m.socket.Close())
	}
	m.life, m.end = context.WithCancel(context.Background())
	m.node, err = node.Open(node.Config{ID: self.ID, Storage: m.Storage, Logger: m.log, Send: m.send})
	if err != nil {
		m.end()
	}
	close(m.opened)
	if errors.Is(err, node.ErrJournalDamaged) {
		err = m.retire(&node.Retired{Reason: err.Error()})
	}
	if err != nil {
		return nil, errors.Join(err, m.socket.Close(), m.Storage.CloseNode())
	}
	return m, nil
}

// retire notes that the node must not run under its id again, and returns the error that says what to do.
func (m *Member) retire(why *node.Retired) error {
	retired := m.self
	retired.Retired, retired.Removed = why.Reason, why.Removed
	return errors.Join(retired.refusal(m.cfg.Broker.Dir), retired.write(m.cfg.Broker.Dir))
}

// Start begins to talk to the peers.
func (m *Member) Start() {
	m.observe()
	m.Storage.StartJanitors()
	m.tasks.Go(m.accept)
	m.startWorkers()
}

// PeerAddress is where the member listens for its peers.
func (m *Member) PeerAddress() string { return m.self.Peer }

// TakeLeadership returns a leadership that has begun, once, and otherwise nil. The caller must release it.
func (m *Member) TakeLeadership() *node.Leadership { return m.node.TakeLeadership() }

// Err is why the member has stopped by itself, or nil. The caller must then close it.
func (m *Member) Err() error { return m.node.Err() }

// Fail stops the member.
func (m *Member) Fail(cause error) { m.node.Stop(cause) }

// Resign keeps the member from leading again, or being asked to. Call it first when stopping.
func (m *Member) Resign() { m.node.Resign() }

// handoverWait is how long a stopping leader waits for its successor.
const handoverWait = 2 * time.Second

// Close passes on the lead if the member has it, saves a manifest, and stops. Any leadership must
// have been released. Close returns why the member stopped by itself, if it did.
func (m *Member) Close() error {
	m.node.Resign()
	m.awaitSuccessor()
	m.mu.Lock()
	m.end()
	m.mu.Unlock()
	err := m.socket.Close()
	m.tasks.Wait()

	if saveErr := m.saveForNextStart(); saveErr != nil {
		m.log.Warn("could not save a manifest, so the next start will replay the journal", "error", saveErr)
	}
	cause := m.node.Err()
	m.node.Stop(node.ErrStopped)
	if retired, ok := errors.AsType[*node.Retired](cause); ok {
		cause = m.retire(retired)
	}
	err = errors.Join(err, m.Storage.CloseNode())
	if failure := m.Storage.Err(); failure != nil { // the rest only follows from it
		return failure
	}
	return errors.Join(cause, err)
}

// awaitSuccessor stays until another node leads, since that node may need this one's vote.
func (m *Member) awaitSuccessor() {
	if m.node.Leader() != m.self.ID || !m.node.HandOver(0) {
		return
	}
	ctx, cancel := context.WithTimeout(m.life, handoverWait)
	defer cancel()
	for ctx.Err() == nil {
		changed := m.node.Changed()
		if m.RemoteLeader() != 0 || m.node.Err() != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// saveForNextStart does the last work of the workers, which have ended.
func (m *Member) saveForNextStart() error {
	if _, err := m.node.Write(); err != nil {
		return err
	}
	for m.node.Apply() {
	}
	if err := m.node.SaveNow(); err != nil {
		return err
	}
	_, err := m.node.Write()
	return err
}
