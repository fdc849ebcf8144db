package clustersim

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
)

type message = node.Message

// weather is the chances of the small faults, which go on all the time.
type weather struct {
	drop, repeat, delay       float64 // of a message; a delay also reorders
	failedPulls, shortAnswers float64
	slowSyncs, slowWorkers    float64
	pullTime                  time.Duration // added to every request of a pull
}

func connected(a, b *machine) bool { return !a.cutFrom[b] && !b.cutFrom[a] }

// isolate cuts every link of a machine, in both directions.
func (m *machine) isolate() {
	for _, other := range m.w.others(m) {
		m.cutFrom[other], other.cutFrom[m] = true, true
	}
}

func (w *world) reconnect() {
	for _, m := range w.machines {
		clear(m.cutFrom)
	}
}

// send is the node's Send.
func (p *process) send(m message) {
	w, to := p.w, p.w.byID[m.To]
	if p.dead || to == nil || w.filter != nil && !w.filter(p.machine, to, m) || p.dead {
		return
	}
	var encoded []byte
	if m.Raft != nil {
		encoded = w.encode(m.Raft)
		w.note(encoded)
	}
	w.note(binary.BigEndian.AppendUint64(nil, m.To<<32+uint64(m.Frames)))
	if m.Raft.GetType() == pb.MsgSnap {
		w.counts["snapshots_sent"]++
	}
	switch {
	case to.cutFrom[p.machine]:
	case w.chance(w.weather.drop):
		w.counts["messages_dropped"]++
		if w.chance(0.2) {
			p.later(ms, func() { p.Unreachable(m.To) })
		}
	case w.chance(w.weather.repeat):
		w.counts["messages_repeated"]++
		w.carry(to, m, encoded, w.between(0, 2*time.Second))
		fallthrough
	default:
		w.carry(to, m, encoded, w.latency())
	}
}

func (w *world) encode(m *pb.Message) []byte {
	encoded, err := proto.Marshal(m)
	w.must(err)
	return encoded
}

func (w *world) latency() time.Duration {
	if w.chance(w.weather.delay) {
		w.counts["messages_delayed"]++
		return w.between(0, pick(w, 30*ms, 300*ms, 2*time.Second))
	}
	return ms
}

// carry delivers a copy of a message to whichever process runs on a machine after a delay.
func (w *world) carry(to *machine, m message, encoded []byte, delay time.Duration) {
	if m.Raft != nil {
		m.Raft = new(pb.Message)
		w.must(proto.Unmarshal(encoded, m.Raft))
	}
	if m.Report != nil {
		m.Report = new(*m.Report)
	}
	w.after(delay, func() {
		if p := to.proc; p != nil {
			p.run(&p.backlog, func() { p.Step(m) })
		}
	})
}

var errNoAnswer = errors.New("the peer did not answer")

// ask is the node's Ask. The world goes on while the request and the answer travel, so either side
// may crash meanwhile.
func (p *process) ask(id uint64, r node.Request, buf []byte) (node.Verdict, commitlog.Extract, error) {
	w, source := p.w, p.w.byID[id]
	if p.dead || source == nil {
		return 0, commitlog.Extract{}, errNoAnswer
	}
	p.wait(w.between(0, 2*ms))
	peer := source.proc
	if peer == nil || peer.ID != id || peer.paused || source == w.unanswering || !connected(p.machine, source) || w.chance(w.weather.failedPulls) {
		w.counts["pulls_failed"]++
		return 0, commitlog.Extract{}, errNoAnswer
	}
	verdict, x := peer.Answer(r, buf)
	x.Batches = slices.Clone(w.shorten(x.Batches))
	p.wait(w.between(0, 2*ms) + w.weather.pullTime)
	if p.dead || peer.dead {
		w.counts["pulls_failed"]++
		return 0, commitlog.Extract{}, errNoAnswer
	}
	if verdict == node.Has {
		w.counts["pulls"]++
	} else {
		w.counts["pulls_refused"]++
	}
	return verdict, x, nil
}

// shorten may keep only the first few batches. Every log here is smaller than one full answer.
func (w *world) shorten(batches []byte) []byte {
	if !w.chance(w.weather.shortAnswers) {
		return batches
	}
	var size int64
	for n := 3; n > 0 && size < int64(len(batches)); n-- {
		size += record.Batch(batches[size:]).Size()
	}
	return batches[:size]
}
