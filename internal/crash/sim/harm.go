package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A harm is a fault that destroys some of one partition's bytes for good, under a running
// broker. The model allows no loss, so a harm has rules of its own:
//
//   - Only the batches that lay in the harmed place are lost, and never without a report.
//   - A removal is named at the broker's next look, and what it acknowledges after that is kept.
//   - No other partition suffers, or is blamed.
//   - All that holds after a kill and in a backup, and a repair leaves no damage.
type harm struct {
	dir     string                // of the harmed partition
	kept    map[spot]record.Batch // every batch that was acknowledged
	mayLose map[spot]bool
}

// A spot is where a batch is.
type spot struct {
	topic, partition int
	offset           int64
}

var harms = []func(*world, *harm, place){(*world).spoilSector, (*world).removeSegment, (*world).spoilSector, (*world).removePartition}

// sweepHarms runs a workload again and again, with the harms taking turns to come one step later.
func (s *simulation) sweepHarms() {
	for steps := 1; steps <= sweepSteps && !s.stopped(); steps += 1 + s.skip {
		w := s.newWorld(moment{disk: simfs.New(), model: newModel()}, s.seed)
		w.start()
		for i := 0; i < steps && w.sound(); i++ {
			w.step()
		}
		if w.sound() {
			w.expectNoError("surviving harm", w.suffer(harms[(int(s.seed%4)+steps)%len(harms)]))
		}
		w.finish()
	}
}

func (w *world) suffer(strike func(*world, *harm, place)) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w.disk.SetCapacity(roomy)
	w.update(func() { w.full = false })
	h := &harm{kept: map[spot]record.Batch{}, mayLose: map[spot]bool{}}
	places, err := w.keepEverything(ctx, h)
	if err != nil || len(places) == 0 {
		return err
	}
	w.broker.Upkeep() // so that no write is under way
	victim := pick(w, places...)
	h.dir = filepath.Dir(victim.log.NewestSegmentPath())
	w.sim.result.Harms++
	strike(w, h, victim)
	defer w.abandon()

	for _, p := range places {
		if err := w.produceOnce(ctx, h, p); err != nil && p != victim {
			return fmt.Errorf("producing to %v: %w", p, err)
		}
	}
	w.checkHarm(h, w.broker, "while it runs")
	if err := w.checkBackupOfHarm(ctx, h); err != nil {
		return err
	}
	killed := w.disk.Kill()
	if err := w.onDisk(killed, func(b *broker.Broker) { w.checkHarm(h, b, "after a kill") }); err != nil {
		return err
	}
	if _, err := offline.Repair(w.sim.mount(killed), dataDir, nil); err != nil {
		return fmt.Errorf("repairing: %w", err)
	}
	return w.onDisk(killed, func(b *broker.Broker) {
		w.checkKept(h, b, "after a repair")
		for _, d := range b.Damage() {
			w.complain("a repair has left damage: %v", d)
		}
	})
}

// abandon stops a harmed broker, which may rightly fail to write its last files.
func (w *world) abandon() {
	if err := w.broker.Close(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.complain("stopping: %v", err)
	}
	w.broker = nil
}

// keepEverything turns retention off, compresses all that is going to be, and notes each batch that the broker then has.
func (w *world) keepEverything(ctx context.Context, h *harm) (all []place, err error) {
	for topic, name := range topicNames {
		if w.places(topic) == nil {
			continue
		}
		s := w.model.topics[topic].settings[0]
		w.broker.Compress()
		s.RetentionMs, s.RetentionBytes, s.Capacity, s.WhenFull, s.Compression = 0, 0, 0, 0, settings.NoCompression
		if _, err := w.broker.AlterTopic(name, everySetting(s)...); err != nil {
			return nil, err
		}
		for _, p := range w.places(topic) {
			if _, _, err := w.settled(ctx, p); err != nil {
				return nil, err
			}
			v, err := look(p.log)
			if err != nil {
				return nil, err
			}
			for _, b := range v.batches {
				h.kept[p.spot(max(v.start, b.Offset()))] = b
			}
			all = append(all, p)
		}
	}
	return all, nil
}

func (p place) spot(offset int64) spot {
	return spot{slices.Index(topicNames[:], p.log.Topic.Name), int(p.log.Index), offset}
}

// produceOnce adds a batch to those that must be kept, if it is acknowledged.
func (w *world) produceOnce(ctx context.Context, h *harm, p place) error {
	answer, i := make(chan error, 1), w.newBatch(p, false)
	w.send(p, i, record.Batch(p.sent[i].data).Sequence(), answer)
	if err := w.collect(ctx, p, answer, 1); err != nil {
		return err
	}
	h.kept[p.spot(p.pins[len(p.pins)-1].offset)] = p.sent[i].data
	_, _, err := w.settled(ctx, p)
	return err
}

// chooseSegment returns one of the harmed partition's segments, and its bytes.
func (w *world) chooseSegment(h *harm) (path string, data []byte) {
	notASegment := func(name string) bool {
		_, isSegment := commitlog.SegmentBase(filepath.Base(name))
		return !isSegment
	}
	path = pick(w, slices.DeleteFunc(w.disk.Files(h.dir), notASegment)...)
	data, err := vfs.ReadFile(w.disk, path)
	w.expectNoError("reading a segment's file", err)
	return path, data
}

