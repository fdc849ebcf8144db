package dispatch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

// A world plays random events against a group, and keeps its own account of what must be true.
type world struct {
	t   *testing.T
	r   *rand.Rand
	g   *Group
	cfg Config
	now Time

	records  map[TopicID][][]Record // by partition
	entries  []Entry
	durable  int           // how many of those are on the disk
	marked   uint64        // the last Decisions.Finished
	finished map[Place]int // by the account of this world: the count of entries once it was

	workers    map[WorkerID]*modelWorker
	lastWorker WorkerID
	holders    map[Place]WorkerID
	seenLeases map[uint64]bool
}

type modelWorker struct {
	spec   WorkerSpec
	topics []TopicID
	asked  int
	held   [][]Attempt // by delivery
}

const (
	worldPartitions = 2
	worldAttempts   = 3
)

var worldTopics = []TopicID{1, 2}

func TestRandomHistories(t *testing.T) {
	seeds := 300
	if testing.Short() {
		seeds = 50
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, uint64(seed))
			for range 400 {
				w.step()
				w.decide()
			}
			w.drain()
		})
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, r: rand.New(rand.NewPCG(seed, 0)), now: time.Hour, records: map[TopicID][][]Record{}, finished: map[Place]int{},
		workers: map[WorkerID]*modelWorker{}, holders: map[Place]WorkerID{}, seenLeases: map[uint64]bool{},
	}
	w.cfg = Config{MaxPending: []int{8, 1000}[seed%2], DeliveryBytes: 250, FirstLease: 1}
	w.g = New(w.cfg)
	for _, id := range worldTopics {
		w.records[id] = make([][]Record, worldPartitions)
		w.g.Begin(id, make([]int64, worldPartitions))
		w.g.Configure(id, Settings{worldAttempts, time.Second, 4 * time.Second, "dead"})
	}
	w.decide()
	w.sync()
	return w
}

func (w *world) step() {
	switch n := w.r.IntN(100); {
	case n < 20:
		id, index := worldTopics[w.r.IntN(2)], w.r.IntN(worldPartitions)
		w.records[id][index] = append(w.records[id][index], Record{Key: w.r.Uint64N(4), Size: 100})
	case n < 26:
		w.join(WorkerSpec{Slots: 1 + w.r.IntN(3), Batch: 1 + w.r.IntN(3)}, worldTopics[:1+w.r.IntN(2)])
	case n < 31:
		w.endWorker(w.someWorker(), w.r.IntN(3) > 0)
	case n < 70:
		w.answer(w.someWorker(), []OutcomeKind{Done, Done, Done, FailedOnce, FailedUntil, FailedForGood, Outage, GivenBack}[w.r.IntN(8)])
	case n < 82:
		w.sync()
	case n < 90:
		w.now += time.Duration(w.r.IntN(2000)) * time.Millisecond
		w.g.Tick(w.now)
	case n < 94:
		w.sendDeadLetters(w.r.IntN(2) == 0)
	case n < 97:
		w.operate()
	case n < 98:
		w.purge()
	default:
		w.crash()
	}
}

func (w *world) someWorker() WorkerID {
	ids := slices.Sorted(maps.Keys(w.workers))
	if len(ids) == 0 {
		return 0
	}
	return ids[w.r.IntN(len(ids))]
}

func (w *world) join(spec WorkerSpec, topics []TopicID) {
	w.lastWorker++
	w.workers[w.lastWorker] = &modelWorker{spec: spec, topics: topics}
	w.g.Join(w.lastWorker, spec)
	for _, id := range topics {
		w.g.Subscribe(w.lastWorker, id)
	}
	for range spec.Slots {
		w.ask(w.lastWorker)
	}
}

func (w *world) ask(id WorkerID) {
	w.workers[id].asked++
	if !w.g.Ask(id, w.workers[id].spec.Batch) {
		w.t.Fatalf("worker %d has room, and its ask was refused", id)
	}
}

func (w *world) endWorker(id WorkerID, killed bool) {
	if killed {
		w.g.Lose(w.now, id, "killed")
	} else {
		w.g.Leave(w.now, id)
	}
	delete(w.workers, id)
	maps.DeleteFunc(w.holders, func(_ Place, holder WorkerID) bool { return holder == id })
}

func (w *world) answer(id WorkerID, kind OutcomeKind) {
	worker := w.workers[id]
	if worker == nil || len(worker.held) == 0 {
		return
	}
	i := w.r.IntN(len(worker.held))
	for _, a := range worker.held[i] {
		_, held := w.holders[a.Place]
		if w.g.Answer(w.now, Outcome{Lease: a.Lease, Kind: kind, Delay: time.Second, Error: "failed"}) != held {
			w.t.Fatalf("the lease on %v is held: %v, and the group thinks otherwise", a.Place, held)
		}
		delete(w.holders, a.Place)
		if held && kind == Done {
			w.noteFinished(a.Place)
		}
	}
	worker.held = slices.Delete(worker.held, i, i+1)
	w.ask(id)
}

