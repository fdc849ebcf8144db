package clustersim

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
)

const inFirstBatch = commitlog.SegmentHeaderSize + 50

func topicDir(part clustercheck.Partition) string {
	return datadir.TopicPath(dataDir, part.Life, part.Topic)
}

func TestALearnerCatchesUpFromADamagedNode(t *testing.T) {
	for name, harm := range map[string]func(*machine, clustercheck.Partition){
		"bad byte":     func(m *machine, p clustercheck.Partition) { m.flipByte(m.segments(p.Topic)[1], inFirstBatch) },
		"lost segment": func(m *machine, p clustercheck.Partition) { m.lose(m.segments(p.Topic)[1]) },
		"lost checkpoint and oldest segment": func(m *machine, p clustercheck.Partition) {
			oldest := m.segments(p.Topic)[0]
			m.lose(oldest)
			m.lose(filepath.Join(filepath.Dir(oldest), commitlog.CheckpointName))
		},
		"lost topic": func(m *machine, p clustercheck.Partition) { m.lose(topicDir(p)) },
		"bad settings": func(m *machine, p clustercheck.Partition) {
			m.flipByte(filepath.Join(topicDir(p), datadir.SettingsName), 20)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onThree(t, func(w *world, a, b, c *machine, orders clustercheck.Partition) {
				w.outrun(orders)
				c.wipe()
				b.kill()
				harm(b, orders)
				b.stalled[mender] = true
				b.start()
				w.runFor(3 * time.Second)
				w.leader()
				w.unanswering = a // so the learner can pull only from b
				c.join()
				w.await("c begins to catch up", 2*soon, func() bool { return c.proc != nil && c.proc.Storage != nil && len(c.settings()) > 0 })
				w.runFor(15 * time.Second)

				w.require(w.counts["pulls_refused"] > 0, "b was not asked for what it has lost")
				got := c.contents(orders)
				w.require(got.Start == 0 && got.End < 120 && int64(len(got.Values)) == got.End && len(c.proc.Storage.Damage()) == 0, "c has %d to %d", got.Start, got.End)
				w.require(a.end(orders) == 120, "a ends at %d", a.end(orders))
			})
		})
	}
}

// A manifest on a disk is read only at a start, so a bad one is never sent.
func TestALearnerCatchesUpFromANodeWithADamagedManifest(t *testing.T) {
	onThree(t, func(w *world, a, _, c *machine, orders clustercheck.Partition) {
		w.outrun(orders)
		w.require(a.spoilInJournal(`"topics"`) > 0, "the journal has no manifest")
		c.wipe()
		c.join()
		w.await("c catches up", 2*soon, func() bool { return c.end(orders) == 120 })
		w.awaitWhole()

		w.must(a.proc.SaveNow())
		a.proc.settle()
		w.runFor(2 * time.Second)
		w.require(a.spoilInJournal(`"topics"`) > 0, "the journal has no manifest")
		a.mayRetire = true
		a.restart()
		w.require(errors.Is(a.retired, node.ErrJournalDamaged), "a started with: %v", a.retired)
		a.setJournalAside()
		a.join()
	})
}

// spoilInJournal flips a byte of the last occurrence of some text in each of the journal's files.
func (m *machine) spoilInJournal(text string) (files int) {
	for _, path := range m.disk.Files(journalDir) {
		data, err := vfs.ReadFile(m.disk, path)
		m.w.must(err)
		if at := strings.LastIndex(string(data), text); at >= 0 && strings.HasSuffix(path, commitlog.JournalSuffix) {
			m.flipByte(path, int64(at))
			files++
		}
	}
	return files
}

