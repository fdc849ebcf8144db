package forward

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// withRoomForFraming lets a node take the largest default record. Kafka's max.message.bytes counts a batch's framing too.
func withRoomForFraming(p protocol) func(*node) {
	if p == viaKafka {
		return withLimits(limits.Limits{RecordBytes: 1<<20 + kafkaFraming})
	}
	return withLimits(limits.Limits{})
}

func TestRecordsArriveUnchanged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, source protocol) {
		for _, destination := range []protocol{viaWeir, viaKafka} {
			from, to := newNode(t, source), newNode(t, destination, withRoomForFraming(destination))
			from.create(testTopic, 3)
			from.produce(testTopic,
				weir.Record{},
				weir.Record{Key: []byte{}, Value: []byte{}},
				weir.Record{Key: []byte("tombstone")},
				weir.Record{Value: []byte("long ago"), Time: time.UnixMilli(0)},
				weir.Record{Value: []byte("before 1970"), Time: time.UnixMilli(-5000)},
				weir.Record{Key: []byte{0, 0xff}, Value: bytes.Repeat([]byte{0x80}, 1<<20-2)},
				weir.Record{Headers: []weir.Header{{Key: "twice", Value: []byte("1")}, {Key: "null"}, {Key: "", Value: []byte{}}, {Key: "twice"}}},
			)
			for p := range 3 {
				from.fill(testTopic, p, 2000, 50)
			}
			start(t, from, to, untilEnd).succeeds()
			mirrored(t, from, to)
			if got := from.committed(); got != 6007 {
				t.Errorf("%d records are committed", got)
			}
		}
	})
}

func TestTimesFarAhead(t *testing.T) {
	t.Parallel()
	micros := weir.Record{Value: []byte("far"), Time: time.UnixMilli(1_800_000_000_000_000)}
	from, to := newNode(t, viaKafka), newNode(t, viaWeir)
	from.produce(testTopic, micros)
	start(t, from, to, untilEnd).succeeds()
	mirrored(t, from, to)

	start(t, to, newNode(t, viaKafka), untilEnd).fails("between the years")
}

func TestPartitionsFold(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, viaWeir), newNode(t, p)
		from.create(testTopic, 5)
		to.create("site7."+testTopic, 2)
		for p := range 5 {
			from.fill(testTopic, p, 1000, 50)
		}
		start(t, from, to, untilEnd, func(c *Config) { c.Prefix = "site7." }).succeeds()
		got := to.contents("site7." + testTopic)
		for p, want := range from.contents(testTopic) {
			fromElsewhere := func(text string) bool { return text[0] != want[0][0] }
			same(t, slices.DeleteFunc(slices.Clone(got[p%2]), fromElsewhere), want)
		}
	})
}

func TestTopicsThatAppearAndGrow(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, p)
		j := start(t, from, to, impatient)
		j.awaitNote("waiting for topic")
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 10, 5)
		from.awaitCommitted(10)

		_, err := from.AlterTopic(t.Context(), testTopic, weir.Partitions(2))
		check(t, err)
		from.fill(testTopic, 1, 10, 5)
		from.awaitCommitted(20)
		same(t, to.contents(testTopic)[0][10:], from.contents(testTopic)[1])

		_, err = to.AlterTopic(t.Context(), testTopic, weir.Partitions(2))
		check(t, err)
		await(t, "the new partition is used", func() bool {
			from.fill(testTopic, 1, 1, 5)
			return len(to.contents(testTopic)[1]) > 0
		})
		from.awaitCommitted(from.count(testTopic))
		got := to.contents(testTopic)
		same(t, slices.Concat(got[0][10:], got[1]), from.contents(testTopic)[1])
	})
}

func TestADeletedDestinationTopicIsMadeAgain(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, viaWeir), newNode(t, p)
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 10, 5)
		start(t, from, to)
		from.awaitCommitted(10)
		check(t, to.DeleteTopic(t.Context(), testTopic))
		from.fill(testTopic, 0, 10, 5)
		from.awaitCommitted(20)
		same(t, to.contents(testTopic)[0], from.contents(testTopic)[0][10:])
	})
}

func TestAReplacedSourceTopicIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 1)
	from.fill(testTopic, 0, 10, 5)
	j := start(t, from, to)
	from.awaitCommitted(10)
	check(t, from.DeleteTopic(t.Context(), testTopic))
	from.create(testTopic, 1)
	from.fill(testTopic, 0, 15, 5)
	from.awaitCommitted(15)
	j.stop()
	same(t, to.contents(testTopic)[0][10:], from.contents(testTopic)[0])
}

