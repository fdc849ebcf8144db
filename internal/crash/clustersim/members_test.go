package clustersim

import (
	"errors"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/roster"
)

func TestKillsAndPartitionsWhileOneNodeGrowsToThree(t *testing.T) {
	scripted(t, func(w *world) {
		a, b, c := w.addMachine(), w.addMachine(), w.addMachine()
		old := a.storeOldRecords(200)
		a.found()
		w.weather.pullTime, w.weather.shortAnswers = 20*ms, 1
		w.startClients()
		b.join()

		isHalfway := func(m *machine) bool { return m.end(old) > 0 && m.end(old) < 200 }
		w.interrupt("b is in the middle of its catch-up", func() bool { return isHalfway(b) }, func() {
			b.restart()
			a.restart()
		})
		c.join()
		w.interrupt("c is in the middle of its catch-up", func() bool { return isHalfway(c) }, c.isolate)
		w.runFor(soon)
		w.require(len(a.proc.Members().Voters) == 1, "a learner was promoted alone")
		w.reconnect()

		w.interrupt("the joint change is under way", func() bool { return len(a.proc.Members().Outgoing) > 0 }, a.cutPower)
		w.runFor(3 * time.Second)
		b.restart()
		a.start()
		w.quiet = true
		w.awaitWhole()
		for _, m := range w.machines {
			w.require(len(m.contents(old).Values) >= 200, "%s lacks old records", m.name)
		}
	})
}

// Until both new voters have applied the end of the joint change, they cannot elect a leader without a.
func TestThreeVotersThatLookHealthyCanSpareTheFirst(t *testing.T) {
	scripted(t, func(w *world) {
		a := w.addMachine()
		a.found()
		w.addMachine().join()
		w.addMachine().join()
		looksWhole := func() bool {
			nodes := a.proc.View().Nodes
			isUnready := func(n roster.Node) bool { return n.Role == roster.Learner || len(n.Problems) > 0 }
			return len(nodes) == 3 && !slices.ContainsFunc(nodes, isUnready)
		}
		w.interrupt("the status shows three healthy voters", looksWhole, a.wipe)
		w.successor(a)
		a.join()
	})
}

func TestFiveNodesSurviveTheLossOfTwoAndNotOfThree(t *testing.T) {
	scripted(t, func(w *world) {
		w.form(5)
		a, b, c := w.machines[0], w.machines[1], w.machines[2]
		part := w.create(orders, smallTopic(1, 0))
		w.produce(part, 20)
		a.wipe()
		b.wipe()
		w.produce(part, 20)

		if w.leader() == c {
			c = w.machines[3]
		}
		c.kill()
		unsure := w.newProducer(part).send(w.leader())
		w.runFor(soon)
		w.require(!unsure.acknowledged && len(w.sessions()) == 0, "two nodes of five serve")
		a.join()
		b.join()
	})
}

func TestALearnerTakesThePlaceOfADeadVoter(t *testing.T) {
	onThree(t, func(w *world, a, _, c *machine, orders clustercheck.Partition) {
		w.produce(orders, 20)
		d := w.addMachine()
		d.join()
		c.kill()
		isVoter := func(m *machine) bool { return slices.Contains(a.proc.Members().Voters, m.id) }
		w.runFor(50 * time.Second)
		w.require(d.end(orders) == 20 && !isVoter(d) && isVoter(c), "the voters are %v", a.proc.Members().Voters)

		w.await("d is a voter", 20*time.Second, func() bool { return isVoter(d) })
		members := a.proc.Members()
		w.require(len(members.Voters) == 3 && !isVoter(c) && slices.Contains(members.Outgoing, c.id), "the swap was not one joint change: %+v", members)
		w.produce(orders, 20)

		c.mayRetire = true
		c.start()
		w.await("c stops", soon, func() bool { return c.retired != nil })
		retired, _ := errors.AsType[*node.Retired](c.retired)
		w.require(retired != nil && retired.Removed, "c stopped with: %v", c.retired)
		w.machines = w.others(c)
	})
}

