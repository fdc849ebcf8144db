package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// A clusterHistory collects what the clients of a run ask and are told. It is safe for concurrent use.
type clusterHistory struct {
	began time.Time

	mu       sync.Mutex
	history  clustercheck.History
	restarts []int64
	served   int64 // when the newest acknowledged record was sent
}

func newClusterHistory() *clusterHistory { return &clusterHistory{began: time.Now()} }

// now is in microseconds.
func (c *clusterHistory) now() int64 { return time.Since(c.began).Microseconds() }

// since is the span of a read that has just been answered.
func (c *clusterHistory) since(call int64) clustercheck.Span {
	return clustercheck.Span{Call: call, Return: c.now()}
}

// ended describes a request that has just returned err.
func (c *clusterHistory) ended(call int64, err error) clustercheck.Op {
	op := clustercheck.Op{Call: call, Return: c.now()}
	if err == nil {
		op.Outcome = clustercheck.OK
	} else if errors.Is(err, weir.ErrRejected) {
		op.Outcome = clustercheck.Refused
	}
	return op
}

func (c *clusterHistory) note(add func(*clustercheck.History)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	add(&c.history)
}

// A sending is records whose outcome is unknown until answer is called.
type sending struct {
	records []weir.Record
	call    int64
	first   int // of its produces in the history
}

// send makes a record with a unique value for each key, and notes each as a copy of like.
func (c *clusterHistory) send(like clustercheck.Produce, keys ...[]byte) sending {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := sending{call: c.now(), first: len(c.history.Produces)}
	like.Call = s.call
	for _, key := range keys {
		number := len(c.history.Produces)
		like.Value = fmt.Sprintf("%s-%d%s", like.Partition.Topic, number, strings.Repeat(".", number%200))
		c.history.Produces = append(c.history.Produces, like)
		s.records = append(s.records, weir.Record{Key: key, Value: []byte(like.Value)})
	}
	return s
}

func (c *clusterHistory) answer(s sending, positions []weir.Position, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range s.records {
		p := &c.history.Produces[s.first+i]
		p.Op = c.ended(s.call, err)
		if i < len(positions) && positions[i].Offset >= 0 {
			p.Outcome, p.Partition.Index, p.Offset = clustercheck.OK, positions[i].Partition, positions[i].Offset
			c.served = max(c.served, s.call)
		}
	}
}

// produce sends a record for each key, and waits for the answer.
func (c *clusterHistory) produce(ctx context.Context, client *weir.Client, topic string, keys ...[]byte) error {
	s := c.send(clustercheck.Produce{Partition: clustercheck.Partition{Topic: topic}}, keys...)
	positions, err := client.Produce(ctx, topic, s.records...)
	c.answer(s, positions, err)
	return err
}

// servedAfter reports whether a record that was sent after that time has been acknowledged.
func (c *clusterHistory) servedAfter(time int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.served > time
}

func (c *clusterHistory) saw(m weir.Message) {
	record := clustercheck.Record{Partition: partitionOf(m.Topic, m.Partition), Offset: m.Offset, Value: string(m.Value)}
	c.note(func(h *clustercheck.History) { h.Seen = append(h.Seen, record) })
}

func partitionOf(topic string, index int) clustercheck.Partition {
	return clustercheck.Partition{Topic: topic, Index: index}
}

// restarting notes that a node is about to start again.
func (c *clusterHistory) restarting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restarts = append(c.restarts, c.now())
}

// complete returns the history for the checker. It must follow the end of every client.
func (c *clusterHistory) complete(replicas ...clustercheck.Replica) clustercheck.History {
	// A node that starts learns of producers from the batches that it holds,
	// so it may store again the retry of a batch that a ring has dropped.
	for i, p := range c.history.Produces {
		if p.Partition.Topic == ringTopic && slices.ContainsFunc(c.restarts, func(at int64) bool { return p.Call <= at && at <= p.Return }) {
			c.history.Produces[i].MayRepeat = true
		}
	}
	c.history.Replicas = replicas
	return c.history
}

// acknowledgedAfter counts the acknowledged records that were sent after that time.
func (c *clusterHistory) acknowledgedAfter(time int64) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.history.Produces {
		if p.Outcome == clustercheck.OK && p.Call > time {
			n++
		}
	}
	return n
}
