// Package nodetest runs the only voter of a cluster, with no sockets, for tests that need a node's files.
package nodetest

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/node"
)

// patience bounds each wait.
const patience = time.Minute

// Leader is a node that leads. It saves a manifest only when a test asks, and flushes no log by itself.
type Leader struct {
	*node.Node
	Broker *broker.Broker

	t    testing.TB
	work sync.Mutex // lets one goroutine at a time run the node's workers
}

// Lead runs node 1 in a directory that a cluster has been founded in, until the test ends.
func Lead(t testing.TB, cfg broker.Config) *Leader {
	t.Helper()
	l := &Leader{t: t}
	storage, err := broker.OpenNode(cfg)
	l.check(err)
	l.Node, err = node.Open(node.Config{ID: 1, Storage: storage, Logger: cfg.Logger, Send: func(node.Message) {}})
	l.check(err)
	l.Settle()
	leadership := l.TakeLeadership()
	if leadership == nil {
		t.Fatalf("the only voter does not lead: %v", l.Err())
	}

	stop := make(chan struct{})
	var working sync.WaitGroup
	working.Go(func() { l.workUntil(stop) })
	l.Broker, err = storage.Lead(leadership)
	l.check(err)
	t.Cleanup(func() {
		err := l.Broker.Close()
		leadership.Release()
		close(stop)
		working.Wait()
		l.Stop(node.ErrStopped)
		l.check(errors.Join(err, storage.CloseNode()))
	})
	return l
}

func (l *Leader) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *Leader) workUntil(stop <-chan struct{}) {
	for {
		select {
		case <-l.WriteDue:
		case <-l.ApplyDue:
		case <-stop:
			return
		}
		l.Settle()
	}
}

// Settle writes and applies all that is waiting.
func (l *Leader) Settle() {
	l.work.Lock()
	defer l.work.Unlock()
	for {
		l.Propose()
		wrote, err := l.Write()
		if err != nil {
			l.t.Error(err)
			return
		}
		if applied := l.Apply(); !applied && !wrote {
			return
		}
	}
}

// SaveManifest flushes every log, and writes a manifest of all that has been applied.
func (l *Leader) SaveManifest() {
	l.t.Helper()
	l.Settle()
	l.check(l.SaveNow())
	l.Settle()
}

// ChangeMembers repeats a change of the members until it has been applied.
func (l *Leader) ChangeMembers(change func() error) {
	l.t.Helper()
	err := change()
	for began := time.Now(); errors.Is(err, node.ErrPending) && time.Since(began) < patience; err = change() {
		l.Settle()
	}
	l.check(err)
}
