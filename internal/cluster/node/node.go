// Package node is one member of a cluster, as a state machine. Messages, ticks and calls of its
// workers go in, and messages come out. It has no socket, timer or goroutine: package cluster
// gives it those, and a simulation drives it from one seeded queue.
//
// Consensus is go.etcd.io/raft. This package adds no rule of election or replication.
//
//	broker --> Leadership --> Propose --> raft <--> Step, Tick, Send
//	                                       |
//	                        Write: journal | Apply: segments and topics
//	                                       |
//	                        Save: manifest | Mend: pull from a peer
//
// Write, Apply, Save and Mend are the four workers. Only they touch the disk, except that raft may
// read an old entry. Each may be called from a goroutine of its own, and only one call of each may
// run at a time.
package node

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
)

// TickEvery is how often Tick must be called. The other times are counted in ticks.
const TickEvery = 50 * time.Millisecond

const (
	second         = int64(time.Second / TickEvery)
	heartbeatTicks = 2
	electionTicks  = 15 // a follower waits for one to two times this

	messageBytes  = 256 << 10 // of the entries in one message, unless it has only one
	inflightBytes = 1 << 20   // sent to one follower and not yet acknowledged
	applyingBytes = 512 << 10 // handed to the applier and not yet applied
)

// Config is what a node needs. All its fields are required.
type Config struct {
	ID      uint64
	Storage *broker.Storage // from broker.OpenNode
	Logger  *slog.Logger
	// Send passes a message to a peer, or drops it. It must neither block nor call the node.
	Send func(Message)
}

// Node is one member. Its methods may be called concurrently.
type Node struct {
	Config

	// Each of these is signalled when its worker has something to do. Save and Mend must also be
	// called a few times a second.
	WriteDue, ApplyDue, SaveDue, MendDue chan struct{}

	// applyMu is held across I/O, to apply entries or to change the storage's topics. It guards
	// contents, and is taken before mu.
	applyMu  sync.Mutex
	contents format.Contents // as of applied

	mender mender

	// Each is set when its worker has finished a step of a long task, and cleared at the next tick.
	writerMoved, applierMoved atomic.Bool

	mu      sync.Mutex // guards the rest; release it with unlock wherever raft is called
	raft    *raft.RawNode
	log     *raftLog
	ticks   int64
	changed chan struct{} // closed and replaced when the leader, the leadership or the members change
	err     error         // why the node has stopped

	// What raft has last said.
	role                 raft.StateType
	leader, term, commit uint64
	lastIndex            uint64 // counts the entries that the journal has yet to sync
	leaderChanges        int64
	leaderSince          int64 // the tick at which leader last changed

	// These three change under both applyMu and mu.
	applied, appliedTerm uint64
	members              format.Membership

	writer     writer
	applier    applier
	leadership *Leadership // the present one, or the last until it is quite over
	stopping   bool        // no leadership may begin
	reads      reads
	peers      peers
	changes    memberChanges
	shortfall  shortfall
}

// Open reads a node's journal. Its error may be ErrJournalDamaged.
func Open(cfg Config) (*Node, error) {
	log, err := loadLog(cfg.Storage.Logs().NodeJournal())
	if err != nil {
		return nil, err
	}
	n := newNode(cfg, log)
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID: cfg.ID, Storage: log, Applied: n.applied, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		MaxSizePerMsg: messageBytes, MaxInflightMsgs: 256, MaxInflightBytes: inflightBytes, MaxCommittedSizePerReady: applyingBytes,
		AsyncStorageWrites: true, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
		DisableProposalForwarding: true, ReadOnlyOption: raft.ReadOnlySafe,
		Logger: &raft.DefaultLogger{Logger: slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelDebug)},
	})
	if err != nil {
		return nil, err
	}
	n.shortfall.lacking = !n.holds(n.contents)
	n.shortfall.replayTo = n.commit
	return n, errors.Join(n.begin(), n.Err())
}

// begin has raft hand out the committed entries. The only voter need not wait for an election.
func (n *Node) begin() error {
	n.mu.Lock()
	defer n.unlock()
	if len(n.members.Voters) == 1 && n.members.IsVoter(n.ID) {
		return n.raft.Campaign()
	}
	return nil
}

