package cluster

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs"
)

// Init makes a stopped broker's directory, new or full of data, the only node of a new cluster, and
// returns the join key. It is safe to interrupt it and run it again.
func Init(p Place) (key string, err error) {
	if datadir.IsANode(vfs.OS, p.Dir) {
		return "", fmt.Errorf("data directory %s is a node's already: `weir cluster key` prints the join key of a running cluster, "+
			"and `weir cluster recover` is for one that has lost its majority", p.Dir)
	}
	if datadir.HoldsLogs(vfs.OS, p.Dir) {
		if err := p.settleOneMachine(); err != nil {
			return "", err
		}
	}
	p.Name = cmp.Or(p.Name, p.Peer)
	return p.found()
}

// settleOneMachine moves every record out of the journal. It refuses damage, which no joiner could get past.
func (p Place) settleOneMachine() error {
	report, err := offline.Verify(vfs.OS, p.Dir)
	if err != nil {
		return err
	}
	if damage := report.Err(); damage != nil {
		return fmt.Errorf("nothing was changed, since a cluster must begin from intact data: run `weir repair` first\n%w", damage)
	}
	b, err := broker.Open(broker.Config{Dir: p.Dir, Logger: p.Logger})
	if errors.Is(err, broker.ErrNodesJournal) { // an earlier attempt got that far, or the node's file was lost
		return nil
	}
	if err != nil {
		return err
	}
	return b.Close()
}

// Recover makes a stopped node the only node of a new cluster, with all that it holds, and returns
// the join key. The old cluster's other nodes are then refused. Peer and Name may be empty, to keep the node's own.
func Recover(p Place) (key string, err error) {
	if !datadir.IsANode(vfs.OS, p.Dir) {
		return "", fmt.Errorf("data directory %s is no node's: to begin a cluster there, run `weir cluster init`", p.Dir)
	}
	self, err := readIdentity(p.Dir)
	if err != nil {
		return "", err
	}
	if p.Name == "" && self.Name != self.Peer {
		p.Name = self.Name
	}
	p.Peer = cmp.Or(p.Peer, self.Peer)
	p.Name = cmp.Or(p.Name, p.Peer)
	key, err = p.found()
	if !errors.Is(err, node.ErrJournalDamaged) {
		return key, err
	}
	p.Logger.Warn("setting the journal aside, so the newest records and changes may be lost", "because", err)
	if err := whileLocked(p.Dir, datadir.SetJournalAside); err != nil {
		return "", err
	}
	return p.found()
}

// found gives the directory a new authority and a first manifest. An old node is marked
// first, so that a crash cannot leave it with one cluster's identity and the other's journal.
func (p Place) found() (key string, err error) {
	self := identity{ID: 1, Name: p.Name, Peer: p.Peer}
	if self.Authority, err = newAuthority(); err != nil {
		return "", err
	}
	secret := rand.Text()
	err = withStorage(p.Dir, p.Logger, func(storage *broker.Storage) error {
		if datadir.IsANode(vfs.OS, p.Dir) {
			halfway := self
			halfway.Recovering = true
			if err := halfway.write(p.Dir); err != nil {
				return err
			}
		}
		if err := node.Found(storage, format.Member{Name: p.Name, Peer: p.Peer}, secret, p.Logger); err != nil {
			return err
		}
		return self.write(p.Dir)
	})
	if err != nil {
		return "", err
	}
	return JoinKey{self.Authority.fingerprint(), secret}.text(), nil
}
