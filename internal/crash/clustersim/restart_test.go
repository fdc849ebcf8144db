package clustersim

import (
	"errors"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

func TestAVoterWhoseDirectoryIsAnOldCopyRetires(t *testing.T) {
	onThree(t, func(w *world, a, b, _ *machine, orders clustercheck.Partition) {
		oldCopy := b.disk.Kill()
		w.produce(orders, 5)
		w.awaitWhole()
		b.die(oldCopy)
		a.kill() // so that c asks for b's vote
		b.mayRetire = true
		w.filter = func(from, _ *machine, m message) bool {
			w.require(from != b || m.Raft.GetType() != pb.MsgVoteResp, "the old copy has voted")
			return true
		}
		b.start()
		w.await("b stops", soon, func() bool { return b.retired != nil })
		retired, _ := errors.AsType[*node.Retired](b.retired)
		w.require(retired != nil && !retired.Removed && strings.Contains(retired.Reason, "old copy"), "b stopped with: %v", b.retired)

		w.filter = nil
		b.setJournalAside()
		b.join()
	})
}

func TestANodeRestartsWithMoreAppliedThanItsSavedCommit(t *testing.T) {
	onThree(t, func(w *world, _, b, _ *machine, orders clustercheck.Partition) {
		w.produce(orders, 3)
		b.awaitEnd(orders, 3)
		applied := b.lastEntry()
		w.must(b.proc.Storage.Logs().FlushAll())
		b.isolate()
		b.cutPower()
		w.require(b.savedCommit() < applied, "the commit of the last entry was saved")

		b.start()
		w.runFor(time.Second)
		w.require(b.end(orders) == 3, "b ends at %d", b.end(orders))
	})
}

// lastOf is the index in the last item of a kind in the journal.
func (m *machine) lastOf(kind commitlog.ItemKind) (index uint64) {
	twin := &machine{w: m.w, disk: m.disk.Kill(), said: map[string]int{}}
	m.w.must(twin.offline(func(storage *broker.Storage) error {
		return storage.Logs().NodeJournal().Each(func(item commitlog.Item, _ commitlog.Place) error {
			if item.Kind == kind {
				index = item.Index
			}
			return nil
		})
	}))
	return index
}

func (m *machine) lastEntry() uint64   { return m.lastOf(commitlog.ItemEntry) }
func (m *machine) savedCommit() uint64 { return m.lastOf(commitlog.ItemState) }

// cutPowerAfterSending cuts a machine's power as soon as a message of its own is on its way. Nothing unsynced survives.
func (m *machine) cutPowerAfterSending(matches func(*pb.Message) bool) {
	m.w.filter = func(from, _ *machine, sent message) bool {
		if from == m && sent.Raft != nil && matches(sent.Raft) {
			left := m.disk.PowerCut(0)
			m.w.filter = nil
			m.w.after(0, func() { m.die(left) })
		}
		return true
	}
}

func TestAFollowersPowerIsCutJustAfterItAnswers(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
		w.produce(orders, 1)
		w.awaitWhole()
		c.isolate()
		b.cutPowerAfterSending(func(m *pb.Message) bool { return m.GetType() == pb.MsgAppResp })
		w.produce(orders, 1)
		w.require(b.proc == nil && c.end(orders) == 1, "b is still running, or c has the record")

		a.wipe()
		c.restart() // so that nobody remembers how much b had synced
		w.reconnect()
		b.start()
		w.successor(a)
		a.join()
	})
}

func TestAFollowersPowerIsCutJustAfterItVotes(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
		w.awaitWhole()
		c.isolate()
		w.produce(orders, 1) // so that only b can be elected
		a.kill()
		w.reconnect()
		var term uint64
		c.cutPowerAfterSending(func(m *pb.Message) bool {
			term = m.GetTerm()
			return m.GetType() == pb.MsgVoteResp && !m.GetReject()
		})
		w.await("c votes", soon, func() bool { return c.proc == nil })
		w.await("b is elected", soon, func() bool { return b.proc.Leader() == b.id })
		b.kill()
		c.start()

		answered := false
		w.filter = func(_, _ *machine, m message) bool {
			if m.Raft.GetType() == pb.MsgVoteResp {
				answered = true
				w.require(m.Raft.GetReject(), "c has voted twice in term %d", term)
			}
			return true
		}
		rival := &pb.Message{Type: new(pb.MsgVote), From: &a.id, To: &c.id, Term: &term, LogTerm: &term, Index: new(uint64(1000))}
		w.carry(c, message{From: a.id, To: c.id, Raft: rival}, w.encode(rival), 0)
		w.await("c answers a rival", soon, func() bool { return answered })
	})
}

