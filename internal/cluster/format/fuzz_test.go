package format

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// Whatever is accepted must be exactly what AppendBatch makes of the batches that were visited.
func FuzzEntryOfBatches(f *testing.F) {
	b := record.Begin(nil).Append(&record.Record{Value: []byte("value")})
	b.Seal(7, 0, 1)
	one := AppendBatch(nil, commitlog.LogID{Topic: 9, Partition: 1}, b, 10, 1000, 3)
	f.Add(one)
	f.Add(AppendBatch(bytes.Clone(one), commitlog.LogID{Partition: -1}, b, 0, 0, 0))
	f.Add(one[:len(one)-1])
	f.Add(one[:BatchPrefix-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, again := append([]byte{KindBatches}, data...), []byte{KindBatches}
		err := EachBatch(entry, func(b Batch) error {
			again = AppendBatch(again, b.Log, b.Batch, b.Offset(), b.Time(), b.Start)
			return nil
		})
		if !bytes.HasPrefix(entry, again) || (err == nil) != (len(again) == len(entry)) {
			t.Fatalf("%x was read as %x, with the error %v", entry, again, err)
		}
	})
}

// Whatever is accepted must survive encoding, and must leave contents that a manifest can hold.
func FuzzDecision(f *testing.F) {
	for _, d := range []Decision{
		{Topic: &TopicDecision{8, "new", Settings(settings.Default())}},
		{Topic: &TopicDecision{ID: 9, Settings: Settings(settings.Default())}},
		{Deleted: new(uint64(9))},
		{Start: &StartDecision{Topic: 9, Start: 4}},
		{Member: &Member{ID: 1, Name: "a"}},
		{Secret: "secret"},
	} {
		f.Add(d.Encode())
	}
	f.Add([]byte(`d{}`))
	f.Add([]byte(`d{"topic":{"id":8,"name":"new"}}`))
	f.Add([]byte(`d{"topic":{"id":8,"name":"../up","settings":` + string(MustJSON(Settings(settings.Default()))) + `}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := DecodeDecision(data)
		if err != nil || len(data) == 0 || HoldsBatches(data) {
			return
		}
		again, err := DecodeDecision(d.Encode())
		if err != nil || !reflect.DeepEqual(d, again) {
			t.Fatalf("%+v came back as %+v, with the error %v", d, again, err)
		}
		if d == (Decision{}) {
			t.Fatal("a decision that this release does not know would be passed over")
		}
		if d.Topic != nil && d.Topic.Name != "" {
			m := sampleManifest()
			delete(m.Topics, d.Topic.ID)
			m.SetTopic(*d.Topic)
			if _, err := DecodeManifest(MustJSON(m)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func sampleManifest() *Manifest {
	m := &Manifest{Index: 5, Term: 1, Contents: EmptyContents(), Membership: Membership{Members: []Member{{ID: 1, Name: "a"}}, Voters: []uint64{1}, NextID: 2}}
	m.SetTopic(TopicDecision{9, "orders", Settings(settings.Default())})
	return m
}

// Whatever is accepted must survive encoding, and must have a sound extent for each of its logs.
func FuzzManifest(f *testing.F) {
	sample := MustJSON(sampleManifest())
	f.Add(sample)
	f.Add(bytes.Replace(sample, []byte(`"start":0`), []byte(`"start":1`), 1))
	f.Add([]byte(`{"topics":{"1":null}}`))
	f.Add([]byte(`{"topics":{"1":{"name":"orders"}}}`))
	f.Add([]byte(`{"internal":[]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := DecodeManifest(data)
		if err != nil {
			return
		}
		again, err := DecodeManifest(MustJSON(m))
		if err != nil || !bytes.Equal(MustJSON(again), MustJSON(m)) {
			t.Fatalf("%s came back as %s, with the error %v", MustJSON(m), MustJSON(again), err)
		}
		for _, id := range m.Logs() {
			if x := m.Extent(id); x == nil || x.Start < 0 || x.Start > x.End {
				t.Fatalf("the log %v has the extent %v", id, x)
			}
		}
	})
}
