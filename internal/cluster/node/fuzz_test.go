package node

import (
	"bytes"
	"errors"
	"log/slog"
	"reflect"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// The node's behaviour is tested in internal/crash/clustersim. These are the tests of its parsers.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Whatever is accepted must be exactly what appendBatch makes of the batches that were visited.
func FuzzEntryOfBatches(f *testing.F) {
	b := record.Begin(nil).Append(&record.Record{Value: []byte("value")})
	b.Seal(7, 0, 1)
	one := appendBatch(nil, commitlog.LogID{Topic: 9, Partition: 1}, b, 10, 1000, 3)
	f.Add(one)
	f.Add(appendBatch(bytes.Clone(one), commitlog.LogID{Partition: -1}, b, 0, 0, 0))
	f.Add(one[:len(one)-1])
	f.Add(one[:batchPrefix-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, again := append([]byte{entryBatches}, data...), []byte{entryBatches}
		err := eachBatch(entry, func(id commitlog.LogID, b record.Batch, start int64) {
			again = appendBatch(again, id, b, b.Offset(), b.Time(), start)
		})
		if !bytes.HasPrefix(entry, again) || (err == nil) != (len(again) == len(entry)) {
			t.Fatalf("%x was read as %x, with the error %v", entry, again, err)
		}
	})
}

func openStorage(t *testing.T, disk *simfs.FS) *broker.Storage {
	t.Helper()
	storage, err := broker.OpenNode(broker.Config{Dir: "/data", FS: disk, Logger: slog.New(slog.DiscardHandler), Limits: limits.Limits{ReserveBytes: 8}})
	must(t, err)
	t.Cleanup(func() { must(t, storage.CloseNode()) })
	return storage
}

// Whatever is accepted must survive encoding, and must leave contents that a manifest can hold.
func FuzzDecision(f *testing.F) {
	for _, d := range []decision{
		decisionOf(broker.TopicCreated{ID: 8, Name: "new", Settings: settings.Default()}),
		decisionOf(broker.TopicAltered{ID: 9, Settings: settings.Default()}),
		decisionOf(broker.TopicDeleted{ID: 9}),
		decisionOf(broker.StartMoved{Log: commitlog.LogID{Topic: 9}, Start: 4}),
		{Member: &Member{ID: 1, Name: "a"}},
		{Secret: "secret"},
	} {
		f.Add(d.encode())
	}
	f.Add([]byte(`d{}`))
	f.Add([]byte(`d{"topic":{"id":8,"name":"new"}}`))
	f.Add([]byte(`d{"topic":{"id":8,"name":"../up","settings":` + string(mustJSON(topicSettings(settings.Default()))) + `}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := decodeDecision(data)
		if err != nil {
			return
		}
		again, err := decodeDecision(d.encode())
		if err != nil || !reflect.DeepEqual(d, again) {
			t.Fatalf("%+v came back as %+v, with the error %v", d, again, err)
		}
		if d == (decision{}) {
			t.Fatal("a decision that this release does not know would be passed over")
		}
		if d.Topic != nil && d.Topic.Name != "" {
			m := sampleManifest(1)
			delete(m.Topics, d.Topic.ID)
			m.setTopic(*d.Topic)
			_, err := decodeManifest(mustJSON(m))
			must(t, err)
		}
	})
}

func sampleManifest(index uint64) *manifest {
	m := &manifest{Index: index, Term: 1, contents: emptyContents(), Membership: Membership{Members: []Member{{ID: 1, Name: "a"}}, Voters: []uint64{1}, NextID: 2}}
	m.setTopic(topicDecision{9, "orders", topicSettings(settings.Default())})
	return m
}

// Whatever is accepted must survive encoding, and must have a sound extent for each of its logs.
func FuzzManifest(f *testing.F) {
	sample := mustJSON(sampleManifest(5))
	f.Add(sample)
	f.Add(bytes.Replace(sample, []byte(`"start":0`), []byte(`"start":1`), 1))
	f.Add([]byte(`{"topics":{"1":null}}`))
	f.Add([]byte(`{"topics":{"1":{"name":"orders"}}}`))
	f.Add([]byte(`{"internal":[]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeManifest(data)
		if err != nil {
			return
		}
		again, err := decodeManifest(mustJSON(m))
		must(t, err)
		if !bytes.Equal(mustJSON(again), mustJSON(m)) {
			t.Fatalf("%s came back as %s", mustJSON(m), mustJSON(again))
		}
		for _, id := range m.logs() {
			if x := m.extent(id); x == nil || x.Start < 0 || x.Start > x.End {
				t.Fatalf("the log %v has the extent %v", id, x)
			}
		}
	})
}

// itemsOf reads three bytes for each item: its kind, its term and its index.
func itemsOf(script []byte) (items []commitlog.Item) {
	for ; len(script) >= 3; script = script[3:] {
		item := commitlog.Item{Kind: commitlog.ItemEntry - commitlog.ItemKind(script[0]%6), Term: uint64(script[1]), Index: uint64(script[2])}
		switch {
		case script[0] >= 128: // its data is malformed
			item.Data = script[:3]
		case item.Kind == commitlog.ItemState:
			item.Data = make([]byte, 8)
		case item.Kind == commitlog.ItemManifest || item.Kind == commitlog.ItemSnapshot:
			item.Data = mustJSON(sampleManifest(item.Index))
		default:
			item.Data = []byte{byte(item.Index)}
		}
		items = append(items, item)
	}
	return items
}

// A journal with any items is either refused, or is a log that raft can start from.
func FuzzLoadLog(f *testing.F) {
	const entry, membership, state, saved, snapshot, unknown, malformed = 0, 1, 2, 3, 4, 5, 132
	f.Add([]byte{snapshot, 1, 1, entry, 1, 2, membership, 1, 3, entry, 2, 3, state, 2, 3})
	f.Add([]byte{entry, 1, 7, entry, 1, 8, saved, 1, 8, entry, 1, 9, state, 1, 8})
	f.Add([]byte{snapshot, 1, 1, entry, 1, 2, entry, 1, 4})
	f.Add([]byte{snapshot, 1, 1, entry, 1, 5})
	f.Add([]byte{snapshot, 1, 1, state, 1, 2})
	f.Add([]byte{snapshot, 1, 9, snapshot, 1, 2, entry, 1, 3})
	f.Add([]byte{snapshot, 1, 1, malformed + state, 1, 1})
	f.Add([]byte{malformed + saved, 1, 1})
	f.Add([]byte{unknown, 1, 1})
	f.Fuzz(func(t *testing.T, script []byte) {
		disk := simfs.New()
		journal := openStorage(t, disk).Logs().NodeJournal()
		for _, item := range itemsOf(script) {
			_, err := journal.Append(item.Term, []commitlog.Item{item}, nil)
			must(t, err)
		}
		l, err := loadLog(openStorage(t, disk.Kill()).Logs().NodeJournal())
		if errors.Is(err, ErrJournalDamaged) || errors.Is(err, errNotANodes) {
			return
		}
		must(t, err)
		hard, _, err := l.InitialState()
		must(t, err)
		if l.base > l.saved.Index || l.saved.Index > hard.GetCommit() || hard.GetCommit() > l.last() {
			t.Fatalf("entries %d to %d, a manifest at %d and the commit %d", l.base+1, l.last(), l.saved.Index, hard.GetCommit())
		}
		for index := l.base + 1; index <= l.last(); index++ {
			entries, err := l.read(index, index+1, 0)
			must(t, err)
			if data := entries[0].GetData(); entries[0].GetIndex() != index || data[len(data)-1] != byte(index) {
				t.Fatalf("entry %d was read as %v", index, entries[0])
			}
		}
	})
}
