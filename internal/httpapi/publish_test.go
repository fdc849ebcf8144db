package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const publish, read = "POST /v1/topics/t/records", "GET /v1/topics/t/records"

func TestABodyIsOneRecordOrSeveral(t *testing.T) {
	s := start(t, setup{})
	s.do(publish, "a=b&c\r\n", "Content-Type: application/x-www-form-urlencoded").says(`{"records":[{"partition":0,"offset":0}]}`)
	s.do(publish, "").is(200)
	s.do(publish+"?format=lines", "\ufeffone\r\n\r\ntwo").says(`{"records":[{"partition":0,"offset":2},{"partition":0,"offset":3}]}`)
	s.do(publish+"?format=lines", "\xff\xfe\xe9\x00\n\x00").is(200)
	s.do(publish+"?format=lines", "\n").says(`{"records":[]}`)
	s.do(read, "").holds("a=b&c\r\n", "", "one", "two", "é")

	if r := s.do(publish+"?format=json", `{"value":1,"id":2}`).is(200); !strings.Contains(r.body, `"warning":"the field \"id\"`) {
		t.Errorf("no warning in %s", r.body)
	}
	afterCut := start(t, setup{disk: s.disk.PowerCut(0)})
	afterCut.do(read+"?offset=4", "").holds("é", "1")
}

func TestARecordComesBackWholeAndAsText(t *testing.T) {
	s := start(t, setup{})
	s.do(publish+"?format=json&key=k%0D%0AX-Evil:+1&header=a=b=c&header=a=%1B", `{"value_base64":"/w==","time":"2026-03-01T09:00:00Z","headers":{"n":null}}`).is(200)
	r := s.do(read, "").has("X-Content-Type-Options", "nosniff")
	appendTime := regexp.MustCompile(`"append_time":"2[^"]+Z",`).FindString(r.body)
	r.says(`{"topic":"t","partition":0,"offset":0,"time":"2026-03-01T09:00:00.000Z",` + appendTime +
		`"key":"k\u000d\nX-Evil: 1","value_base64":"/w==","headers":[{"key":"n","value":null},{"key":"a","value":"b=c"},{"key":"a","value":"\u001b"}]}`)
}

func TestWhatIsReadCanBePublishedWithNoWarning(t *testing.T) {
	s := start(t, setup{})
	s.do(publish, "a").is(200)
	line := s.do(read, "").body
	reply := s.do(publish+"?format=json", line).is(200).body
	if !strings.Contains(line, "append_time") || strings.Contains(reply, "warning") {
		t.Errorf("read %s, and publishing that gave %s", line, reply)
	}
}

func keyedLines(count int, value string) string {
	var body strings.Builder
	for i := range count {
		fmt.Fprintf(&body, `{"key":"%d","value":"%s"}`+"\n", i, value)
	}
	return body.String()
}

func TestEachRecordIsWhereTheReplySays(t *testing.T) {
	s := start(t, setup{})
	s.topic("t", setting(settings.Partitions, 3))
	var reply failure
	s.must(json.Unmarshal([]byte(s.do(publish+"?format=json", keyedLines(40, strings.Repeat("x", 100_000))).is(200).body), &reply))
	if len(reply.Records) != 40 {
		t.Fatalf("%d positions", len(reply.Records))
	}
	for i, at := range reply.Records {
		got := s.do(fmt.Sprintf("%s?limit=1&partition=%d&offset=%d", read, at.Partition, at.Offset), "").lines()
		if key := fmt.Sprint(i); len(got) != 1 || got[0].Key != key || int(at.Partition) != record.KeyPartition([]byte(key), 3) {
			t.Fatalf("record %d is not at %v", i, *at)
		}
	}
	if r := s.do(publish+"?format=json&partition=2", keyedLines(9, "v")).is(200); strings.Count(r.body, `"partition":2`) != 9 {
		t.Errorf("with a partition: %s", r.body)
	}
}

func gzipped(data string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(data)) // to memory
	_ = w.Close()
	return out.String()
}

// zstded leaves the size out of its frame, as the zstd command does when it reads a pipe.
func zstded(data string) string {
	var out bytes.Buffer
	w, _ := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1)) // to memory
	_, _ = w.Write([]byte(data))
	_ = w.Flush()
	_ = w.Close()
	return out.String()
}