func (w *world) noteFinished(at Place) { w.finished[at] = len(w.entries) + len(w.g.decided.Entries) }

func (w *world) sendDeadLetters(works bool) {
	for _, id := range worldTopics {
		for _, letter := range w.g.DeadLetters(id, 3) {
			if !works {
				w.g.NotSent(letter.Place)
				continue
			}
			w.g.Sent(letter.Place)
			w.noteFinished(letter.Place)
		}
	}
}

// operate retries or skips some record, whatever its state.
func (w *world) operate() {
	at := Place{worldTopics[w.r.IntN(2)], w.r.Int32N(worldPartitions), 0}
	at.Offset = w.g.Position(at.Topic, at.Partition).Committed + w.r.Int64N(4)
	if w.r.IntN(2) == 0 {
		_ = w.g.Retry(w.now, at) // most records are in no state for it
	} else if w.g.Skip(at) == nil {
		w.noteFinished(at)
	}
}

// purge finishes a partition's oldest few records, whether or not they have been taken up.
func (w *world) purge() {
	id, index := worldTopics[w.r.IntN(2)], w.r.Int32N(worldPartitions)
	before := w.g.Position(id, index)
	end := min(before.Committed+w.r.Int64N(5), int64(len(w.records[id][index])))
	passesOver := end > w.g.Next(id, index)
	w.g.Purge(Place{id, index, end})
	for offset := before.Committed; offset < end; offset++ {
		at := Place{id, index, offset}
		if j := w.g.find(at); j != nil && j.beingSent {
			continue
		}
		if !w.g.IsFinished(at) {
			w.t.Fatalf("%v is purged, and not finished", at)
		}
		finishes := func(e Entry) bool { return e.Kind == EntryFinished && e.Place == at || e.Kind == EntryPosition }
		if _, known := w.finished[at]; !known { // a crash may keep some of a purge's entries
			w.finished[at] = len(w.entries) + slices.IndexFunc(w.g.decided.Entries, finishes) + 1
		}
	}
	if missed := w.g.Position(id, index).Missed; missed != before.Missed {
		w.t.Fatalf("a purge took the count of missed records from %d to %d", before.Missed, missed)
	}
	if passesOver { // as with a seek, the keys of records that were never taken up hold nothing back
		w.decide()
		w.sync()
	}
}

func (w *world) sync() {
	w.durable = len(w.entries)
	w.g.Synced(w.marked, func(TopicID, int32) {})
}

// crash loses any number of the entries that are not on the disk.
func (w *world) crash() {
	w.entries = w.entries[:w.durable+w.r.IntN(len(w.entries)-w.durable+1)]
	w.durable, w.marked = len(w.entries), 0
	maps.DeleteFunc(w.finished, func(_ Place, entries int) bool { return entries > len(w.entries) })
	clear(w.workers)
	clear(w.holders)
	w.cfg.FirstLease += 1 << 20
	w.g = Restore(w.now, w.cfg, addUp(w.entries))
}

func addUp(entries []Entry) Saved {
	saved := Saved{}
	for _, e := range entries {
		saved.Apply(e)
	}
	return saved
}

func (w *world) decide() {
	for _, id := range worldTopics {
		for index, records := range w.records[id] {
			next := w.g.Next(id, int32(index))
			w.g.TakeUp(w.now, Place{id, int32(index), next}, records[next:min(len(records), int(next)+w.g.Wanted(id))])
		}
	}
	d := w.g.Decide(w.now)
	w.entries = append(w.entries, d.Entries...)
	w.marked = max(w.marked, d.Finished)
	for _, r := range d.Revoked {
		delete(w.holders, r.Place)
	}
	for _, delivery := range d.Deliveries {
		w.checkDelivery(delivery)
	}
	w.checkNoIdleWorker()
	w.checkCounts()
	if w.r.IntN(10) == 0 {
		w.checkEntries()
	}
}

func (w *world) checkDelivery(d Delivery) {
	worker := w.workers[d.Worker]
	if worker.asked == 0 || len(d.Attempts) > d.Asked || d.Bytes > w.cfg.DeliveryBytes {
		w.t.Fatalf("worker %d did not ask for %+v", d.Worker, d)
	}
	worker.asked--
	worker.held = append(worker.held, d.Attempts)
	for _, a := range d.Attempts {
		_, held := w.holders[a.Place]
		_, finished := w.finished[a.Place]
		if held || finished || w.seenLeases[a.Number] || !slices.Contains(worker.topics, a.Topic) {
			w.t.Fatalf("worker %d got %+v, which is held (%v), finished (%v) or not its own", d.Worker, a, held, finished)
		}
		w.holders[a.Place], w.seenLeases[a.Number] = d.Worker, true
		if before, ok := w.unfinishedBefore(a.Place); ok {
			w.t.Fatalf("%v was leased while the outcome of %v, which has its key, was not on the disk", a.Place, before)
		}
	}
}

