package sim

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// An action is one kind of step, done to a topic that exists. It tells the model
// what it is about to ask, asks, and tells the model the answer.
type action struct {
	name   string
	weight int
	run    func(w *world, ctx context.Context, topic int) error
}

// step does one thing, chosen by the seed.
func (w *world) step() { w.judge(w.act()) }

// act takes a step, and returns its name and its error.
func (w *world) act() (doing string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w.advance(time.Minute)
	// Some topics are busier than others, so that they get as far as retention.
	topic := min(w.rand.IntN(len(topicNames)), w.rand.IntN(len(topicNames)))
	a := action{"making a topic", 0, (*world).create}
	if w.places(topic) != nil {
		a = w.choose()
	}
	w.recorder.Client("%s (topic %s)", a.name, topicNames[topic])
	err = a.run(w, ctx, topic)
	w.recorder.Outcome(a.name, err)
	return a.name, err
}

// judge takes the outcome of what was done. Only a fault or a full disk excuses an error.
func (w *world) judge(doing string, err error) {
	if w.fault.pending() || w.fault.showsLate(err) {
		w.afterFault(err)
	} else {
		w.expectNoError(doing, err)
	}
}

func (w *world) choose() (chosen action) {
	actions := []action{
		{"producing", 24, (*world).produce},
		{"producing to every partition", 10, (*world).produceEverywhere},
		{"producing during a sync", 8, (*world).produceDuringSync},
		{"producing amid upkeep", 8, (*world).produceAmidUpkeep},
		{"retrying", 5, (*world).retry},
		{"reading", 7, (*world).read},
		{"committing", 14, (*world).commit},
		{"seeking", 3, (*world).seek},
		{"deleting a group", 2, (*world).deleteGroup},
		{"altering a topic", 4, (*world).alter},
		{"deleting a topic", 2, (*world).deleteTopic},
		{"checkpointing", 8, (*world).checkpoint},
		{"doing upkeep", 4, (*world).upkeep},
		{"expiring", 6, (*world).expire},
		{"compressing", 6, (*world).compress},
		{"purging", 3, (*world).purge},
		{"filling the disk", 3, (*world).fill},
		{"backing up", 1, (*world).backUp},
		{"restarting", 3, (*world).restart},
	}
	if w.sim.isWide() {
		actions = append(actions, action{"producing to every partition", 50, (*world).produceEverywhere})
	}
	total := 0
	for _, a := range actions {
		total += a.weight
		if w.rand.IntN(total) < a.weight {
			chosen = a
		}
	}
	return chosen
}

func (w *world) expectNoError(doing string, err error) {
	if err != nil && (!w.full || !errcode.Is(err, errcode.DiskFull)) {
		w.complain("%s: %v", doing, err)
	}
}

// advance moves time by whole sync intervals, so that no timer is ever about to fire.
func (w *world) advance(d time.Duration) {
	w.update(func() { w.model.now += d })
	w.clock.Add(int64(d))
}

// places are a topic's partitions, if it exists.
func (w *world) places(topic int) (places []place) {
	found, err := w.broker.Topic(topicNames[topic])
	if err != nil {
		return nil
	}
	t := &w.model.topics[topic]
	for i, log := range found.Partitions() {
		places = append(places, place{t, &t.partitions[i], log})
	}
	return places
}

func pick[T any](w *world, from ...T) T { return from[w.rand.IntN(len(from))] }

func (w *world) create(_ context.Context, topic int) error {
	s := settings.Topic{
		Partitions: pick[int64](w, 1, 1, 2), Durability: pick(w, w.sim.modes...),
		SyncIntervalMs: time.Minute.Milliseconds(), SegmentBytes: 4 << 10,
		Compression: pick[int64](w, settings.NoCompression, settings.Zstd),
	}
	if w.sim.isWide() && topic == 0 {
		s.Partitions = maxPartitions
	}
	w.chooseRetention(&s)
	return w.createWith(topic, s)
}

func (w *world) createWith(topic int, s settings.Topic) error {
	t := &w.model.topics[topic]
	w.update(func() { t.ask(s) })
	made, err := w.broker.CreateTopic(topicNames[topic], s.Values()...)
	w.update(func() {
		t.settings.answer(err)
		if err == nil {
			t.id = made.ID
		}
	})
	return err
}