func TestCompressedBodies(t *testing.T) {
	s := start(t, setup{limits: limits.Limits{RecordBytes: 1000}})
	largest := strings.Repeat("x", 1000)
	for encoding, compress := range map[string]func(string) string{"gzip": gzipped, "zstd": zstded} {
		field, before := "Content-Encoding: "+encoding, s.stored("t")
		s.do(publish, compress(largest+"x"), field).refuses(413, errcode.Limit, "inflates past the limit of 1000 bytes")
		s.do(publish+"?format=lines", compress(strings.Repeat("\n", 9<<20)), field).refuses(413, errcode.Limit, "inflates")
		s.do(publish, "plain text", field).refuses(400, errcode.Malformed, "not the "+encoding)
		whole := compress("a\nb\n")
		s.do(publish+"?format=lines", whole[:len(whole)-2], field).refuses(400, errcode.Malformed, "not the "+encoding)
		s.do(publish+"?format=lines", compress(strings.Repeat("\n", 8<<20)), field).says(`{"records":[]}`)
		s.do(publish, compress(largest), field).is(200)
		s.do(publish+"?format=lines", whole+compress("c"), field).is(200)
		s.do(fmt.Sprint(read, "?offset=", before), "").holds(largest, "a", "b", "c")
	}
	s.do(publish, "x", "Content-Encoding: br").has("Accept-Encoding", "gzip, zstd").refuses(415, errcode.Unsupported, `"br"`)
}

func TestBadInputStoresNothing(t *testing.T) {
	s := start(t, setup{limits: limits.Limits{RecordBytes: 1000}})
	long := strings.Repeat("x", 1000)
	for _, tc := range []struct {
		query, body string
		status      int
		code        errcode.Code
		cause       string
	}{
		{"format=json", `{"value":1}` + "\n\nnot JSON", 400, errcode.Invalid, "line 3: expected a JSON object"},
		{"format=json", `{"value":1}` + "\r" + `{"value":2}`, 400, errcode.Invalid, "has CR but no LF"},
		{"format=lines", "a\n" + long + "x", 413, errcode.Limit, "line 2: too long"},
		{"", long + "x", 413, errcode.Limit, "max-record-bytes"},
		{"key=k", long, 413, errcode.Limit, "max-record-bytes"},
		{"format=lines&key=" + long[1:], strings.Repeat("a\n", 20_000), 413, errcode.Limit, "with their keys and headers"},
		{"format=csv", "a", 400, errcode.Invalid, "raw or lines or json"},
		{"keys=a", "a", 400, errcode.Invalid, `unknown parameter "keys"`},
		{"key=a&key=b", "a", 400, errcode.Invalid, "key is given 2 times"},
		{"key=a;b", "a", 400, errcode.Invalid, "%3B"},
		{"header=a", "a", 400, errcode.Invalid, "NAME=VALUE"},
		{"partition=-1", "a", 400, errcode.Invalid, "bad partition"},
		{"delay=-1s", "a", 400, errcode.Invalid, "negative"},
		{"delay=11y", "a", 400, errcode.Invalid, "10 years"},
		{"delay=30", "a", 400, errcode.Invalid, "needs a unit"},
		{"delay=1s&at=2026-03-01T09:00:00Z", "a", 400, errcode.Invalid, "one of them"},
		{"at=2026-03-01T09:00:00", "a", 400, errcode.Invalid, "zone"},
		{"at=2026-03-01T09:00:00+01:00", "a", 400, errcode.Invalid, "%2B"},
	} {
		s.do(publish+"?"+tc.query, tc.body).refuses(tc.status, tc.code, tc.cause)
	}
	s.await(s.begin("%s?format=lines HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\n", publish)).refuses(413, errcode.Limit, "several requests")
	s.do("POST /v1/topics/__offsets/records", "a").refuses(400, errcode.Invalid, "reserved")
	if topics := s.broker.Topics(); len(topics) > 0 {
		t.Errorf("topic %s was made", topics[0].Name)
	}
	s.do(publish+"?partition=1", "a").refuses(404, errcode.UnknownPartition, "no partition 1")
	start(t, setup{noAutoCreate: true}).do(publish, "a").refuses(404, errcode.UnknownTopic, `"t"`)
}

