package compat

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// awkward are the records that a translation is likeliest to change. The long
// values make sure that compression pays, or clients would leave it off.
func awkward() []weir.Record {
	records := []weir.Record{
		{},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte("tombstone")},
		{Value: []byte{}},
		{Key: []byte{0, 0xff, '\n'}, Value: bytes.Repeat([]byte{0x80, 0}, 100_000)},
		{Value: []byte("headers"), Headers: []weir.Header{
			{Key: "twice", Value: []byte("1")}, {Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "twice", Value: []byte("2")}, {Key: "", Value: []byte("é")},
		}},
		{Value: []byte("long ago"), Time: time.UnixMilli(1)},
		{Value: []byte("far ahead"), Time: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)},
	}
	for i := range 200 {
		records = append(records, weir.Record{Key: fmt.Appendf(nil, "%0*d", i%9, i), Value: bytes.Repeat([]byte("tea"), i)})
	}
	now := time.Now()
	for i := range records {
		if records[i].Time.IsZero() { // running backwards
			records[i].Time = now.Add(-time.Duration(i) * time.Second)
		}
	}
	return records
}

// spell shows all that must survive of a record, with null apart from empty.
func spell(r weir.Record) string {
	text := fmt.Sprintf("%d %t %q %t %q", r.Time.UnixMilli(), r.Key == nil, r.Key, r.Value == nil, r.Value)
	for _, h := range r.Headers {
		text += fmt.Sprintf(" %q %t %q", h.Key, h.Value == nil, h.Value)
	}
	return text
}

func fromWeir(messages []weir.Message) (records []weir.Record) {
	for _, m := range messages {
		records = append(records, weir.Record{Key: m.Key, Value: m.Value, Headers: m.Headers, Time: m.Time, Partition: &m.Partition})
	}
	return records
}

func fromFranz(polled []*kgo.Record) (records []weir.Record) {
	for _, r := range polled {
		record := weir.Record{Key: r.Key, Value: r.Value, Time: r.Timestamp, Partition: new(int(r.Partition))}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, weir.Header(h))
		}
		records = append(records, record)
	}
	return records
}

func toFranz(topic string, records []weir.Record) (converted []*kgo.Record) {
	for _, r := range records {
		record := &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Timestamp: r.Time}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader(h))
		}
		converted = append(converted, record)
	}
	return converted
}

func same(t *testing.T, what string, got, want []weir.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d records, want %d", what, len(got), len(want))
	}
	for i := range want {
		if spell(got[i]) != spell(want[i]) {
			t.Fatalf("%s: record %d is\n%.200s, want\n%.200s", what, i, spell(got[i]), spell(want[i]))
		}
	}
}

func TestRecordsCrossFranz(t *testing.T) {
	t.Parallel()
	b, want := newBroker(t), awkward()
	b.produce("out", want...)
	same(t, "from Weir", fromFranz(poll(t, franz(t, b.kafka, kgo.ConsumeTopics("out")), len(want))), want)
	for name, codec := range codecs {
		client := franz(t, b.kafka, kgo.ProducerBatchCompression(codec), kgo.AllowAutoTopicCreation())
		check(t, client.ProduceSync(deadline(t), toFranz(name, want)...).FirstErr())
		same(t, name, fromWeir(b.all(name)), want)
	}
}

// TestRecordsCrossLibrdkafka copies from one broker to another, and so goes out and in again.
func TestRecordsCrossLibrdkafka(t *testing.T) {
	t.Parallel()
	need(t, "python")
	from, to, want := newBroker(t), newBroker(t), awkward()
	for name := range codecs {
		from.produce(name, want...)
		run(t, "", python("python/driver.py", "confluent", "echo", from.kafka, to.kafka, name, fmt.Sprint(len(want)))...)
		same(t, name, fromWeir(to.all(name)), want)
	}
}

// TestRecordsCrossJava has Java read Weir's records and send them back, each to the
// partition that it chooses for the key.
func TestRecordsCrossJava(t *testing.T) {
	t.Parallel()
	need(t, "kafka")
	check(t, buildJava())
	const partitions = 7
	b, want := newBroker(t), awkward()
	b.produce("echo", want...)
	b.create("native", partitions)
	chosen := b.produce("native", want...)
	for name := range codecs {
		b.create("echo-"+name, partitions)
	}
	run(t, "", javaClient("Driver", "echo", b.kafka, "echo", fmt.Sprint(len(want)))...)

	for name := range codecs {
		got := fromWeir(b.all("echo-" + name))
		if len(got) != len(want) {
			t.Fatalf("%s: got %d records, want %d", name, len(got), len(want))
		}
		for i, r := range want {
			at := slices.IndexFunc(got, func(g weir.Record) bool { return g.Time.UnixMilli() == r.Time.UnixMilli() })
			if at < 0 {
				t.Fatalf("%s: no record has the time of record %d", name, i)
			}
			same(t, name, got[at:at+1], want[i:i+1])
			if r.Key != nil && *got[at].Partition != chosen[i].Partition {
				t.Errorf("%s: key %q went to partition %d from Java, and to %d from Weir", name, r.Key, *got[at].Partition, chosen[i].Partition)
			}
		}
	}
}
