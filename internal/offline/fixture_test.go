package offline

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const dataDir = "/data"

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// clock moves only when a test moves it.
type clock struct{ ms atomic.Int64 }

const newYear = 1_767_225_600_000 // 2026

func (c *clock) Wall() int64         { return newYear + c.ms.Load() }
func (c *clock) Mono() time.Duration { return 0 }

func openBroker(fsys vfs.FS, c *clock) *broker.Broker {
	return must(broker.Open(broker.Config{
		Dir: dataDir, FS: fsys, Clock: c, Logger: slog.New(slog.DiscardHandler),
		Limits: limits.Limits{ReserveBytes: 1, MinFree: 1},
	}))
}

func value(offset int64) string { return fmt.Sprintf("record %d", offset) }

func produce(b *broker.Broker, p *broker.Partition, batch record.Batch) int64 {
	var offset int64
	done := make(chan error, 1)
	b.Produce(p, batch, broker.NoOldest, func(o int64, err error) { offset = o; done <- err })
	check(<-done)
	return offset
}

// produceNext appends two records that hold their own offsets.
func produceNext(b *broker.Broker, p *broker.Partition) int64 {
	_, end := p.Range()
	batch := record.Begin(nil)
	for i := range int64(2) {
		batch = batch.Append(&record.Record{Value: []byte(value(end + i))})
	}
	batch.Seal(0, 0, 2)
	return produce(b, p, batch)
}

// A fixture is a cleanly stopped broker with one topic, orders. Partition 0 has
// offsets 0 to 23, in batches of two a second apart, in segments at 0, 8 and 16.
// Partition 1 has 0 and 1. The group billing has committed 10 and then 20 in
// partition 0.
type fixture struct {
	disk       *simfs.FS
	topic, dir string // the directories of the topic and of partition 0
}

const fixtureEnd = 24

func newFixture(t *testing.T) *fixture {
	disk, c := simfs.New(), new(clock)
	b := openBroker(disk, c)
	topic := must(b.CreateTopic("orders", settings.Value{Name: settings.Partitions, Value: 2}))
	p := topic.Partitions()[0]
	for i := range fixtureEnd / 2 {
		if i%4 == 0 {
			check(p.Roll())
		}
		c.ms.Add(1000)
		produceNext(b, p)
	}
	produceNext(b, topic.Partitions()[1])
	for _, offset := range []int64{10, 20} {
		check(b.Seek(t.Context(), "billing", []broker.Move{{Partition: p, From: -1, To: offset}}))
	}
	check(b.Close())
	dir := filepath.Join(dataDir, datadir.TopicsName, datadir.TopicDirName(topic.ID, "orders")+datadir.TopicSuffix)
	return &fixture{disk, dir, filepath.Join(dir, "0")}
}

func (f *fixture) clone() *fixture { return &fixture{f.disk.Kill(), f.topic, f.dir} }

func (f *fixture) segment(base int64) string { return commitlog.SegmentPath(f.dir, base) }

func (f *fixture) checkpoint() string { return filepath.Join(f.dir, commitlog.CheckpointName) }

// batchAt finds the intact batch that begins at offset.
func (f *fixture) batchAt(offset int64) (path string, pos, size int64) {
	path = f.segment(offset / 8 * 8)
	data := must(vfs.ReadFile(f.disk, path))
	for pos = commitlog.SegmentHeaderSize; record.Batch(data[pos:]).Offset() != offset; {
		pos += record.Batch(data[pos:]).Size()
	}
	return path, pos, record.Batch(data[pos:]).Size()
}

// edit changes a file durably, as decay would.
func (f *fixture) edit(path string, change func([]byte) []byte) {
	check(vfs.Replace(f.disk, path, change(must(vfs.ReadFile(f.disk, path)))))
}

func (f *fixture) flip(path string, pos int64, bits byte) {
	f.edit(path, func(data []byte) []byte { data[pos] ^= bits; return data })
}

func (f *fixture) harmBatch(offset int64) {
	path, pos, size := f.batchAt(offset)
	f.flip(path, pos+size-1, 1)
}

func (f *fixture) remove(path string) {
	check(errors.Join(f.disk.RemoveAll(path), f.disk.SyncDir(filepath.Dir(path))))
}

// files is every file's contents, by path.
func files(disk *simfs.FS) map[string]string {
	all := map[string]string{}
	for _, path := range disk.Files(dataDir) {
		all[path] = string(must(vfs.ReadFile(disk, path)))
	}
	return all
}

// asides is the contents of the files that have been set aside, sorted.
func asides(disk *simfs.FS) (contents []string) {
	for path, data := range files(disk) {
		if strings.HasSuffix(path, asideSuffix) {
			contents = append(contents, data)
		}
	}
	slices.Sort(contents)
	return contents
}

// A reading is what a consumer gets of partition 0, from its start to its end.
type reading struct {
	end, committed int64
	gaps, damaged  []int64 // offsets
}

// read starts a broker, and fails on a wrong record or an offset unaccounted for.
func read(t *testing.T, disk vfs.FS) (r reading, problems []string) {
	t.Helper()
	b := openBroker(disk, new(clock))
	defer func() { check(b.Close()) }()
	topic, err := b.Topic("orders")
	if err != nil {
		return r, append(b.Problems(), err.Error())
	}
	p := topic.Partitions()[0]
	commit, _ := b.Committed("billing", p)
	offset, end := p.Range()
	r.end, r.committed = end, commit.Offset
	for offset < end {
		span, err := p.Read(offset, 0)
		if d, ok := errors.AsType[commitlog.Damage](err); ok {
			r.damaged, offset = append(r.damaged, offsets(offset, d.To)...), d.To
			continue
		}
		check(err)
		batch := record.Batch(must(span.AppendTo(nil)))
		span.Close()
		if batch.IsGap() {
			r.gaps = append(r.gaps, offsets(offset, batch.End())...)
		}
		var rec record.Record
		for records, at := batch.Records(), batch.Offset(); records.Next(&rec); at++ {
			if string(rec.Value) != value(at) {
				t.Fatalf("offset %d holds %q", at, rec.Value)
			}
		}
		offset = batch.End()
	}
	return r, b.Problems()
}

// offsets lists those in each pair of from and to.
func offsets(pairs ...int64) (all []int64) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		for offset := pairs[0]; offset < pairs[1]; offset++ {
			all = append(all, offset)
		}
	}
	return all
}

// wantHealthy checks a repaired directory through Verify and through a broker,
// which must go on from its end and leave it clean.
func wantHealthy(t *testing.T, disk *simfs.FS, want reading) {
	t.Helper()
	if err := must(Verify(disk, dataDir)).Err(); err != nil {
		t.Fatalf("after the repair: %v", err)
	}
	got, problems := read(t, disk)
	if len(problems) > 0 || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("read %+v with problems %q, want %+v", got, problems, want)
	}
	b := openBroker(disk, new(clock))
	next := produceNext(b, must(b.Topic("orders")).Partitions()[0])
	check(b.Close())
	if findings := must(Verify(disk, dataDir)).Findings; next != want.end || len(findings) > 0 {
		t.Fatalf("the next record got offset %d, want %d; findings: %v", next, want.end, findings)
	}
}