func (w *world) chooseRetention(s *settings.Topic) {
	s.RetentionMs, s.RetentionBytes, s.Capacity, s.WhenFull = 0, 0, 0, settings.DropOldest
	switch w.rand.IntN(6) {
	case 0:
		s.RetentionMs = time.Hour.Milliseconds()
	case 1:
		s.RetentionBytes = pick[int64](w, 6<<10, 12<<10)
	case 2:
		s.Capacity = pick[int64](w, 5, 20)
	case 3:
		s.Capacity, s.WhenFull = 15, settings.Reject
	}
}

func (w *world) alter(_ context.Context, topic int) error {
	t := &w.model.topics[topic]
	s := t.settings[0]
	switch w.rand.IntN(4) {
	case 0:
		s.Partitions = max(s.Partitions, min(s.Partitions+1, fewPartitions))
	case 1:
		s.Durability = pick(w, w.sim.modes...)
	case 2:
		s.Compression = pick[int64](w, settings.NoCompression, settings.Zstd)
	default:
		w.chooseRetention(&s)
	}
	w.update(func() {
		t.askToBegin(s.Partitions)
		t.ask(s)
	})
	_, err := w.broker.AlterTopic(topicNames[topic], everySetting(s)...)
	w.update(func() { t.settings.answer(err) })
	return err
}

// everySetting is for an alteration, which keeps what Values leaves out.
func everySetting(s settings.Topic) []settings.Value {
	return append(s.Values(), settings.Value{Name: settings.Compression, Value: s.Compression})
}

func (w *world) deleteTopic(_ context.Context, topic int) error {
	t := &w.model.topics[topic]
	w.update(func() { t.settings.ask(absent) })
	err := w.broker.DeleteTopic(topicNames[topic])
	w.update(func() {
		t.settings.answer(err)
		if err == nil {
			*t = newTopic()
		}
	})
	return err
}

// checkpoint, upkeep, expire and compress do now what the broker's timers would within a second.
func (w *world) checkpoint(_ context.Context, topic int) (err error) {
	for _, p := range w.places(topic) {
		err = errors.Join(err, p.log.Checkpoint())
	}
	return err
}

func (w *world) upkeep(context.Context, int) error {
	w.broker.Upkeep()
	return nil
}

func (w *world) expire(context.Context, int) error {
	w.advance(pick(w, 0, 20*time.Minute, 50*time.Minute))
	w.broker.Retain()
	return nil
}

func (w *world) compress(context.Context, int) error {
	w.broker.Compress()
	return nil
}

// produceAmidUpkeep lets the timers' work overlap with writes, as it does in life.
func (w *world) produceAmidUpkeep(ctx context.Context, topic int) error {
	upkeep := make(chan error)
	go func() {
		w.broker.Retain()
		w.broker.Upkeep()
		w.broker.Compress()
		upkeep <- w.checkpoint(ctx, topic)
	}()
	return cmp.Or(w.produce(ctx, topic), <-upkeep)
}

// fill leaves the disk little or no room, or if it was full, frees it.
func (w *world) fill(context.Context, int) error {
	capacity := w.disk.Used() + pick[int64](w, 0, 100, 3000)
	if !w.full {
		w.update(func() { w.full, w.model.writesFailed = true, true })
		w.disk.SetCapacity(capacity)
		return nil
	}
	w.disk.SetCapacity(roomy)
	w.broker.Upkeep() // waits for any that is under way, whose failed write would refuse the next produce
	w.update(func() { w.full = false })
	return nil
}

// restart puts a new broker in the old one's place, after a clean stop, a kill or a power cut.
func (w *world) restart(context.Context, int) error {
	how := w.rand.IntN(3)
	if how == 0 {
		w.stop()
	} else {
		w.disk.Observe(nil)
		w.disk.Intercept(nil)
		w.record(nil, "")
		after := w.now("between two requests").crash(how == 2, w.rand)
		w.stop()
		w.disk = after.disk
		w.recorder.Resume(after.trail)
		w.update(func() { w.model, w.story = after.model, after.story })
	}
	if !w.fault.pending() {
		w.start()
	}
	return nil
}
