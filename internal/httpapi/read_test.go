package httpapi

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/settings"
)

func TestReadingPageByPage(t *testing.T) {
	s := start(t, setup{})
	s.do(read, "").refuses(404, errcode.UnknownTopic, `"t"`)
	s.do(publish+"?format=lines", "a\nb\nc").is(200)
	s.do(publish+"?format=lines", "d\ne").is(200)
	s.do(read+"?offset=1&limit=3", "").holds("b", "c", "d").has("Weir-Next-Offset", "4").has("Weir-End-Offset", "5")
	s.do(read+"?offset=5&wait=1ms", "").holds().has("Weir-Next-Offset", "5")
	s.do(read+"?offset=6", "").has("Weir-End-Offset", "5").refuses(404, errcode.OutOfRange, "ends at 5")
	s.do(read+"?partition=1", "").refuses(404, errcode.UnknownPartition, "no partition 1")
	s.do(read+"?limit=0", "").refuses(400, errcode.Invalid, "bad limit")

	for range 6 {
		s.do(publish, strings.Repeat("x", 1<<20)).is(200)
	}
	s.do(read+"?offset=5", "").has("Weir-Next-Offset", "9")
}

func TestAnExpiredOffsetIsAnError(t *testing.T) {
	s := start(t, setup{})
	s.topic("t", setting(settings.Capacity, 2), setting(settings.Durability, settings.Fast))
	s.do(publish+"?format=lines", "a\nb\nc").is(200)
	s.do(read, "").holds("b", "c")
	s.do(read+"?offset=0", "").has("Weir-Start-Offset", "1").refuses(404, errcode.OutOfRange, "starts at 1")
}

func TestAGapEndsOnePageAndIsReportedByTheNext(t *testing.T) {
	s := start(t, setup{})
	s.do(publish, "a").is(200)
	topic, err := s.broker.Topic("t")
	s.must(err)
	s.must(topic.Partitions()[0].ResumeAt(10))
	s.do(publish, "b").is(200)
	s.do(read, "").holds("a")
	s.do(read+"?offset=1", "").refuses(500, errcode.Damaged, "offsets 1 to 9")

	disk := s.disk.Kill()
	_, err = offline.Repair(disk, "/data", func(*offline.Report) error { return nil })
	s.must(err)
	s = start(t, setup{disk: disk})
	s.do(read, "").holds("a").has("Weir-Next-Offset", "1").has("Weir-Missed", "0")
	s.do(read+"?offset=1", "").holds("b").has("Weir-Next-Offset", "11").has("Weir-Missed", "9")
}

func TestAWaitingReadEndsWithARecordOrWithItsTopic(t *testing.T) {
	s := start(t, setup{})
	s.topic("t")
	waiting := s.begin("%s?wait=1h HTTP/1.1\r\nHost: x\r\n\r\n", read)
	s.do(publish, "a").is(200)
	s.await(waiting).holds("a")

	waiting = s.begin("%s?wait=1h&offset=1 HTTP/1.1\r\nHost: x\r\n\r\n", read)
	s.must(s.broker.DeleteTopic("t"))
	s.await(waiting).refuses(404, errcode.UnknownTopic, "")
}
