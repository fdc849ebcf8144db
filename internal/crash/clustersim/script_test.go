package clustersim

import (
	"errors"
	"fmt"
	"testing"
	"testing/cryptotest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/settings"
)

// A case is a script, which makes one situation arise and says what must follow. After the script
// the cluster is healed and audited, like a random history.

const soon = 5 * time.Second

// scripted plays a script on an empty world, with a few seeds.
func scripted(t *testing.T, script func(w *world)) {
	t.Helper()
	for seed := *firstSeed; seed < *firstSeed+uint64(max(*histories, 2)); seed++ {
		cryptotest.SetGlobalRandom(t, seed)
		w := newWorld(seed, trace())
		if err := w.play(func() { script(w); w.finish() }); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// onThree plays a script on three voters that have the empty topic orders. a leads.
func onThree(t *testing.T, script func(w *world, a, b, c *machine, orders clustercheck.Partition)) {
	t.Helper()
	scripted(t, func(w *world) {
		w.form(3)
		script(w, w.machines[0], w.machines[1], w.machines[2], w.create(orders, smallTopic(1, 0)))
	})
}

// form makes a cluster, which its first machine leads.
func (w *world) form(size int) {
	w.addMachine().found()
	for range size - 1 {
		w.addMachine().join()
	}
	w.awaitWhole()
}

// require notes a failure and goes on, so that the audit can say which promise is broken.
func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		w.unmet = errors.Join(w.unmet, fmt.Errorf("at %v: %s", w.now.Round(ms), fmt.Sprintf(format, args...)))
	}
}

// interrupt waits for a condition, and then calls do. Unlike await, it looks during a pull too.
func (w *world) interrupt(what string, holds func() bool, do func()) {
	done := false
	w.repeat(ms/5, func() bool {
		done = holds()
		if done {
			do()
		}
		return !done
	})
	w.await(what, 2*soon, func() bool { return done })
}

// confirm makes an operator's call at the leader, and waits for its confirmation.
func (w *world) confirm(what string, call func(s *session, done func())) {
	confirmed := false
	call(w.leader().session(), func() { confirmed = true })
	w.await(what+" is confirmed", soon, func() bool { return confirmed })
}

func (w *world) create(name string, with settings.Topic) clustercheck.Partition {
	w.confirm("the creation of "+name, func(s *session, done func()) { s.create(name, with, done) })
	return partitionsOf(w.leader().session().topic(name))[0]
}

func (w *world) delete(name string) {
	w.confirm("the deletion of "+name, func(s *session, done func()) { s.delete(name, done) })
}

func (w *world) setCapacity(name string, capacity int64) {
	w.confirm("the new capacity", func(s *session, done func()) {
		s.alter(name, func(t *settings.Topic) { t.Capacity = capacity }, done)
	})
}

// session is the machine's session, if it has one that has not ended.
func (m *machine) session() *session {
	if m.proc == nil || m.proc.session == nil || m.proc.session.isOver() {
		return nil
	}
	return m.proc.session
}

// send sends a batch of one record to a machine that leads, and does not wait.
func (p *producer) send(to *machine) *batch {
	b := p.add(1, 300)
	p.sendTo(to.session())
	return b
}

func (w *world) awaitAck(b *batch) {
	w.await("the batch is acknowledged", soon, func() bool { return b.acknowledged })
}

// produceAt stores records of 300 bytes, one by one. A dozen fill a segment, and a file of the journal.
func (w *world) produceAt(leader *machine, part clustercheck.Partition, records int) {
	p := w.newProducer(part)
	for range records {
		w.awaitAck(p.send(leader))
	}
}

func (w *world) produce(part clustercheck.Partition, records int) {
	w.produceAt(w.leader(), part, records)
}

// outrun stores so many records that the leader drops the entries that an absent node needs.
func (w *world) outrun(part clustercheck.Partition) {
	for range 4 {
		w.produce(part, 30)
		w.runFor(time.Second)
	}
}

// successor waits until a machine other than old leads.
func (w *world) successor(old *machine) (next *machine) {
	w.await("another node leads", 2*soon, func() bool {
		for _, m := range w.others(old) {
			if m.session() != nil {
				next = m
			}
		}
		return next != nil
	})
	return next
}

// makeLead hands the lead to a machine.
func (w *world) makeLead(heir *machine) {
	w.awaitWhole()
	if leader := w.leader(); leader != heir {
		w.require(leader.proc.HandOver(heir.id), "%s did not hand over", leader.name)
		leader.proc.settle()
	}
	w.await(heir.name+" leads", soon, func() bool { return heir.session() != nil })
}

// end is the end of a partition on a machine, or -1 if the machine does not have it.
func (m *machine) end(part clustercheck.Partition) int64 {
	if m.proc == nil || m.proc.Node == nil || m.proc.log(part) == nil {
		return -1
	}
	_, end := m.proc.log(part).Range()
	return end
}

func (m *machine) awaitEnd(part clustercheck.Partition, end int64) {
	m.w.await(m.name+" has the records", soon, func() bool { return m.end(part) == end })
}

func (m *machine) restart() {
	m.cutPower()
	m.start()
}

// dropAll makes the network lose every raft message of a type.
func (w *world) dropAll(kind pb.MessageType) {
	w.filter = func(_, _ *machine, m message) bool { return m.Raft == nil || m.Raft.GetType() != kind }
}