func TestARingTurnsFasterThanACatchUpThatIsCrashedAtEachStep(t *testing.T) {
	stride := 1
	if testing.Short() {
		stride = 7
	}
	onThree(t, func(w *world, _, _, c *machine, _ clustercheck.Partition) {
		part := w.create(ring, smallTopic(1, 8))
		w.awaitWhole()
		w.weather.pullTime = 200 * ms // in which the ring turns twice
		p := w.newProducer(part)
		w.repeat(25*ms, func() bool {
			p.act(!w.quiet)
			return !w.quiet
		})
		for step, crashed := 1, true; crashed; step += stride {
			c.kill()
			w.runFor(3 * time.Second)
			behind, catchUps := w.ends[part], c.said["catching up"]
			crashed = false
			c.crashIn(doom{in: mender, changes: step, power: step%2 == 0, then: func() {
				crashed = true
				c.start()
			}})
			c.start()
			w.poll("the catch-up ends", 2*soon, func() bool { return c.end(part) > behind && c.isInStep() })
			w.require(c.said["catching up"] > catchUps, "c needed no catch-up")
			w.require(crashed || step > 10, "a catch-up has only %d steps", step)
		}
	})
}

// isInStep reports whether a node applies entries as they come.
func (m *machine) isInStep() bool {
	if m.proc == nil {
		return false
	}
	for _, n := range m.proc.View().Nodes {
		if n.ID == m.id {
			return len(n.Problems) == 0 && n.Lag < 5
		}
	}
	return false
}

// The node's contents are still the old ones, from which it must not restore a topic that has been deleted since.
func TestANodeThatLacksATopicHasAcceptedASnapshotAndNotAppliedIt(t *testing.T) {
	onThree(t, func(w *world, _, _, c *machine, orders clustercheck.Partition) {
		first := w.create(scratch, smallTopic(1, 0))
		w.produce(first, 1)
		c.saveAndRestart()
		c.kill()
		c.lose(topicDir(first))
		w.delete(scratch)
		second := w.create(scratch, smallTopic(1, 0))
		w.produce(second, 3)
		w.outrun(orders)
		c.stalled[applier], c.stalled[mender] = true, true
		c.start()
		w.runFor(time.Second)
		c.stalled[mender] = false
		c.awaitEnd(orders, 120)
		w.runFor(time.Second)

		w.require(c.end(first) == -1 && c.end(second) == 3, "the lives end at %d and %d", c.end(first), c.end(second))
	})
}

// Damage that no node can mend in a topic must not excuse damage in the commits, which a peer can mend.
func TestANodeDoesNotLeadWithCommitsThatCouldBeMended(t *testing.T) {
	onThree(t, func(w *world, a, b, _ *machine, orders clustercheck.Partition) {
		for range 5 {
			a.session().commit("billing", orders)
		}
		w.outrun(orders)
		for _, m := range w.machines {
			m.flipByte(m.segments(orders.Topic)[0], inFirstBatch)
		}
		b.verify()
		w.require(len(b.proc.Storage.Damage()) == 1, "b has the damage %v", b.proc.Storage.Damage())
		b.flipByte(b.segments(datadir.OffsetsName)[0], inFirstBatch)

		w.makeLead(b)
		b.session().readCommit("billing", orders) // which fails at damage
		w.runFor(time.Second)
		w.require(b.said["mended damage from a peer"] == 1, "b mended nothing")
		w.delete(orders.Topic)
	})
}

func TestRecordsThatNoNodeHasAreGivenUp(t *testing.T) {
	onThree(t, func(w *world, _, _, _ *machine, orders clustercheck.Partition) {
		lost := w.create(scratch, smallTopic(1, 0))
		w.produce(lost, 5)
		w.outrun(orders)
		for _, m := range w.machines {
			m.kill()
			m.lose(topicDir(lost))
			m.start()
		}
		w.runFor(15 * time.Second)

		next := w.newProducer(lost).send(w.leader())
		w.awaitAck(next)
		w.require(next.offset == 5, "offset %d was given out again", next.offset)
		w.require(len(w.leader().proc.Storage.Damage()) > 0, "the loss is not reported")
		w.delete(scratch)
	})
}