func TestABodyAboveTheCapacityIsStoredIfItIsOneBatch(t *testing.T) {
	s := start(t, setup{})
	s.topic("t", setting(settings.Partitions, 1), setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))
	longLine := strings.Repeat("a", 200_000) + "\n"
	s.do(publish+"?format=lines", strings.Repeat(longLine, 11)).refuses(413, errcode.Limit, "can never fit")
	s.do(publish+"?format=lines", strings.Repeat("a\n", 11)).is(200)
	s.do(publish+"?format=lines", strings.Repeat("a\n", 11)).refuses(429, errcode.TopicFull, "partition 0")
	if n := s.stored("t"); n != 11 {
		t.Errorf("%d records are stored", n)
	}
}

func TestOneFullPartitionRefusesTheWholeBody(t *testing.T) {
	s := start(t, setup{})
	s.topic("t", setting(settings.Partitions, 2), setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))
	s.do(publish+"?format=lines&partition=1", strings.Repeat("a\n", 10)).is(200)
	s.do(publish+"?format=json", keyedLines(8, "v")).has("Retry-After", "1").refuses(429, errcode.TopicFull, "partition 1")
	if n := s.stored("t"); n != 10 {
		t.Errorf("%d records are stored", n)
	}
	if _, counted := s.counted.Load("http_produce topic_full"); !counted {
		t.Error("the error was not counted")
	}
}

func TestAFailureSaysWhatWasStored(t *testing.T) {
	s := start(t, setup{})
	s.topic("t", setting(settings.Partitions, 2))
	other := 1
	for record.KeyPartition([]byte(fmt.Sprint(other)), 2) == record.KeyPartition([]byte("0"), 2) {
		other++
	}
	large := fmt.Sprintf(`{"key":"%d","value":"%s"}`+"\n", other, strings.Repeat("x", 1_000_000))
	full := fmt.Sprintf(".topic/%d/", record.KeyPartition([]byte(fmt.Sprint(other)), 2))
	s.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write && strings.Contains(op.Path, full) {
			return syscall.ENOSPC
		}
		return nil
	})
	defer s.disk.Intercept(nil)
	f := s.do(publish+"?format=json", keyedLines(1, "a")+large+keyedLines(1, "b")).is(http.StatusInsufficientStorage).failure()
	if f.Stored != "some" || !strings.Contains(f.Message, "2 of the 3 records were stored") || len(f.Records) != 3 || f.Records[1] != nil {
		t.Fatalf("got %+v", f)
	}
	s.do(fmt.Sprint(read, "?partition=", f.Records[0].Partition), "").holds("a", "b")
	s.do(fmt.Sprint(read, "?partition=", 1-f.Records[0].Partition), "").holds()
}

func TestAFailedSyncLeavesTheOutcomeUnknown(t *testing.T) {
	s := start(t, setup{})
	s.topic("t")
	s.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			return syscall.EIO
		}
		return nil
	})
	if f := s.do(publish, "a").is(http.StatusInternalServerError).failure(); f.Error != "sync_failed" || f.Stored != "unknown" {
		t.Errorf("got %+v", f)
	}
}

func TestScheduling(t *testing.T) {
	s := start(t, setup{})
	topic := s.topic("t", setting(settings.Partitions, 2))
	var reply struct{ Records []struct{ ID int64 } }
	s.must(json.Unmarshal([]byte(s.do(publish+"?format=lines&delay=1d", "a\nb").is(200).body), &reply))
	waiting, err := s.broker.Scheduled(topic, broker.ScheduledPosition{}, 10, 1<<20)
	s.must(err)
	if len(waiting) != 2 || waiting[1].ID != reply.Records[1].ID || string(waiting[1].Value) != "b" || s.stored("t") != 0 {
		t.Errorf("the reply is %+v, and %+v wait", reply, waiting)
	}
	s.do(publish+"?at=9999-01-01T00:00:00Z", "never").refuses(400, errcode.Invalid, "10 years")
	s.do(publish+"?partition=1&at=2020-03-01T09:00:00%2B01:00", "overdue").is(200)
	s.do(read+"?partition=1&wait=1m", "").holds("overdue")
}
