package sim

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A shortage is a fault that lasts: it begins at one file operation, and ends only after
// the step. It leaves nothing in doubt, so the rules are stricter than for a failure:
//
//   - The broker does not stop, and reports no damage.
//   - Without room, it refuses no commit and no move of a start that the reserve could
//     have served, and it deletes a topic.
//   - Afterwards it works with no restart, and nothing of a refused change is left.
type shortage struct {
	name   string
	begin  func(*simfs.FS)
	ofRoom bool
}

var shortages = []*shortage{
	{name: "a copy-on-write disk is full", ofRoom: true, begin: func(disk *simfs.FS) {
		disk.SetCopyOnWrite(true)
		disk.SetCapacity(disk.Used())
	}},
	{name: "a file can be opened only once another is closed", begin: func(disk *simfs.FS) {
		disk.SetDescriptors(disk.OpenFiles() + 1) // the lock has one
	}},
	{name: "no file can be opened", begin: func(disk *simfs.FS) { disk.SetDescriptors(1) }},
}

func endShortage(disk *simfs.FS) {
	disk.SetCopyOnWrite(false)
	disk.SetCapacity(roomy)
	disk.SetDescriptors(0)
}

// shortageOneIn of the operations begins a shortage. Each meets many operations, so fewer are needed than of failures.
const shortageOneIn = 3

// sweepShortages runs a workload again and again, with the shortages taking turns to begin ever later.
func (s *simulation) sweepShortages() {
	for i := 0; !s.stopped(); i++ {
		n := 1 + int(s.seed%shortageOneIn) + i*shortageOneIn*(1+s.skip)
		if op := s.runWith(&fault{left: n, shortage: shortages[i%len(shortages)]}); op.Kind == "" {
			return
		}
		s.result.Shortages++
	}
}

// afterShortage follows the step in which a shortage began, which returned err.
func (w *world) afterShortage(err error) {
	w.narrate(fmt.Sprintf("from %v on, %s", w.fault.struck(), w.fault.shortage.name))
	w.checkCrashes(w.now("soon after"))
	if w.broker != nil && w.fault.shortage.ofRoom && w.sound() {
		w.checkRoomCanBeFreed()
	}
	endShortage(w.disk)
	w.fault.handled = true
	switch {
	case w.broker == nil:
		w.start()
	case w.broker.Err() != nil || errcode.Is(err, errcode.SyncFailed):
		w.complain("a shortage has stopped the broker: %v, %v", w.broker.Err(), err)
	default:
		w.checkNothingIsLeft()
		w.expectNoError("reading", w.checkLive())
		w.checkHealth()
	}
}

// reserveBytes is what is left of the reserve.
func (w *world) reserveBytes() int64 {
	size, err := w.disk.Size(filepath.Join(dataDir, datadir.ReserveName))
	if err != nil {
		return 0
	}
	return size
}

// checkRoomCanBeFreed does to one topic what would empty a full disk.
func (w *world) checkRoomCanBeFreed() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	topic := slices.IndexFunc(topicNames[:], func(name string) bool {
		_, err := w.broker.Topic(name)
		return err == nil
	})
	if topic < 0 {
		return
	}
	whole := int64(w.broker.Limits().ReserveBytes)
	for _, p := range w.places(topic) {
		_, end := p.log.Range()
		if err := p.log.TrimTo(end); vfs.IsFull(err) && w.reserveBytes() >= whole/16 {
			w.complain("the start of %v cannot move, though some of the reserve is left: %v", p, err)
		}
	}
	if err := w.deleteGroup(ctx, topic); errcode.Is(err, errcode.DiskFull) && w.reserveBytes() >= whole {
		w.complain("a group's entry is refused, though the reserve is whole: %v", err)
	}
	if err := w.deleteTopic(ctx, topic); err != nil {
		w.complain("deleting a topic on a full disk: %v", err)
	}
}

// checkNothingIsLeft gives the broker its next tries at what the shortage has held up.
func (w *world) checkNothingIsLeft() {
	// A disk that has refused a produce counts as full until it takes one.
	lasts := func(problem string) bool { return !strings.HasPrefix(problem, "disk full") }
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		w.broker.Retain()
		problems := w.broker.Problems()
		if !slices.ContainsFunc(problems, lasts) || len(w.broker.Damage()) > 0 {
			break
		}
		if time.Now().After(deadline) {
			w.complain("after the shortage, health still says %q", problems)
			return
		}
	}
	entries, err := w.disk.List(filepath.Join(dataDir, datadir.TopicsName))
	w.expectNoError("listing the topics", err)
	if len(entries) != len(w.broker.Topics()) {
		w.complain("there are %d topics, and the disk has %v", len(w.broker.Topics()), entries)
	}
	for _, t := range w.broker.Topics() {
		entries, err := w.disk.List(datadir.TopicPath(dataDir, t.ID, t.Name))
		w.expectNoError("listing a topic", err)
		if t.Damage == nil && len(entries) != len(t.Partitions())+1 {
			w.complain("topic %s has %d partitions and its settings, and the disk has %v", t.Name, len(t.Partitions()), entries)
		}
	}
}
