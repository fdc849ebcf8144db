package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/broker"
	rules "github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/explain"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// The workload's intervals never end, so that only its own steps start a sync. Fast
// mode's window is checked apart from it, on new disks, by power cuts that keep only
// what was synced. The window has two bounds: the sync interval, and the unsynced bytes.
const (
	fastTopic     = "fast"
	witnessTopic  = "witness"
	unsyncedBytes = 2000
)

// checkWindow checks both bounds.
func (s *simulation) checkWindow() {
	w := s.newWorld(moment{model: newModel(), story: "power cut in fast mode"}, s.seed)
	problem, err := rules.TryWindow(w.survivesItsInterval)
	if problem != "" {
		w.update(func() { w.problem(&w.counts.Lost, 1, "%s", problem) })
	}
	if err == nil && problem == "" {
		err = w.checkUnsyncedBytes()
	}
	w.expectNoError("checking fast mode's window", err)
	if len(w.problems) > 0 {
		s.fail(w)
	}
}

// survivesItsInterval is a trial, as package check defines it.
func (w *world) survivesItsInterval() (bool, error) {
	kept, err := w.cutAfter(time.Millisecond, func(b *broker.Broker) error {
		err := w.produceOne(b, fastTopic, 10)
		for range rules.WitnessSyncs {
			err = errors.Join(err, w.produceOne(b, witnessTopic, 10))
		}
		return err
	})
	return kept == 1, err
}

// checkUnsyncedBytes has several times the bound acknowledged within one interval.
// The last batch that is let in may take the partition past the bound.
func (w *world) checkUnsyncedBytes() error {
	size := pick(w, 100, 300, 900)
	sent := 3*unsyncedBytes/size + w.rand.IntN(10)
	kept, err := w.cutAfter(time.Minute, func(b *broker.Broker) (err error) {
		for range sent {
			err = errors.Join(err, w.produceOne(b, fastTopic, size))
		}
		return err
	})
	if lost := sent - int(kept); err == nil && (lost-1)*size >= unsyncedBytes {
		w.update(func() {
			w.problem(&w.counts.Lost, lost, "fast mode's loss is outside its window: %d records of %d bytes are gone, and only %d bytes may be unsynced", lost, size, unsyncedBytes)
		})
	}
	return err
}

// cutAfter runs load on a new broker and cuts the power. It returns how many records of the fast topic are left.
func (w *world) cutAfter(interval time.Duration, load func(*broker.Broker) error) (kept int64, err error) {
	disk := simfs.New()
	w.image = disk
	w.recorder.Resume(explain.Trail{})
	var toCut explain.Trail
	err = w.withBroker(disk, func(b *broker.Broker) error {
		for name, mode := range map[string]int64{fastTopic: settings.Fast, witnessTopic: settings.Interval} {
			s := settings.Default()
			s.Durability, s.SyncIntervalMs = mode, interval.Milliseconds()
			if _, err := b.CreateTopic(name, s.Values()...); err != nil {
				return err
			}
		}
		err := load(b)
		before := disk.Kill()
		w.image = before.PowerCut(0)
		toCut = w.recorder.Trail().WithPowerCut("in fast mode", before, 0)
		return err
	})
	if err != nil {
		return 0, err
	}
	w.recorder.Resume(toCut)
	err = w.withBroker(w.image.Kill(), func(b *broker.Broker) error {
		t, err := b.Topic(fastTopic)
		if err == nil {
			_, kept = t.Partitions()[0].Range()
		}
		return err
	})
	return kept, err
}

func (w *world) withBroker(disk *simfs.FS, use func(*broker.Broker) error) error {
	cfg := config(w.sim.mount(disk), &w.clock)
	cfg.Limits.UnsyncedBytes = unsyncedBytes
	cfg.Logger = w.recorder.Start()
	disk.Intercept(func(op simfs.Op) error {
		w.recorder.Op(op)
		return nil
	})
	b, err := broker.Open(cfg)
	if err != nil {
		return err
	}
	return errors.Join(use(b), b.Close())
}

// produceOne waits until a record of this size is acknowledged.
func (w *world) produceOne(b *broker.Broker, topic string, size int) error {
	t, err := b.Topic(topic)
	if err != nil {
		return err
	}
	batch := record.Begin(nil).Append(&record.Record{Value: make([]byte, size)})
	batch.Seal(0, 0, 1)
	answer := make(chan error, 1)
	b.Produce(t.Partitions()[0], batch, broker.NoOldest, func(offset int64, err error) {
		w.recorder.Outcome(fmt.Sprintf("producing %d bytes to offset %d of the topic %s", size, offset, topic), err)
		answer <- err
	})
	select {
	case err := <-answer:
		return err
	case <-time.After(patience):
		return context.DeadlineExceeded
	}
}
