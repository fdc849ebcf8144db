package released

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// written is the append time of all in the fixtures.
const written = 1_790_000_000_000

type aMinuteLater struct{}

func (aMinuteLater) Wall() int64         { return written + 60_000 }
func (aMinuteLater) Mono() time.Duration { return 0 }

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func copyOfData(t *testing.T) string { return copyOf(t, "testdata/v1/data") }

func copyOf(t *testing.T, fixture string) string {
	dir := filepath.Join(t.TempDir(), "data")
	check(t, os.CopyFS(dir, os.DirFS(fixture)))
	return dir
}

// open runs a broker until the test ends, and then verifies what it leaves.
func open(t *testing.T, dir string) *broker.Broker {
	b, err := broker.Open(broker.Config{Dir: dir, Clock: aMinuteLater{}, Logger: quiet})
	check(t, err)
	t.Cleanup(func() {
		check(t, b.Close())
		report, err := offline.Verify(vfs.OS, dir)
		check(t, err)
		check(t, report.Err())
	})
	return b
}

func contents(t *testing.T, p *broker.Partition) map[int64]record.Record {
	records := map[int64]record.Record{}
	for offset, end := p.Range(); offset < end; {
		span, err := p.Read(offset, 1)
		check(t, err)
		data, err := span.AppendTo(nil)
		span.Close()
		check(t, err)
		batch := record.Batch(data)
		r := batch.Records()
		for at, rec := batch.Offset(), (record.Record{}); r.Next(&rec); at, rec = at+1, (record.Record{}) {
			if at >= offset && batch.Time() == written {
				records[at] = rec
			}
		}
		check(t, r.Err())
		offset = batch.End()
	}
	return records
}

// numbered is the records from each even argument up to the next.
func numbered(bounds ...int64) map[int64]record.Record {
	records := map[int64]record.Record{}
	for ; len(bounds) > 0; bounds = bounds[2:] {
		for n := bounds[0]; n < bounds[1]; n++ {
			records[n] = record.Record{Value: fmt.Appendf(nil, "%0100d", n)}
		}
	}
	return records
}

func holdsVersion1(t *testing.T, b *broker.Broker) {
	for name, want := range map[string]struct {
		settings   settings.Topic
		partitions []map[int64]record.Record
	}{
		"orders": {settings.Topic{Partitions: 2, SyncIntervalMs: 10, SegmentBytes: 4096}, []map[int64]record.Record{
			numbered(0, 40, 50, 90), // repair left a gap
			{0: {}, 1: {Key: []byte{}, Value: []byte{}}, 2: {
				Key: []byte("k"), Value: []byte{0, 0xff}, HasTime: true, Time: -1,
				Headers: []record.Header{{Name: []byte("h"), Value: []byte("1")}, {Name: []byte("h")}},
			}},
		}},
		"ring": {
			settings.Topic{Partitions: 1, Durability: settings.Fast, SyncIntervalMs: 25, SegmentBytes: 64 << 20, RetentionBytes: 1 << 30, Capacity: 3},
			[]map[int64]record.Record{numbered(2, 5)},
		},
		"empty": {
			settings.Topic{Partitions: 1, Durability: settings.Interval, SyncIntervalMs: 10, SegmentBytes: 64 << 20, RetentionMs: 86_400_000, Capacity: 10, WhenFull: settings.Reject},
			[]map[int64]record.Record{{}},
		},
	} {
		topic, err := b.Topic(name)
		check(t, err)
		if topic.Settings() != want.settings {
			t.Fatalf("%s has the settings %+v", name, topic.Settings())
		}
		for i, p := range topic.Partitions() {
			if got := contents(t, p); !reflect.DeepEqual(got, want.partitions[i]) {
				t.Errorf("%s/%d holds %v", name, i, got)
			}
			if c, _ := b.Committed("billing", p); name == "orders" && c != []ledger.Commit{{Offset: 53, Missed: 6}, {Offset: 1}}[i] {
				t.Errorf("billing has committed %+v in partition %d", c, i)
			}
		}
	}
	if groups, damage := b.Groups(), b.Damage(); len(groups) != 1 || len(damage) > 0 {
		t.Errorf("groups %v, damage %v", groups, damage)
	}
}

func TestVersion1DataOpensWhole(t *testing.T) { holdsVersion1(t, open(t, copyOfData(t))) }

func TestVersion1BackupRestoresWhole(t *testing.T) {
	archive, err := os.ReadFile("testdata/v1/backup")
	check(t, err)
	dir := filepath.Join(t.TempDir(), "data")
	_, err = backup.Restore(t.Context(), vfs.OS, dir, bytes.NewReader(archive))
	check(t, err)
	holdsVersion1(t, open(t, dir))
}

func TestVersion1ClientIsAnsweredAsBefore(t *testing.T) {
	replay(t, open(t, copyOfData(t)), "testdata/v1/exchange.txt", "health: no problems")
}