// replayEverything restarts a node whose storage is ahead of its manifest, and which then hears from nobody.
func (m *machine) replayEverything(manifest uint64) {
	w := m.w
	w.awaitWhole()
	w.must(m.proc.Storage.Logs().FlushAll())
	w.require(m.lastOf(commitlog.ItemManifest) == manifest, "a later manifest leaves nothing to replay")
	m.isolate()
	m.restart()
	w.runFor(time.Second)
}

// stopSaving saves a last manifest, and returns its index.
func (m *machine) stopSaving() (manifest uint64) {
	m.saveAndRestart()
	m.stalled[saver] = true
	return m.lastOf(commitlog.ItemManifest)
}

func TestACapacityIsLoweredAndRaisedBeforeAReplay(t *testing.T) {
	onThree(t, func(w *world, _, b, _ *machine, orders clustercheck.Partition) {
		part := w.create(ring, smallTopic(1, 100))
		manifest := b.stopSaving()
		w.produce(part, 20)
		w.setCapacity(ring, 5)
		w.produce(part, 1)
		w.setCapacity(ring, 100)
		w.produce(part, 10)
		w.produce(orders, 1) // its frame saves the commit of all that
		b.replayEverything(manifest)

		got := b.contents(part)
		w.require(got.Start == 16 && got.End == 31 && b.settings()[ring].Capacity == 100, "b has %d to %d, with %+v", got.Start, got.End, b.settings()[ring])
	})
}

func TestATopicIsDeletedAndMadeAgainBeforeAReplay(t *testing.T) {
	onThree(t, func(w *world, _, b, _ *machine, orders clustercheck.Partition) {
		first := w.create(scratch, smallTopic(2, 0))
		w.produce(first, 5)
		manifest := b.stopSaving()
		w.produce(first, 5)
		w.delete(scratch)
		second := w.create(scratch, smallTopic(1, 0))
		w.produce(second, 2)
		w.delete(scratch)
		third := w.create(scratch, smallTopic(1, 0))
		w.produce(third, 3)
		w.produce(orders, 1) // its frame saves the commit of all that
		b.replayEverything(manifest)

		w.require(b.end(first) == -1 && b.end(second) == -1 && b.end(third) == 3, "the lives end at %d, %d and %d", b.end(first), b.end(second), b.end(third))
	})
}

// Every node drops files of its journal while its newest records are in no segment.
func TestThePowerOfAllIsCutAfterTheJournalHasTurned(t *testing.T) {
	onThree(t, func(w *world, _, _, _ *machine, orders clustercheck.Partition) {
		part := w.create(scratch, settings.Default()) // its segment never rolls, so only a flush syncs it
		w.produce(orders, 1)
		dropped := w.counts["journal_files_dropped"]
		w.produce(part, 60)
		w.runFor(600 * ms)
		w.require(w.counts["journal_files_dropped"] >= dropped+9, "too few files were dropped")
		for _, m := range w.machines {
			m.die(m.disk.PowerCut(0))
		}
		w.heal()
		w.runFor(15 * time.Second) // long enough for the nodes to give up records that none of them has
	})
}

func TestOneDiskFillsThenTwoAndATopicIsDeleted(t *testing.T) {
	onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
		big := w.create(scratch, smallTopic(1, 0))
		w.produce(big, 400)
		w.runFor(2 * time.Second)
		p := w.newProducer(orders)
		refused := p.add(1, 300)
		for _, m := range []*machine{b, c} {
			m.fill(0)
			w.runFor(time.Second)
			refused.refusal = nil
			p.sendTo(a.session())
			w.await("a produce is refused", soon, func() bool { return errcode.Is(refused.refusal, errcode.DiskFull) })
			a.session().commit("billing", orders)
		}

		w.delete(scratch)
		w.poll("a produce is accepted, with no more room on any disk", soon, func() bool {
			p.act(false)
			return refused.acknowledged
		})
		w.produce(orders, 20)
		w.awaitWhole()
	})
}