// The survivor does not know that the last record was committed.
func TestANewClusterIsFoundedOnTheOnlySurvivor(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
		deleted := w.create(scratch, smallTopic(1, 0))
		w.outrun(deleted)
		b.stopSaving()
		w.delete(scratch)
		w.awaitWhole()
		c.isolate()
		a.session().commit("billing", orders)
		w.produce(orders, 29)
		b.stalled[applier] = true
		w.produce(orders, 1)
		w.require(b.end(orders) < 30, "b has applied the last record")
		a.wipe()
		c.wipe()
		b.cutPower()
		w.require(b.savedCommit() < b.lastEntry(), "b knows that its last entry is committed")
		w.runFor(time.Second) // the old cluster's messages are gone; TLS would refuse them

		w.reconnect()
		b.stalled = [workers]bool{}
		b.found()
		w.require(b.end(orders) == 30 && b.end(deleted) == -1, "b's topics end at %d and %d", b.end(orders), b.end(deleted))
		w.produce(orders, 1)
		a.join()
		c.join()
	})
}

// Raft forgets a ReadIndex whose quorum has been removed, and a lone voter never loses its leadership.
func TestAConfirmationOutlivesTheRemovalOfTheLastFollower(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, _ clustercheck.Partition) {
		for _, leaver := range []*machine{c, b} {
			w.runFor(time.Second)
			leaver.mayRetire = true
			w.require(w.remove(leaver), "the removal of %s was refused", leaver.name)
			confirmed, voters := 0, len(a.proc.Members().Voters)
			for asked := 1; len(a.proc.Members().Voters) == voters; asked++ {
				a.session().ConfirmThen(func(error) { confirmed++ })
				a.proc.settle()
				w.runFor(ms / 10)
				if len(a.proc.Members().Voters) < voters {
					w.await("every confirmation", soon, func() bool { return confirmed == asked })
				}
			}
		}
	})
}

func TestTheLastVoterCrashesJustAfterItsPeerIsRemoved(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, _ clustercheck.Partition) {
		b.mayRetire, c.mayRetire = true, true
		remove := func(m *machine) bool { defer a.proc.settle(); return a.proc.Remove(m.id) == nil }
		w.poll("c is removed", soon, func() bool { return remove(c) })
		w.runFor(2 * time.Second)
		a.stalled[saver] = true // it is flushing its logs
		w.runUntil(time.Second, func() bool { return remove(b) && b.retired != nil })
		a.kill()
		a.stalled[saver] = false
		a.start()
		w.await("a leads", time.Minute, func() bool { return a.session() != nil })
		w.poll("b is removed", soon, func() bool { return remove(b) && b.retired != nil })
		w.machines = w.machines[:1]
	})
}

func TestAJointChangeMeetsAHandoverThatFails(t *testing.T) {
	onThree(t, func(w *world, a, b, _ *machine, _ clustercheck.Partition) {
		w.filter = func(_, _ *machine, m message) bool {
			for _, e := range m.Raft.GetEntries() {
				if e.GetType() == pb.EntryConfChangeV2 && len(e.GetData()) < 30 { // the promotion
					w.after(0, func() { a.proc.HandOver(b.id); a.proc.settle() })
				}
			}
			return m.Raft.GetType() != pb.MsgTimeoutNow
		}
		w.addMachine().join()
		w.addMachine().join()
		w.await("the change is joint", soon, func() bool { return len(a.proc.Members().Outgoing) > 0 })
		w.dropAll(pb.MsgTimeoutNow)
		w.runFor(time.Minute)
		w.require(len(a.proc.Members().Outgoing) == 0, "the change is still joint")
		w.filter = nil
		w.create(scratch, smallTopic(1, 0))
	})
}

func TestVotersLookHealthyOnlyOnceARestartCouldNotForgetTheirPromotion(t *testing.T) {
	scripted(t, func(w *world) {
		a, b, c := w.addMachine(), w.addMachine(), w.addMachine()
		a.found()
		b.join()
		c.join()
		w.await("both are learners with records", soon, func() bool { return b.said["caught up"] > 0 && c.said["caught up"] > 0 })
		b.stalled[saver], c.stalled[saver] = true, true
		w.runFor(soon)
		w.require(len(a.proc.Members().Voters) == 3, "they were not promoted")
		w.require(len(a.proc.View().Nodes[1].Problems) > 0, "a node that would restart as a learner looks healthy")
		b.stalled[saver], c.stalled[saver] = false, false
	})
}
