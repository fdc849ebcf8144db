package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/errcode"
)

// Each node sends its messages to each other node over a link of its own. Messages are dropped
// while that link is down, and raft sends again what matters. The receiver writes a byte now and
// then: without it, a link that a partition has broken would wait out TCP's ever longer retries.
//
// A message's frame is a kind, i64 Frames, i64 Seen, and the contents.
const (
	kindRaft    = 'r' // a raftpb.Message
	kindReport  = 's' // JSON
	kindRemoved = 'x' // nothing

	messageHeader = 17

	queuedMessages = 1024
	redialEvery    = 100 * time.Millisecond
	pulseEvery     = 500 * time.Millisecond
	keptBuffer     = 2 << 20 // a larger buffer is not used again
)

func appendMessage(buf []byte, m node.Message) (_ []byte, err error) {
	buf, at := beginFrame(buf)
	header := func(kind byte) []byte {
		return be.AppendUint64(be.AppendUint64(append(buf, kind), uint64(m.Frames)), uint64(m.Seen))
	}
	switch {
	case m.Raft != nil:
		buf, err = proto.MarshalOptions{}.MarshalAppend(header(kindRaft), m.Raft)
	case m.Report != nil:
		var report []byte
		report, err = json.Marshal(m.Report)
		buf = append(header(kindReport), report...)
	default:
		buf = header(kindRemoved)
	}
	if err != nil {
		return nil, err
	}
	return endFrame(buf, at), nil
}

// decodeMessage copies what it needs of body.
func decodeMessage(body []byte, from, to uint64) (m node.Message, err error) {
	if len(body) < messageHeader {
		return m, errMalformed
	}
	m = node.Message{From: from, To: to, Frames: int64(be.Uint64(body[1:])), Seen: int64(be.Uint64(body[9:]))}
	contents := body[messageHeader:]
	switch body[0] {
	case kindRaft:
		m.Raft = new(pb.Message)
		if err = proto.Unmarshal(contents, m.Raft); err == nil && (m.Raft.GetFrom() != from || m.Raft.GetTo() != to) {
			err = errMalformed
		}
	case kindReport:
		m.Report = new(node.Report)
		err = json.Unmarshal(contents, m.Report)
	case kindRemoved:
		m.Removed = true
	default:
		err = errMalformed
	}
	return m, err
}

// send is node.Config.Send.
func (m *Member) send(message node.Message) {
	m.mu.Lock()
	queue := m.queues[message.To]
	if queue == nil && m.life.Err() == nil {
		queue = make(chan node.Message, queuedMessages)
		m.queues[message.To] = queue
		m.tasks.Go(func() { m.keepSending(message.To, queue) })
	}
	m.mu.Unlock()
	select {
	case queue <- message:
	default:
	}
}

// keepSending opens a link to a peer whenever there is a message for it.
func (m *Member) keepSending(to uint64, queue chan node.Message) {
	<-m.opened
	for {
		var first node.Message
		select {
		case first = <-queue:
		case <-time.After(time.Minute): // it has been removed, or it would get reports
			m.forgetPeer(to)
			return
		case <-m.life.Done():
			return
		}
		ctx, cancel := context.WithTimeout(m.life, 2*dialTimeout)
		l, _, err := m.open(ctx, to, greeting{For: forMessages})
		cancel()
		m.noteRefusal(to, err)
		if err == nil {
			err = m.stream(l, first, queue)
		}
		m.log.Debug("cannot send to a peer", "id", to, "cause", err)
		for len(queue) > 0 {
			<-queue
		}
		m.node.Unreachable(to)
		pause(m.life, redialEvery)
	}
}

func (m *Member) forgetPeer(id uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.queues, id)
	delete(m.refusals, id)
}

// stream sends messages until the link fails. Those that are waiting share a write.
func (m *Member) stream(l *link, next node.Message, queue chan node.Message) (err error) {
	l.patience = 4 * pulseEvery
	ctx, cancel := context.WithCancelCause(m.life)
	var pulses sync.WaitGroup
	defer pulses.Wait()
	defer l.hangUp()
	pulses.Go(func() {
		var err error
		for pulse := make([]byte, 1); err == nil; {
			_, err = l.Read(pulse)
		}
		cancel(err)
		l.hangUp()
	})
	var buf []byte
	for {
		if buf, err = appendMessage(buf, next); err != nil {
			return err
		}
		if len(queue) == 0 || len(buf) >= 64<<10 {
			if _, err := l.Write(buf); err != nil {
				return err
			}
			buf = reuse(buf, next.Report != nil)
		}
		select {
		case next = <-queue:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// reuse empties a buffer. It lets go of one that is very large, and now and then of any large one,
// so that an idle node is small.
func reuse(buf []byte, nowAndThen bool) []byte {
	if cap(buf) > keptBuffer || nowAndThen && cap(buf) > 16<<10 {
		return nil
	}
	return buf[:0]
}

// receive gives the node a peer's messages until the link fails.
func (m *Member) receive(l *link, from uint64, address string) error {
	m.mu.Lock()
	m.greeted[from] = address
	m.mu.Unlock()
	if err := writeJSON(l, welcome{}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(m.life)
	var pulses sync.WaitGroup
	defer pulses.Wait()
	defer cancel()
	pulses.Go(func() { pulse(ctx, l) })
	in := bufio.NewReader(l)
	for buf := []byte(nil); ; {
		body, err := readFrame(in, frameBytes, buf)
		if err != nil {
			return err
		}
		message, err := decodeMessage(body, from, m.self.ID)
		if err != nil {
			return err
		}
		m.node.Step(message)
		buf = reuse(body, message.Report != nil)
	}
}

func pulse(ctx context.Context, w io.Writer) {
	for err := error(nil); err == nil && ctx.Err() == nil; pause(ctx, pulseEvery) {
		_, err = w.Write([]byte{0})
	}
}

// noteRefusal remembers, for health, why a peer will not talk to this node. An ordinary failure to connect is not that.
func (m *Member) noteRefusal(id uint64, err error) {
	var problem string
	switch {
	case errors.Is(err, errOtherCluster):
		problem = fmt.Sprintf("the node at %s belongs to another cluster, which `weir cluster init` or `recover` began there: "+
			"decide which of the two has the records that you want, and only then empty the other's directories and have them join", m.addressOf(id))
	case errcode.Is(err, errcode.Unsupported):
		problem = err.Error()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if problem != "" && problem != m.refusals[id] {
		m.log.Error(problem)
	}
	m.refusals[id] = problem
}
