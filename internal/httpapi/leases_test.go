package httpapi

import (
	"bufio"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
)

const lease = "POST /v1/groups/g/leases?topic=t"

// job leases one record, and returns the start of a request about it.
func (s *site) job(query, value string, attempt int64) string {
	s.Helper()
	l := s.do(lease+query, "").holds(value).lines()[0]
	if l.Attempt != attempt {
		s.Fatalf("%q is at attempt %d, want %d", value, l.Attempt, attempt)
	}
	return "POST /v1/leases/" + l.Lease
}

func (s *site) workers() int {
	view, _ := s.broker.Group("g") // a group that is not there yet has none
	return len(view.Members)
}

func TestAJobsLife(t *testing.T) {
	s := start(t, setup{})
	s.do(lease, "").refuses(404, errcode.UnknownTopic, `"t"`)
	s.do(publish, "job").is(200)
	first := s.job("&duration=1h", "job", 1)
	s.do(lease, "").is(204)
	s.do(first+"/extend?duration=1ms", "").is(204)
	second := s.job("&wait=1m", "job", 2)
	for _, verb := range []string{"/ack", "/fail", "/extend"} {
		s.do(first+verb, "").refuses(409, errcode.LeaseEnded, "has ended")
	}
	s.do(second+"/fail?retry_after=0", "not yet").is(204)
	third := s.job("&wait=1m", "job", 3)
	s.do(third+"/ack", "").is(204)
	s.do(third+"/ack", "").is(204)
	s.do(first+"/ack", "").is(204)
	s.do(third+"/fail", "").refuses(409, errcode.LeaseEnded, "has ended")

	afterCut := start(t, setup{disk: s.disk.PowerCut(0)})
	afterCut.do(lease, "").is(204)
	afterCut.do(third+"/ack", "").is(204)
}

func TestAJobIsARecordWithTwoMoreFields(t *testing.T) {
	s := start(t, setup{})
	s.do(publish+"?format=lines&header=h=v", "a\nb\nc").is(200)
	records := strings.Split(s.do(read, "").body, "}\n")
	jobs := s.do(lease+"&limit=2", "").holds("a", "b")
	for i, job := range strings.SplitAfter(jobs.body, "\n")[:2] {
		if want := records[i] + `,"lease":"` + jobs.lines()[i].Lease + `","attempt":1}` + "\n"; job != want {
			t.Errorf("got  %swant %s", job, want)
		}
	}
}

func TestAPermanentFailureIsDeadLetteredWithItsText(t *testing.T) {
	s := start(t, setup{})
	s.must(s.broker.AlterQueue(t.Context(), "g", s.topic("t"), broker.QueueChanges{DeadLetter: new("dead")}))
	s.do(publish, "job").is(200)
	job := s.job("", "job", 1)
	s.do(job+"/fail?permanent=true&retry_after=1s", "").refuses(400, errcode.Invalid, "permanent")
	s.do(job+"/fail?permanent=yes", "").refuses(400, errcode.Invalid, "false or true")
	s.do(job+"/fail?permanent=true", "no\x1b[2J\nsuch \xff user"+strings.Repeat("!", 100_000)).is(204)
	if r := s.do("GET /v1/topics/dead/records?wait=1m", "").holds("job"); !strings.Contains(r.body, "no\\u001b[2J\\nsuch \ufffd user!") {
		t.Errorf("the dead letter is %s", r.body)
	}
	if strings.Contains(s.log.String(), "\x1b") {
		t.Error("the failure's text reached the log as it is")
	}
}

func TestBadLeaseRequests(t *testing.T) {
	s := start(t, setup{})
	s.do(publish, "job").is(200)
	s.do("POST /v1/groups/g/leases", "").refuses(400, errcode.Invalid, "topic is missing")
	s.do("POST /v1/groups/a%0Ab/leases?topic=t", "").refuses(400, errcode.Invalid, "bad group name")
	s.do(lease, `{"limit":5}`).refuses(400, errcode.Invalid, "takes no body")
	s.do(lease+"&duration=0", "").refuses(400, errcode.Invalid, "from 1ms")
	s.do(lease+"&duration=13h", "").refuses(400, errcode.Invalid, "12h at most")
	s.do(lease+"&limit=10001", "").refuses(400, errcode.Invalid, "from 1 to 10000")
	s.do("POST /v1/leases/abc/ack", "").refuses(404, errcode.Invalid, "not the name of a lease")
	s.do(s.job("", "job", 1)+"/ack", "").is(204)

	s.must(s.broker.SetKind(t.Context(), "g", false, func([]string) error { return nil }))
	s.do(lease, "").refuses(409, errcode.WrongKind, "--kind")
}

func TestAGroupsNameIsAnyPrintableText(t *testing.T) {
	s := start(t, setup{})
	s.do(publish, "job").is(200)
	for _, name := range []string{"/", "a/b", "a//b/leases", "..", "50% of é?#", "a+b c"} {
		job := s.do("POST /v1/groups/"+url.PathEscape(name)+"/leases?topic=t", "").holds("job").lines()[0]
		s.do("POST /v1/leases/"+job.Lease+"/ack", "").is(204)
		if !slices.Contains(s.broker.Groups(), name) {
			t.Errorf("%q is not among %q", name, s.broker.Groups())
		}
	}
}

func TestAWorkerThatHangsUpWhileItWaitsTakesNothing(t *testing.T) {
	s := start(t, setup{})
	s.topic("t")
	c := s.begin("%s&wait=1m&duration=1h HTTP/1.1\r\nHost: x\r\n\r\n", lease)
	s.eventually("the worker waits", func() bool { return s.workers() == 1 })
	s.must(c.Close())
	s.do(publish, "job").is(200)
	s.eventually("the worker has gone", func() bool { return s.workers() == 0 })
	s.job("", "job", 1)
}

func TestALeaseThatCannotBeSentIsGivenBack(t *testing.T) {
	s := start(t, setup{})
	value := strings.Repeat("\x00", 1<<20) // 6 MiB of JSON, which is more than the sockets hold
	s.do(publish, value).is(200)
	c := s.begin("").(*net.TCPConn)
	s.must(c.SetReadBuffer(4 << 10))
	_, err := c.Write([]byte(lease + "&duration=1h HTTP/1.1\r\nHost: x\r\n\r\n"))
	s.must(err)
	_, err = bufio.NewReader(c).ReadString('\n')
	s.must(err)
	s.must(c.SetLinger(0))
	s.must(c.Close())
	s.job("&wait=1m", value, 1)
}