func TestARecordThatCanNeverBeTaken(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, p, withLimits(limits.Limits{RecordBytes: 1000}))
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 300, 5)
		from.fill(testTopic, 0, 1, 2000)
		from.fill(testTopic, 0, 300, 5)
		want := from.contents(testTopic)[0]

		start(t, from, to).fails(`topic "readings" partition 0 offset 300`)
		same(t, to.contents(testTopic)[0], want[:300])
		if got := from.committed(); got != 300 {
			t.Fatalf("the commit is %d", got)
		}

		j := start(t, from, to, untilEnd, func(c *Config) { c.DeadLetter = "dead" })
		j.succeeds()
		j.saidOnce("offset 300 went to the dead-letter topic")
		same(t, to.contents(testTopic)[0], slices.Concat(want[:300], want[301:]))
		dead := from.contents("dead")[0]
		if len(dead) != 1 || !strings.HasPrefix(dead[0], want[300]) || !strings.Contains(dead[0], `"weir-offset" "300"`) {
			t.Fatalf("the dead letters are %q", dead)
		}
	})
}

func TestExpiredRecordsAreReported(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, viaWeir)
		from.create(testTopic, 1, weir.Capacity(10))
		from.seek(testGroup, testTopic, 0, 0)
		from.fill(testTopic, 0, 25, 5)
		j := start(t, from, to, untilEnd)
		j.succeeds()
		j.saidOnce("offsets 0 to 14 expired")
		mirrored(t, from, to)
		if got := from.group(testGroup).Partitions[0].Missed; got != 15 {
			t.Errorf("the group has missed %d", got)
		}
	})
}

func TestDamageStopsItAfterTheRecordsBefore(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 1)
	from.fill(testTopic, 0, 100, 5)
	from.fill(testTopic, 0, 1, 100_000)
	from.fill(testTopic, 0, 100, 5)
	from.stop()
	for _, name := range from.disk.Files("/data") {
		if size, _ := from.disk.Size(name); strings.Contains(name, testTopic) && size > 100_000 {
			segment, err := from.disk.Edit(name)
			check(t, err)
			_, err = segment.WriteAt([]byte("spoilt"), 50_000)
			check(t, errors.Join(err, segment.Close()))
		}
	}
	from.start()
	start(t, from, to).fails(`topic "readings" partition 0 offset 100`)
	if to.count(testTopic) != 100 || from.committed() != 100 {
		t.Errorf("%d records arrived, and %d are committed", to.count(testTopic), from.committed())
	}
}

func TestUntilEndLeavesLaterRecords(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, viaWeir)
		from.create(testTopic, 2)
		from.create("empty", 3)
		from.fill(testTopic, 0, 10, 5)
		to.link.goDown()
		j := start(t, from, to, untilEnd, func(c *Config) { c.Topics = []string{"empty", testTopic} })
		await(t, "the forwarder has joined", func() bool { return len(from.group(testGroup).Members) > 0 })
		from.fill(testTopic, 0, 10, 5)
		from.fill(testTopic, 1, 10, 5)
		to.link.down.Store(false)
		j.succeeds()
		info, _, err := to.DescribeTopic(t.Context(), "empty")
		check(t, err)
		if to.count(testTopic) != 10 || from.committed() != 10 || info.Partitions != 3 {
			t.Errorf("%d records arrived, %d are committed, and the empty topic has %d partitions", to.count(testTopic), from.committed(), info.Partitions)
		}
		start(t, from, to, untilEnd, func(c *Config) { c.Topics = []string{"missing"} }).fails(`topic "missing": there is no such topic`)
	})
}

func TestARecordWithTooManyHeadersKeepsThem(t *testing.T) {
	var b runBuilder
	b.add(7, &record.Record{Value: []byte("before")})
	b.add(8, &record.Record{Headers: make([]record.Header, limits.Headers+1)})
	b.add(9, &record.Record{Value: []byte("after")})
	var headers []int
	for _, r := range b.finish() {
		for _, rec := range r.records() {
			headers = append(headers, len(rec.Headers))
		}
	}
	if !slices.Equal(headers, []int{0, limits.Headers + 1, 0}) {
		t.Fatalf("the records have %v headers", headers)
	}
}

func FuzzReadPart(f *testing.F) {
	b := record.Begin(nil).Append(&record.Record{Value: []byte("a")}).Append(&record.Record{Key: []byte("k")})
	b.Seal(0, 0, 2)
	b.Stamp(3, 1000)
	f.Add([]byte(slices.Concat(b, record.Gap(5, 1000, 4))), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, from uint8) {
		accounted := int64(from)
		next, gaps, _ := readPart(&wire.FetchPart{Batches: data}, extent{int64(from), math.MaxInt64}, func(int64, *record.Record) bool {
			accounted++
			return true
		})
		for _, gap := range gaps {
			accounted += gap.end - gap.start
		}
		if accounted != next {
			t.Fatalf("it passed offsets up to %d, and accounted for those up to %d", next, accounted)
		}
	})
}