func (w *world) spoilSector(h *harm, p place) {
	const sectorBytes = 512
	w.expectNoError("flushing", p.log.Flush()) // so that the file shows where each batch lies
	path, data := w.chooseSegment(h)
	written := len(bytes.TrimRight(data, "\x00"))
	from := w.rand.IntN(written) / sectorBytes * sectorBytes
	if path == p.log.NewestSegmentPath() && written <= from+sectorBytes { // the next batch may be written on it
		_, end := p.log.Range()
		h.mayLose[p.spot(end)] = true
	}
	w.narrate(fmt.Sprintf("the sector at %d of %s is unreadable", from, path))
	w.expectNoError("spoiling a sector", w.disk.SetUnreadable(path, int64(from), sectorBytes))
	for at, b := range h.kept {
		pos := bytes.Index(data, b)
		h.mayLose[at] = pos >= 0 && pos < from+sectorBytes && pos+len(b) > from
	}
	if commitlog.IsCompressed(path) { // the workload's segments are smaller than a block
		w.mayLoseSegment(h, p, path)
	}
}

func (w *world) removeSegment(h *harm, p place) {
	path, data := w.chooseSegment(h)
	for at, b := range h.kept {
		h.mayLose[at] = bytes.Contains(data, b)
	}
	if commitlog.IsCompressed(path) {
		w.mayLoseSegment(h, p, path)
	}
	w.remove(path)
}

// mayLoseSegment allows the loss of a sealed segment's batches, which it tells by the files' names.
func (w *world) mayLoseSegment(h *harm, p place, path string) {
	from, _ := commitlog.SegmentBase(filepath.Base(path))
	_, to := p.log.Range()
	for _, name := range w.disk.Files(h.dir) {
		if base, ok := commitlog.SegmentBase(filepath.Base(name)); ok && base > from {
			to = min(to, base)
		}
	}
	for at := range h.kept {
		h.mayLose[at] = at == p.spot(at.offset) && at.offset >= from && at.offset < to
	}
}

func (w *world) removePartition(h *harm, p place) {
	for at := range h.kept {
		h.mayLose[at] = at == p.spot(at.offset)
	}
	w.remove(h.dir)
}

func (w *world) remove(path string) {
	w.narrate(path + " is removed")
	w.expectNoError("removing a file", w.disk.RemoveUnderUser(path))
	for range 2 { // the logs take turns, and the first look may only finish a round
		w.broker.CheckFiles()
	}
	if problems := w.broker.Problems(); !strings.Contains(strings.Join(problems, "\n"), path) {
		w.complain("a removal is not named; health says %q", problems)
	}
}

// onDisk starts another broker for as long as use runs.
func (w *world) onDisk(disk *simfs.FS, use func(*broker.Broker)) error {
	b, err := broker.Open(config(w.sim.mount(disk), &w.clock))
	if err != nil {
		return fmt.Errorf("starting: %w", err)
	}
	use(b)
	return b.Close()
}

func (w *world) checkBackupOfHarm(ctx context.Context, h *harm) error {
	var archive bytes.Buffer
	reported := backup.Write(ctx, w.broker, &archive)
	if reported != nil && !errcode.Is(reported, errcode.Damaged) {
		return fmt.Errorf("backing up: %w", reported)
	}
	restored := simfs.New()
	if _, err := backup.Restore(ctx, restored, dataDir, &archive); err != nil {
		return fmt.Errorf("restoring: %w", err)
	}
	return w.onDisk(restored, func(b *broker.Broker) {
		if lost := w.checkKept(h, b, "in a backup"); lost > 0 && reported == nil {
			w.update(func() { w.problem(&w.counts.Lost, lost, "a backup lacks %d records without a report", lost) })
		}
	})
}

// checkHarm reads everything, and then looks at what the broker reports.
func (w *world) checkHarm(h *harm, b *broker.Broker, when string) {
	lost, reported := w.checkKept(h, b, when), b.Damage()
	w.mu.Lock()
	defer w.mu.Unlock()
	if lost > 0 && len(reported) == 0 {
		w.problem(&w.counts.Lost, lost, "%s, %d records are lost without a report", when, lost)
	}
	for _, d := range reported {
		if d.File != h.dir && filepath.Dir(d.File) != h.dir {
			w.problem(&w.counts.FalseDamage, 1, "%s, another place is blamed: %v", when, d)
		}
	}
}

// checkKept reads each batch by itself, and returns how many records the harm has cost.
func (w *world) checkKept(h *harm, b *broker.Broker, when string) (lost int) {
	for at, want := range h.kept {
		got, err := readAt(b, at)
		switch {
		case err == nil && sameRecords(got, want):
		case err == nil:
			w.update(func() { w.problem(&w.counts.Altered, int(want.Count()), "%s, %v holds another batch", when, at) })
		case h.mayLose[at]:
			lost += int(want.Count())
		default:
			w.update(func() {
				w.problem(&w.counts.Lost, int(want.Count()), "%s, %v was not harmed, and is lost: %v", when, at, err)
			})
		}
	}
	return lost
}

func (s spot) String() string {
	return fmt.Sprintf("%s/%d offset %d", topicNames[s.topic], s.partition, s.offset)
}

func readAt(b *broker.Broker, at spot) (record.Batch, error) {
	t, err := b.Topic(topicNames[at.topic])
	if err != nil {
		return nil, err
	}
	span, err := t.Partitions()[at.partition].Read(at.offset, 1)
	if span == nil {
		return nil, cmp.Or(err, errors.New("the log ends before it"))
	}
	defer span.Close()
	data, err := span.AppendTo(nil)
	if err != nil {
		return nil, err
	}
	batch, _, err := record.Split(data)
	if err == nil && (batch.Offset() > at.offset || batch.IsGap()) {
		err = errors.New("the log has a gap there")
	}
	return batch, err
}
