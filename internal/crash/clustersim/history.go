package clustersim

import (
	"io"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// faultsLast is how long the faults of one history go on.
const faultsLast = 7 * time.Second

// Outcome is the result of one history.
type Outcome struct {
	Err       error
	Digest    uint64 // of the whole trace
	Simulated time.Duration
	Counts    map[string]int64 // those of faults begin with "fault "
}

// Run plays the random history of a seed. It can be repeated only if the caller has seeded
// crypto/rand too. If trace is not nil, Run writes the faults and the nodes' logs there.
func Run(seed uint64, trace io.Writer) Outcome {
	w := newWorld(seed, trace)
	err := w.play(w.randomHistory)
	return Outcome{Err: err, Digest: w.digest.Sum64(), Simulated: w.now, Counts: w.counts}
}

func (w *world) randomHistory() {
	w.limits.JournalBytes = pick(w, 2<<10, 8<<10, 32<<10)
	size, growing := pick(w, 3, 3, 3, 5), w.chance(0.25)
	founder := w.addMachine()
	if growing {
		w.counts["clusters_grown_under_faults"]++
		founder.storeOldRecords(40)
	}
	founder.found()
	for range size - 1 {
		w.after(w.between(0, 100*ms), w.addMachine().join)
	}
	if size == 5 {
		w.counts["clusters_of_five"]++
	}
	loser := pick(w, w.others(founder)...) // the founder of a growing cluster may have the only copy
	if !growing {
		w.awaitWhole()
		loser = pick(w, w.machines...)
	}
	w.weather = weather{
		drop: pick(w, 0, 0.01, 0.1), repeat: pick(w, 0, 0.05), delay: pick(w, 0, 0.02, 0.2),
		failedPulls: pick(w, 0, 0.1), shortAnswers: pick(w, 0, 0.8), pullTime: pick(w, 0, 30*ms),
		slowSyncs: pick(w, 0, 0.5), slowWorkers: pick(w, 0, 0.1),
	}
	w.startClients()
	w.injectFaults(faultsLast, loser)
	w.heal()
	w.poll("a record is acknowledged", resumeWithin, func() bool { return len(w.ends) > 0 })
	w.finish()
}

// storeOldRecords gives a machine that is not yet a node the topic orders, with some batches.
func (m *machine) storeOldRecords(batches int) clustercheck.Partition {
	w := m.w
	part := clustercheck.Partition{Topic: orders, Life: w.newTopicID()}
	created := clustercheck.Op{Call: w.stamp(), Return: w.stamp(), Outcome: clustercheck.OK}
	w.history.Topics = append(w.history.Topics, clustercheck.TopicOp{Op: created, Action: clustercheck.Create, Topic: orders, Life: part.Life})
	w.must(m.offline(func(storage *broker.Storage) error {
		w.must(storage.Apply(broker.TopicCreated{ID: part.Life, Name: orders, Settings: w.settingsOf(orders)}))
		p := w.newProducer(part)
		for offset := range int64(batches) {
			b := p.add(1, 300)
			b.data.Stamp(offset, m.Wall())
			storage.Logs().Log(logID(part)).ApplyCommitted(b.data, 0)
			p.acknowledged(b, offset)
		}
		return nil
	}))
	return part
}
