package backup

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const dir = "/data"

var smallSegments = settings.Value{Name: settings.SegmentBytes, Value: 4 << 10}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config(fsys vfs.FS) broker.Config {
	return broker.Config{Dir: dir, FS: fsys, Logger: slog.New(slog.DiscardHandler), Limits: limits.Limits{ReserveBytes: 1}}
}

func open(t testing.TB, fsys vfs.FS) *broker.Broker {
	t.Helper()
	b, err := broker.Open(config(fsys))
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func create(t testing.TB, b *broker.Broker, name string, changes ...settings.Value) []*broker.Partition {
	t.Helper()
	topic, err := b.CreateTopic(name, changes...)
	must(t, err)
	return topic.Partitions()
}

// produce appends batches of ten records, each of size bytes.
func produce(t testing.TB, b *broker.Broker, p *broker.Partition, batches, size int) {
	t.Helper()
	done := make(chan error, batches)
	for i := range batches {
		batch := record.Begin(nil)
		for j := range 10 {
			batch = batch.Append(&record.Record{Value: fmt.Appendf(nil, "%0*d", size, 10*i+j)})
		}
		batch.Seal(0, 0, 10)
		b.Produce(p, batch, broker.NoOldest, func(_ int64, err error) { done <- err })
	}
	for range batches {
		must(t, <-done)
	}
}

func commit(t testing.TB, b *broker.Broker, group string, p *broker.Partition, offset int64) {
	t.Helper()
	must(t, b.Seek(t.Context(), group, []broker.Move{{Partition: p, From: -1, To: offset}}))
}

func write(t testing.TB, b *broker.Broker) []byte {
	t.Helper()
	var archive bytes.Buffer
	must(t, Write(t.Context(), b, &archive))
	return archive.Bytes()
}

// restore returns a broker on what a power cut leaves of a restored archive.
func restore(t testing.TB, archive []byte) (*broker.Broker, Summary) {
	t.Helper()
	disk := simfs.New()
	summary, err := Restore(t.Context(), disk, dir, bytes.NewReader(archive))
	must(t, err)
	return verified(t, disk.PowerCut(0)), summary
}

func verified(t testing.TB, disk *simfs.FS) *broker.Broker {
	t.Helper()
	report, err := offline.Verify(disk, dir)
	must(t, err)
	must(t, report.Err())
	return open(t, disk)
}

// stored returns the bytes of a partition's batches.
func stored(t testing.TB, p *broker.Partition) (data []byte) {
	t.Helper()
	for offset, end := p.Range(); offset < end; {
		span, err := p.Read(offset, 1<<20)
		must(t, err)
		data, err = span.AppendTo(data)
		must(t, err)
		offset = span.To.Offset
		span.Close()
	}
	return data
}

// describe is all that a backup must keep of a broker.
func describe(t testing.TB, b *broker.Broker) (text string) {
	t.Helper()
	for _, topic := range b.Topics() {
		text += fmt.Sprintln(topic.Name, topic.Settings())
		for _, p := range topic.Partitions() {
			start, end := p.Range()
			text += fmt.Sprintln(" ", start, end, record.Checksum(0, stored(t, p)))
			for _, group := range b.Groups() {
				c, ok := b.Committed(group, p)
				text += fmt.Sprintln("   ", group, c, ok)
			}
		}
	}
	return text
}

// small is a broker whose archive is short enough to sweep.
func small(t testing.TB) *broker.Broker {
	b := open(t, simfs.New())
	orders := create(t, b, "orders", smallSegments, settings.Value{Name: settings.Partitions, Value: 2})
	produce(t, b, orders[0], 5, 100)
	commit(t, b, "billing", orders[0], 25)
	return b
}

// writerFunc lets a test act in the middle of a backup.
type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}
