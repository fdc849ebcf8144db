package clustersim

import (
	"errors"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

func TestACutOffLeaderWaitsAtAnOffsetThatAnotherBatchTakes(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
		w.produce(orders, 10)
		a.isolate()
		waiting := w.newProducer(orders).send(a)
		w.produceAt(w.successor(a), orders, 1)
		w.reconnect()
		a.awaitEnd(orders, 11)
		w.runFor(time.Second)

		w.require(!waiting.acknowledged && waiting.refusals == 0, "the outcome should be unknown: %+v", waiting)
	})
}

// The deposed leader gets the other batch from a peer's segment, before its applier has dropped the waiter.
func TestADeposedLeaderPullsTheOffsetAtWhichItWaits(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
		w.produce(orders, 10)
		a.isolate()
		a.stalled[applier] = true
		p := w.newProducer(orders)
		waiting := p.send(a)
		w.successor(a)
		w.outrun(orders)
		before := a.said["catching up"]
		w.reconnect()
		w.await("a catches up", soon, func() bool { return a.said["catching up"] > before })
		w.runFor(time.Second)
		w.require(!waiting.acknowledged, "another's batch was taken for the one that waited")

		a.stalled[applier] = false
		w.makeLead(a)
		p.sendTo(a.session())
		w.awaitAck(waiting)
		w.require(waiting.offset == 130, "the retry is at offset %d", waiting.offset)
	})
}

func TestALeaderIsDeposedAndElectedAgainAndGetsTheRetry(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
		p := w.newProducer(orders)
		w.awaitAck(p.send(a))
		a.isolate()
		uncommitted := p.send(a)
		w.successor(a)
		w.reconnect()
		w.makeLead(a)
		w.require(a.end(orders) == 1 && !uncommitted.acknowledged, "the batch was committed after all")

		p.sendTo(a.session())
		w.awaitAck(uncommitted)
		w.require(uncommitted.offset == 1 && a.end(orders) == 2, "the retry is at %d, and the end at %d", uncommitted.offset, a.end(orders))
	})
}

// Raft drops proposals during a handover, and takes them again in the same term once it has timed out.
// HandOver ends the leadership before raft can drop anything, so the test also begins one behind the node's back.
func TestAHandoverTimesOutAndAProposalIsDropped(t *testing.T) {
	for why, begin := range map[string]func(from, to *machine){
		"handing over": func(from, to *machine) { from.proc.HandOver(to.id) },
		"raft dropped a proposal": func(from, to *machine) {
			from.proc.Step(message{From: to.id, To: from.id, Raft: &pb.Message{Type: new(pb.MsgTransferLeader), From: &to.id, To: &from.id}})
		},
	} {
		onThree(t, func(w *world, a, b, _ *machine, orders clustercheck.Partition) {
			first, term := a.session(), a.proc.View().Term
			w.dropAll(pb.MsgTimeoutNow)
			a.stalled[writer] = true // so the batch has its offset, and raft has yet to be given it
			dropped := w.newProducer(orders).send(a)
			w.runFor(10 * ms)
			begin(a, b)
			a.proc.settle()
			a.stalled[writer] = false
			w.runFor(50 * ms)
			w.require(first.isOver() && a.said[why] == 1, "the leadership did not end with %q", why)

			w.require(w.leader() == a && a.proc.View().Term == term, "the handover did not time out")
			next := w.newProducer(orders).send(a)
			w.awaitAck(next)
			w.require(next.offset == 0 && !dropped.acknowledged, "the next batch is at offset %d", next.offset)
		})
	}
}

func TestALeaderWhoseDiskStallsGivesWay(t *testing.T) {
	for _, stuck := range []worker{writer, applier} {
		onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
			w.newProducer(orders).send(a)
			w.await("the batch is proposed", soon, func() bool { return a.proc.awake[writer] })
			a.proc.Propose()
			a.stalled[stuck] = true
			a.proc.settle()

			w.produceAt(w.successor(a), orders, 1)
			w.require(a.said["giving way, as this node cannot serve"] > 0, "a lost the lead in some other way")
		})
	}
}

func TestAFetchOrCommitReachesAPausedOldLeader(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
		w.produce(orders, 5)
		old := a.session()
		a.proc.paused = true
		next := w.successor(a)
		w.produceAt(next, orders, 5)
		next.session().commit("billing", orders)
		next.session().create(scratch, smallTopic(1, 0), func() {})
		w.runFor(time.Second)

		old.fetch(orders, 5) // its own end
		old.fetch(orders, 8) // past that
		old.readCommit("billing", orders)
		old.commit("billing", orders)
		old.lookUp(scratch, func([]clustercheck.Partition) {})
		w.runFor(10 * ms)
		w.require(len(a.proc.requests) == 5 && !old.isOver(), "the requests did not reach a node that takes itself for the leader")
		a.proc.resume(true)
		w.runFor(time.Second)
		w.require(old.isOver(), "a still leads")
	})
}