// unfinishedBefore finds an earlier record with the same key whose outcome is not on the disk.
func (w *world) unfinishedBefore(at Place) (Place, bool) {
	records := w.records[at.Topic][at.Partition]
	key := records[at.Offset].Key
	for before := (Place{at.Topic, at.Partition, 0}); before.Offset < at.Offset && key != 0; before.Offset++ {
		if entries, ok := w.finished[before]; records[before.Offset].Key == key && (!ok || entries > w.durable) {
			return before, true
		}
	}
	return Place{}, false
}

// checkNoIdleWorker allows a worker to be idle beside a ready record only for the sake of a solo job, or at the limit.
func (w *world) checkNoIdleWorker() {
	for id, worker := range w.workers {
		inner := w.g.workers[id]
		if worker.asked == 0 || inner.runsSolo || inner.drainsFor != nil && inner.drainsFor.solo.count > 0 && len(inner.leases) > 0 {
			continue
		}
		for _, topic := range worker.topics {
			if at, ok := w.someReady(topic); ok {
				w.t.Fatalf("worker %d has room, and %v is ready", id, at)
			}
		}
	}
}

func (w *world) someReady(topic TopicID) (Place, bool) {
	for index := range int32(worldPartitions) {
		for at := (Place{topic, index, w.g.Position(topic, index).Committed}); at.Offset < w.g.Next(topic, index); at.Offset++ {
			_, finished := w.finished[at]
			_, blocked := w.unfinishedBefore(at)
			j, tried := w.g.View(at)
			if !finished && !blocked && (!tried || j.State == Waiting && j.Due <= w.now && !j.Solo) {
				return at, true
			}
		}
	}
	return Place{}, false
}

func (w *world) checkCounts() {
	if w.g.Pending() > w.cfg.MaxPending {
		w.t.Fatalf("the group has %d jobs", w.g.Pending())
	}
	for _, id := range worldTopics {
		var got [4]int
		for _, at := range w.g.Tried(id) {
			j, _ := w.g.View(at)
			got[j.State]++
			if j.State == Failed && j.Error == "killed" && !j.Alone {
				w.t.Fatalf("%v has failed by a lost lease, and did not run alone", at)
			}
			if j.State == Running && j.Alone && w.g.Holds(w.holders[at]) != 1 {
				w.t.Fatalf("%v counts as alone, and has company", at)
			}
		}
		if c := w.g.Counts(id); got != [4]int{0, c.Running, c.Waiting, c.Failed} {
			w.t.Fatalf("the counts are %+v, and the jobs by state %v", c, got)
		}
	}
}

// checkEntries compares three accounts of the durable state: all the entries, a
// snapshot, and a snapshot that follows only the later entries.
func (w *world) checkEntries() {
	snapshot := slices.Collect(w.g.Snapshot())
	all := addUp(w.entries)
	for name, entries := range map[string][]Entry{
		"a snapshot":                         snapshot,
		"some entries and a snapshot":        slices.Concat(w.entries[w.r.IntN(len(w.entries)):], snapshot),
		"the entries of the state, restated": slices.Collect(all.Entries()),
	} {
		if got := addUp(entries); !reflect.DeepEqual(withoutHints(got), withoutHints(all)) {
			w.t.Fatalf("%s and all the entries add up to different states", name)
		}
	}

	damaged := slices.Clone(w.entries)
	from := w.r.IntN(len(damaged))
	rewound := addUp(slices.Delete(damaged, from, from+w.r.IntN(len(damaged)-from)))
	rewound.Rewind()
	for _, saved := range []Saved{addUp(w.entries), rewound} {
		w.checkNothingForgotten(saved)
	}
}

func withoutHints(s Saved) Saved {
	for _, t := range s {
		for _, p := range t.Partitions {
			p.committed = 0
		}
	}
	return s
}

func (w *world) checkNothingForgotten(saved Saved) {
	for id, t := range saved {
		for index, p := range t.Partitions {
			for offset := range p.Next {
				_, pending := p.Jobs[offset]
				if _, finished := w.finished[Place{id, index, offset}]; !pending && !finished {
					w.t.Fatalf("%v is not finished, and the entries have forgotten it", Place{id, index, offset})
				}
			}
		}
	}
}

// drain has one willing worker finish everything.
func (w *world) drain() {
	for id := range w.workers {
		w.endWorker(id, false)
	}
	w.join(WorkerSpec{Slots: 2, Batch: 2}, worldTopics)
	total := 0
	for _, partitions := range w.records {
		total += len(slices.Concat(partitions...))
	}
	for round := 0; len(w.finished) < total || w.g.Pending() > 0; round++ {
		if round > 10*total+10 {
			w.t.Fatalf("only %d of %d records were finished", len(w.finished), total)
		}
		w.now += time.Second
		w.g.Tick(w.now)
		w.answer(w.lastWorker, Done)
		w.sendDeadLetters(true)
		w.decide()
		w.sync()
		w.decide()
	}
}