func newNode(cfg Config, log *raftLog) *Node {
	due := func() chan struct{} { return make(chan struct{}, 1) }
	m := log.saved
	n := &Node{
		Config: cfg, WriteDue: due(), ApplyDue: due(), SaveDue: due(), MendDue: due(), changed: make(chan struct{}),
		log: log, contents: m.Clone(), members: m.Membership, applied: m.Index, appliedTerm: m.Term,
		term: log.state.term, commit: max(log.state.commit, m.Index), lastIndex: log.last(),
	}
	n.mender.lostSince = map[commitlog.LogID]int64{}
	n.peers.byID, n.peers.frames = map[uint64]*peer{}, log.journal.Frames()
	return n
}

// lock takes mu and reports true, unless the node has stopped.
func (n *Node) lock() bool {
	n.mu.Lock()
	if n.err != nil {
		n.mu.Unlock()
		return false
	}
	return true
}

// unlock carries out all that raft has decided, and releases mu. Defer it, so that it catches a failed read.
func (n *Node) unlock() {
	defer n.mu.Unlock()
	defer func() { n.stopIfUnreadable(recover()) }()
	n.stopIfUnreadable(recover())
	for n.err == nil && n.raft.HasReady() {
		n.carryOut(n.raft.Ready())
	}
}

func (n *Node) stopIfUnreadable(panicked any) {
	if failure, ok := panicked.(readFailure); ok {
		n.stop(fmt.Errorf("cannot read the journal: %w", failure.error))
	} else if panicked != nil {
		panic(panicked)
	}
}

// carryOut sends raft's messages to the peers and the workers. A leadership ends before the
// applier is given any entry of another.
func (n *Node) carryOut(ready raft.Ready) {
	if ready.HardState != nil {
		n.term, n.commit = ready.GetTerm(), ready.GetCommit()
	}
	if ready.SoftState != nil {
		n.role = ready.RaftState
		n.noteLeader(ready.Lead)
	}
	if l := n.leadership; l != nil && (n.role != raft.StateLeader || n.term != l.term) {
		n.endLeadership("another node may lead")
	}
	for _, m := range ready.Messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
			n.queueWrite(m)
		case raft.LocalApplyThread:
			n.queueApply(applyTask{message: m})
		default:
			n.deliver(m)
		}
	}
	for _, state := range ready.ReadStates {
		n.confirmed(state.RequestCtx)
	}
}

// deliver passes on one of raft's messages, which may be for this node.
func (n *Node) deliver(m *pb.Message) {
	if m.GetTo() != n.ID {
		n.send(Message{To: m.GetTo(), Raft: m})
	} else if err := n.raft.Step(m); err != nil {
		n.Logger.Debug("raft ignored its own message", "type", m.GetType(), "error", err)
	}
}

func (n *Node) noteLeader(leader uint64) {
	if leader == n.leader {
		return
	}
	n.leader, n.leaderSince = leader, n.ticks
	if leader != raft.None {
		n.leaderChanges++
		n.Logger.Info("the cluster has a leader", "leader", n.nameOf(leader), "term", n.term)
	}
	n.announce()
}

// Tick tells the node that TickEvery has passed.
func (n *Node) Tick() {
	if !n.lock() {
		return
	}
	defer n.unlock()
	n.ticks++
	n.raft.Tick()
	n.watchWorkers()
	n.watchPeers()
	if n.ticks%reportTicks == 1 {
		n.sendReports()
	}
	n.trimCache()
	if n.role == raft.StateLeader {
		n.giveWayIfUnfit()
		n.guardLastRoom()
		n.retryLostSnapshots()
		n.tendMembers()
		if n.leadership == nil {
			signal(n.ApplyDue)
		}
	}
}

// Changed is closed when the leader, the leadership or the members next change, or the node stops.
// Get the channel before looking at them.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

func (n *Node) announce() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// Leader is the id of the leader, or 0 if none is known.
func (n *Node) Leader() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leader
}

// ErrStopped is the error of a node that was told to stop.
var ErrStopped = errors.New("the node has stopped")

// Stop ends the node for good. Its workers do nothing from then on, except that one more Apply
// fails what its leadership has left waiting.
func (n *Node) Stop(cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stop(cause)
}

func (n *Node) stop(cause error) {
	if n.err == nil {
		n.err, n.leader = cause, raft.None
		n.endLeadership("the node is stopping")
		n.announce()
	}
}

// Err is why the node has stopped, or nil. It may be a *Retired.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
