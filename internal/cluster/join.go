package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// Place is what the flags of `weir serve` say about a node. Every field but Dir and Logger may be empty.
type Place struct {
	Dir        string
	Peer, Name string
	Join       []string                // the peer addresses of some members
	Key        func() (JoinKey, error) // called only if the node has to join
	Logger     *slog.Logger
}

// ErrNoPeer refuses a new node that is told to join, and not where it can be reached.
var ErrNoPeer = errors.New("a node that joins needs --peer, the HOST:PORT at which the other nodes reach it")

// An admission is what a joiner gets.
type admission struct {
	ID        uint64          `json:"id"`
	Authority authority       `json:"authority"`
	Members   []format.Member `json:"members"`
}

// Settle checks a directory against the flags, and has it join the cluster if it must and may. It
// keeps trying until ctx ends. It changes nothing before the cluster has admitted the node.
func Settle(ctx context.Context, p Place) error {
	if !datadir.IsANode(vfs.OS, p.Dir) {
		return p.settleNew(ctx)
	}
	self, err := readIdentity(p.Dir)
	if err != nil {
		return err
	}
	if cmp.Or(p.Peer, self.Peer) != self.Peer || cmp.Or(p.Name, self.Name) != self.Name {
		return fmt.Errorf("data directory %s belongs to node %s at %s, and a node keeps its name and its peer address: "+
			"a directory cannot be copied to make another node, so give a new node an empty directory of its own; "+
			"if this is the only node of its cluster, `weir cluster recover` can change the two", p.Dir, self.Name, self.Peer)
	}
	if err := self.refusal(p.Dir); !errors.Is(err, ErrRetired) || len(p.Join) == 0 {
		return err
	}
	p.Logger.Warn("joining again, as a new node", "because", self.Retired)
	p.Peer, p.Name = self.Peer, self.Name
	return p.join(ctx, new(self.Authority.fingerprint()), datadir.SetJournalAside)
}