func TestANewLeaderServesNothingUntilItHasAppliedEverything(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
		w.awaitWhole()
		b.stalled[applier], c.stalled[applier] = true, true
		w.produce(orders, 5)
		a.kill()
		w.await("another node is elected", soon, func() bool { return b.proc.Leader() == b.id || c.proc.Leader() == c.id })
		w.runFor(time.Second)
		w.require(b.end(orders) == 0 && c.end(orders) == 0, "the records have been applied already")
		w.require(len(w.sessions()) == 0, "a node serves without the records")

		b.stalled[applier], c.stalled[applier] = false, false
		w.leader().session().fetch(orders, 5)
		w.await("the fetch is answered", soon, func() bool { return len(w.history.Ends)+len(w.history.OutOfRanges) > 0 })
		w.require(len(w.history.OutOfRanges) == 0, "a false out_of_range")
	})
}

func TestARetryIsStoredOnceByALeaderThatRestartedJustAfterARoll(t *testing.T) {
	onThree(t, func(w *world, a, b, _ *machine, orders clustercheck.Partition) {
		p := w.newProducer(orders)
		unheard := p.send(a)
		w.awaitAck(unheard)
		for len(b.segments(orders.Topic)) < 2 {
			w.produce(orders, 1)
		}
		b.saveAndRestart()
		w.makeLead(b)

		w.requireRetryIsKnown(p, unheard, b)
	})
}

// The node cannot read the batch when it starts, so it must learn of the producer when it mends the segment.
func TestARetryIsStoredOnceByALeaderThatHasMendedTheOriginal(t *testing.T) {
	onThree(t, func(w *world, a, b, _ *machine, orders clustercheck.Partition) {
		p := w.newProducer(orders)
		unheard := p.send(a)
		w.awaitAck(unheard)
		w.produce(orders, 20)
		b.saveAndRestart()
		b.kill()
		b.flipByte(b.segments(orders.Topic)[0], commitlog.SegmentHeaderSize+100)
		b.stalled[mender] = true
		b.start()
		w.awaitWhole()
		a.proc.HandOver(b.id)
		a.proc.settle()
		w.await("b is elected", soon, func() bool { return b.proc.Leader() == b.id })
		w.after(300*ms, func() { b.stalled[mender] = false })
		w.require(w.leader() == b, "b does not lead")

		w.requireRetryIsKnown(p, unheard, b)
	})
}

// saveAndRestart restarts a node with nothing to replay.
func (m *machine) saveAndRestart() {
	m.w.awaitWhole()
	m.w.must(m.proc.SaveNow())
	m.proc.settle()
	m.w.runFor(50 * ms)
	m.restart()
}

// requireRetryIsKnown sends a batch again, as if its acknowledgement had been lost.
func (w *world) requireRetryIsKnown(p *producer, b *batch, leader *machine) {
	end, offset := leader.end(p.partition), b.offset
	b.acknowledged, p.pending = false, []*batch{b}
	p.sendTo(leader.session())
	w.awaitAck(b)
	w.require(b.offset == offset && leader.end(p.partition) == end, "the batch at offset %d was stored again at %d", offset, b.offset)
}

// Both entries are applied in one call. A refusal would claim that the batch was never stored, and a consumer may have read it.
func TestABatchJustBeforeItsTopicsDeletionIsAcknowledged(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
		s, p := a.session(), w.newProducer(orders)
		w.dropAll(pb.MsgAppResp) // so that the entries are committed together
		before := p.send(a)
		s.delete(orders.Topic, func() {})
		after := p.send(a)
		w.runFor(50 * ms)
		w.filter = nil
		w.await("both batches are answered", soon, func() bool { return after.refusals > 0 })

		w.require(before.acknowledged, "the batch before the deletion was refused: %v", before.refusal)
	})
}

func TestAChangeFailsWithItsLeadership(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, orders clustercheck.Partition) {
		a.isolate()
		var outcome error
		a.session().ProposeChange(broker.TopicDeleted{ID: orders.Life}, func(err error) { outcome = err })
		a.proc.settle()
		w.await("the change fails", soon, func() bool { return errors.Is(outcome, commitlog.ErrDeposed) })
		w.produceAt(w.successor(a), orders, 1)
	})
}
