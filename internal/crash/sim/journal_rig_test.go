package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	neverTurns = 1 << 20 // a size that the journal does not reach in a test
	turnsOften = 600
)

// A bare is a broker with no socket, on a simulated disk whose clock stands still. So a
// journalled batch stays out of its segment until the test, or a full file, moves it there.
type bare struct {
	*broker.Broker
	t            *testing.T
	disk         *simfs.FS
	clock        clock
	journalBytes int
}

func openBare(t *testing.T, disk *simfs.FS, journalBytes int) *bare {
	t.Helper()
	b := &bare{t: t, disk: disk, journalBytes: journalBytes}
	cfg := config(disk, &b.clock)
	cfg.Limits.JournalBytes = journalBytes
	var err error
	b.Broker, err = broker.Open(cfg)
	check(t, err)
	t.Cleanup(func() { _ = b.Close() }) // a test that cares calls stop
	return b
}

// restart leaves this broker behind, and starts another on the disk.
func (b *bare) restart(disk *simfs.FS) *bare {
	b.t.Helper()
	_ = b.Close() // its disk may be failing
	return openBare(b.t, disk, b.journalBytes)
}

func (b *bare) cutPower() *bare {
	b.t.Helper()
	return b.restart(b.disk.PowerCut(0))
}

func (b *bare) stop() *simfs.FS {
	b.t.Helper()
	check(b.t, b.Close())
	return b.disk
}

func (b *bare) create(name string, partitions int64, changes ...settings.Value) {
	b.t.Helper()
	_, err := b.CreateTopic(name, append(changes, settings.Value{Name: settings.Partitions, Value: partitions})...)
	check(b.t, err)
}

func (b *bare) partition(topic string, index int) *broker.Partition {
	b.t.Helper()
	found, err := b.Topic(topic)
	check(b.t, err)
	return found.Partitions()[index]
}

// label begins the value of each record, so that it says where it belongs.
func label(p *broker.Partition, offset int64) string {
	return fmt.Sprintf("%s/%d@%d;", p.Topic.Name, p.Index, offset)
}

// start produces one batch of count records, whose values end in the padding.
func (b *bare) start(p *broker.Partition, count int, padding []byte, done func(error)) {
	_, end := p.Range()
	batch := record.Begin(nil)
	for i := range int64(count) {
		batch = batch.Append(&record.Record{Value: append([]byte(label(p, end+i)), padding...)})
	}
	batch.Seal(0, 0, count)
	b.Produce(p, batch, broker.NoOldest, func(offset int64, err error) {
		if err == nil && offset != end {
			err = fmt.Errorf("stored at offset %d, after an end of %d", offset, end)
		}
		done(err)
	})
}

// try is start, and waits for the answer.
func (b *bare) try(p *broker.Partition, count int, padding []byte) error {
	answer := make(chan error, 1)
	b.start(p, count, padding, func(err error) { answer <- err })
	return <-answer
}

// put produces a batch to each partition of a topic, one after another. None has a
// round to itself twice running, so all but the broker's very first go to the journal.
func (b *bare) put(topic string, count int) {
	b.t.Helper()
	found, err := b.Topic(topic)
	check(b.t, err)
	for _, p := range found.Partitions() {
		check(b.t, b.try(p, count, nil))
	}
}

// withJournal returns a broker whose next small batches all go to the journal, as long as two logs take turns.
func withJournal(t *testing.T, journalBytes int) *bare {
	t.Helper()
	b := openBare(t, simfs.New(), journalBytes)
	b.create("warm-up", 1)
	b.put("warm-up", 1)
	return b
}

// readable checks each record that a partition serves, and returns the offsets that it refuses as damaged.
func (b *bare) readable(p *broker.Partition) (lost []int64) {
	b.t.Helper()
	start, end := p.Range()
	for offset := start; offset < end; offset++ {
		span, err := p.Read(offset, 1)
		if errors.As(err, new(commitlog.Damage)) {
			lost = append(lost, offset)
			continue
		}
		check(b.t, err)
		data, err := span.AppendTo(nil)
		span.Close()
		check(b.t, err)
		batch := record.Batch(data)
		if batch.IsGap() {
			lost = append(lost, offset)
			continue
		}
		var r record.Record
		records := batch.Records()
		for range offset - batch.Offset() + 1 {
			records.Next(&r)
		}
		if !strings.HasPrefix(string(r.Value), label(p, offset)) {
			b.t.Fatalf("%s holds %.40q", label(p, offset), r.Value)
		}
	}
	return lost
}

// holds checks that every partition of a topic has exactly these offsets, all intact.
func (b *bare) holds(topic string, start, end int64) {
	b.t.Helper()
	found, err := b.Topic(topic)
	check(b.t, err)
	for _, p := range found.Partitions() {
		if s, e := p.Range(); s != start || e != end {
			b.t.Fatalf("%s/%d has offsets %d to %d, want %d to %d", topic, p.Index, s, e, start, end)
		}
		if lost := b.readable(p); len(lost) > 0 {
			b.t.Fatalf("%s/%d has lost offsets %v", topic, p.Index, lost)
		}
	}
}

func (b *bare) problems() string { return strings.Join(b.Problems(), "\n") }

func (b *bare) expectHealthy() {
	b.t.Helper()
	if problems := b.problems(); problems != "" {
		b.t.Fatal(problems)
	}
}

// segmentOf is the newest segment of a partition.
func segmentOf(disk *simfs.FS, topic string, partition int) string {
	found := slices.DeleteFunc(files(disk, topic, commitlog.SegmentSuffix), func(name string) bool {
		return !strings.HasSuffix(name, fmt.Sprintf("/%d/%s", partition, name[strings.LastIndex(name, "/")+1:]))
	})
	return found[len(found)-1]
}

// expectOnlyInJournal checks that a power cut would leave a partition's segment empty.
func expectOnlyInJournal(t *testing.T, disk *simfs.FS, topic string, partition int) {
	t.Helper()
	disk = disk.PowerCut(0)
	if size := len(contents(t, disk, segmentOf(disk, topic, partition))); size != commitlog.SegmentHeaderSize {
		t.Fatalf("the test needs records that are only in the journal, but the segment has %d bytes", size)
	}
}

func journalFiles(disk *simfs.FS, suffix string) []string {
	return slices.DeleteFunc(disk.Files(datadir.JournalPath(dataDir)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

func framesOf(t *testing.T, disk vfs.FS, path string) (frames []commitlog.Frame) {
	t.Helper()
	check(t, commitlog.ReadFrames(disk, path, func(f commitlog.Frame) error {
		frames = append(frames, commitlog.Frame{Pos: f.Pos, Size: f.Size, Index: f.Index})
		return nil
	}))
	return frames
}

func verify(t *testing.T, disk *simfs.FS) *offline.Report {
	t.Helper()
	report, err := offline.Verify(disk.Kill(), dataDir)
	check(t, err)
	return report
}
