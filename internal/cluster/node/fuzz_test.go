package node

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// The node's behaviour is tested in internal/crash/clustersim. This is the test of reading its journal.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStorage(t *testing.T, disk *simfs.FS) *broker.Storage {
	t.Helper()
	storage, err := broker.OpenNode(broker.Config{Dir: "/data", FS: disk, Logger: slog.New(slog.DiscardHandler), Limits: limits.Limits{ReserveBytes: 8}})
	must(t, err)
	t.Cleanup(func() { must(t, storage.CloseNode()) })
	return storage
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
			item.Data = format.MustJSON(format.Manifest{Index: item.Index, Term: 1, Contents: format.EmptyContents()})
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