func (p Place) settleNew(ctx context.Context) error {
	switch {
	case len(p.Join) == 0 && p.Peer == "" && p.Name == "":
		return nil // one machine
	case len(p.Join) == 0:
		return fmt.Errorf("data directory %s is in no cluster, and never starts one by itself: for a new or wiped node add --join and --join-key-file; "+
			"for the first node of a new cluster run `weir cluster init`", p.Dir)
	case p.Peer == "":
		return ErrNoPeer
	}
	if err := datadir.CheckOurs(vfs.OS, p.Dir); err != nil {
		return err
	}
	topics, err := datadir.ListTopics(vfs.OS, p.Dir)
	if len(topics) > 0 {
		return fmt.Errorf("data directory %s holds topics, which joining would destroy: give the node an empty directory, "+
			"or begin a cluster from these topics with `weir cluster init`", p.Dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	p.Name = cmp.Or(p.Name, p.Peer)
	return p.join(ctx, nil, datadir.Reset)
}

// join has the node admitted, and then prepares its directory. The node's file is written last, so
// after a crash the node joins once more. former is the cluster whose records the directory holds, or nil.
func (p Place) join(ctx context.Context, former *fingerprint, prepare func(vfs.FS, string) error) error {
	key, err := p.Key()
	if err != nil {
		return err
	}
	if former != nil && *former != key.cluster {
		return fmt.Errorf("data directory %s holds the records of another cluster than the join key's: empty it to join this one", p.Dir)
	}
	if datadir.HoldsLogs(vfs.OS, p.Dir) { // a broker may be running there, and an admission could not be taken back
		if err := whileLocked(p.Dir, func(vfs.FS, string) error { return nil }); err != nil {
			return err
		}
	}
	socket, err := net.Listen("tcp", p.Peer)
	if err != nil {
		return fmt.Errorf("cannot listen for peers: %w; give --peer an address of this machine that nothing else uses", err)
	}
	if err := socket.Close(); err != nil {
		return err
	}
	admitted, err := p.askToJoin(ctx, key)
	if err != nil {
		return err
	}
	if err := whileLocked(p.Dir, prepare); err != nil {
		return err
	}
	err = withStorage(p.Dir, p.Logger, func(storage *broker.Storage) error {
		if err := node.Enlist(storage, admitted.Members); err != nil {
			return err
		}
		return identity{ID: admitted.ID, Name: p.Name, Peer: p.Peer, Authority: admitted.Authority}.write(p.Dir)
	})
	if err == nil {
		p.Logger.Info("joined the cluster as a learner", "cluster", key.cluster.String(), "name", p.Name)
	}
	return err
}

// askToJoin asks each address in turn, and the leader that any of them names, until one admits or refuses the node.
func (p Place) askToJoin(ctx context.Context, key JoinKey) (*admission, error) {
	g := greeting{For: forJoin, Secret: key.secret, Joiner: &format.Member{Name: p.Name, Peer: p.Peer, Attempt: rand.Text()}}
	others := slices.DeleteFunc(slices.Clone(p.Join), func(address string) bool { return address == p.Peer })
	if len(others) == 0 {
		return nil, errors.New("cannot join: --join names only this node itself; add another node's peer address")
	}
	answers := make([]string, len(others))
	var warnedAt time.Time
	for turn, began := 0, time.Now(); ; turn = (turn + 1) % len(others) {
		address := others[turn]
		l, w, err := dial(ctx, address, key.cluster.dialConfig(), g)
		if errcode.Is(err, errcode.Unavailable) && w.Leader != "" {
			address = w.Leader
			l, w, err = dial(ctx, address, key.cluster.dialConfig(), g)
		}
		if err == nil {
			l.hangUp()
			if w.Admission == nil || w.Admission.Authority.fingerprint() != key.cluster {
				return nil, errMalformed
			}
			return w.Admission, nil
		}
		if refusal := refusalToJoin(address, err); refusal != nil {
			return nil, refusal
		}
		if ctx.Err() != nil {
			return nil, errors.New("stopped before joining; the directory is unchanged")
		}
		answers[turn] = fmt.Sprintf("%s: %v", address, err)
		waited := time.Since(began)
		if waited > 3*time.Second && time.Since(warnedAt) > 10*time.Second {
			warnedAt = time.Now()
			p.Logger.Warn("waiting to join; each address of --join must be a node's --peer", "answers", strings.Join(answers, "; "))
		}
		pause(ctx, min(redialEvery+waited/10, time.Second))
	}
}

// refusalToJoin explains an error that trying again would not mend, and returns nil for any other.
func refusalToJoin(address string, err error) error {
	refusal, refused := errors.AsType[*errcode.Error](err)
	switch {
	case errors.Is(err, errOtherCluster):
		return fmt.Errorf("cannot join: the join key is not that of the cluster at %s: check the address, and get that cluster's key with `weir cluster key`", address)
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("cannot join: %s is no node's port for peers: give --join the --peer address of a running node, and not its address for clients", address)
	case refused && refusal.Code != errcode.Unavailable:
		return fmt.Errorf("cannot join: %w", err)
	}
	return nil
}

// admit is the other side of askToJoin.
func (m *Member) admit(l *link, g greeting) error {
	if g.Joiner == nil || g.Joiner.Attempt == "" {
		return errMalformed
	}
	joiner := format.Member{Name: g.Joiner.Name, Peer: g.Joiner.Peer, Attempt: g.Joiner.Attempt}
	if err := cmp.Or(CheckName(joiner.Name), CheckAddress(joiner.Peer)); err != nil {
		return errcode.New(errcode.Invalid, "%v", err)
	}
	ctx, cancel := context.WithTimeout(m.life, silence/2)
	defer cancel()
	var id uint64
	err := m.untilApplied(ctx, func() (err error) {
		id, err = m.node.Admit(joiner, g.Secret)
		return err
	})
	if errcode.Is(err, errcode.Unauthenticated) {
		m.log.Warn("refused a node with a wrong join key", "from", l.RemoteAddr())
	}
	if errors.Is(err, node.ErrPending) && m.node.Leader() == 0 {
		return m.NoLeader()
	}
	if err != nil {
		return err
	}
	m.log.Info("admitted a node", "name", joiner.Name, "peer", joiner.Peer)
	return writeJSON(l, welcome{Admission: &admission{id, m.self.Authority, m.node.Members().Members}})
}

func whileLocked(dir string, change func(vfs.FS, string) error) error {
	lock, err := datadir.Lock(vfs.OS, dir)
	if err != nil {
		return err
	}
	if err = errors.Join(change(vfs.OS, dir), lock.Close()); err != nil {
		return fmt.Errorf("data directory %s: %w", dir, err)
	}
	return nil
}

func withStorage(dir string, log *slog.Logger, use func(*broker.Storage) error) error {
	storage, err := broker.OpenNode(broker.Config{Dir: dir, Logger: log})
	if err != nil {
		return err
	}
	return errors.Join(use(storage), storage.CloseNode())
}
