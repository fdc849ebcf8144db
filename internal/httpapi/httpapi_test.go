package httpapi

import (
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
)

func TestUnknownRoutesAndMethods(t *testing.T) {
	s := start(t, setup{})
	for _, path := range []string{"/", "/v1/topics/t/records/", "//v1/topics/t/records", "/v1/topics/records"} {
		s.do("GET "+path, "").refuses(404, errcode.Unsupported, "no route")
	}
	s.do("PUT /v1/topics/t/records", "a").has("Allow", "POST, GET").refuses(405, errcode.Unsupported, "POST or GET")
	s.await(s.begin("OPTIONS * HTTP/1.1\r\nHost: x\r\n\r\n")).refuses(404, errcode.Unsupported, "no route")
	s.do(read, "", slices.Repeat([]string{"A: b"}, maxFields+1)...).refuses(431, errcode.Limit, "header fields")
}

func TestAWebPageCannotUseABrokerWithoutTokens(t *testing.T) {
	s := start(t, setup{})
	for _, field := range []string{"Origin: http://localhost", "Origin: null", "Origin: ", "Host: page.test", "Host: localhost.:80", "Host: 127.0.0.1.page.test"} {
		s.do(publish, "a", field).refuses(403, errcode.Forbidden, "--tokens")
		s.do(read, "", field).refuses(403, errcode.Forbidden, "--tokens")
	}
	for _, host := range []string{"localhost", "weir:7480", "127.0.0.1", "[::1]:7480", "[::ffff:127.0.0.1]"} {
		s.do(publish, "a", "Host: "+host).is(200)
	}
	if n := s.stored("t"); n != 5 {
		t.Errorf("%d records are stored", n)
	}
}

// startWithTokens returns the file of tokens, and the header field for each by its name.
func startWithTokens(t *testing.T, tokens ...access.Token) (s *site, path string, fields map[string]string) {
	path, fields = filepath.Join(t.TempDir(), "tokens"), map[string]string{}
	for _, token := range tokens {
		secret, err := access.Create(path, token)
		if err != nil {
			t.Fatal(err)
		}
		fields[token.Name] = "Authorization: Bearer " + secret
	}
	open, err := access.OpenTokens(path, new(accesstest.Log).Logger())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(open.Close)
	return start(t, setup{serving: listener.Config{Tokens: open}}), path, fields
}

func TestEachRouteNeedsItsRightToItsTopic(t *testing.T) {
	s, _, as := startWithTokens(t,
		access.Token{Name: "producer", Rights: access.Produce}, access.Token{Name: "consumer", Rights: access.Consume},
		access.Token{Name: "elsewhere", Rights: access.Admin, Prefixes: []string{"other"}})
	s.do(publish+"?format=lines", "a\nb", as["producer"], "Origin: http://page.test", "Host: weir.test").is(200)
	job := "POST /v1/leases/" + s.do(lease, "", as["consumer"]).lines()[0].Lease
	requests := map[string]string{
		publish: "consumer", read: "producer", lease: "producer", job + "/ack": "producer", job + "/fail": "producer", job + "/extend": "producer",
	}
	if len(requests) != len(routes) {
		t.Error("a route is not tried")
	}
	for request, wrong := range requests {
		s.do(request, "").has("WWW-Authenticate", `Bearer realm="weir"`).refuses(401, errcode.Unauthenticated, "Authorization: Bearer")
		s.do(request, "", "Authorization: Bearer not-a-secret").refuses(401, errcode.Unauthenticated, "token")
		s.do(request, "", as[wrong]).refuses(403, errcode.Forbidden, "lacks the right")
		s.do(request, "", as["elsewhere"]).refuses(403, errcode.Forbidden, `to topic "t"`)
	}
	s.do(job+"/extend", "", strings.Replace(as["consumer"], "Bearer", "bearer", 1)).is(204)
	if strings.Contains(s.log.String(), "not-a-secret") {
		t.Error("a token is in the log")
	}
}

func TestARevokedTokenEndsAWait(t *testing.T) {
	s, path, as := startWithTokens(t, access.Token{Name: "old", Rights: access.Consume}, access.Token{Name: "new", Rights: access.Consume})
	s.topic("t")
	waiting := s.begin("%s&wait=1m HTTP/1.1\r\nHost: x\r\n%s\r\n\r\n", lease, as["old"])
	s.eventually("the worker waits", func() bool { return s.workers() == 1 })
	s.must(access.Revoke(path, "old"))
	s.await(waiting).refuses(401, errcode.Unauthenticated, "revoked")
}

func TestTLS(t *testing.T) {
	cert, key := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	trust := accesstest.WriteCertificate(t, cert, key)
	config, err := access.ServerTLS(cert, key, new(accesstest.Log).Logger())
	if err != nil {
		t.Fatal(err)
	}
	s := start(t, setup{serving: listener.Config{TLS: config}})
	s.do(publish, "a").refuses(400, errcode.Unsupported, "use https")
	s.url, s.client.Transport = "https://"+s.addr, &http.Transport{TLSClientConfig: trust}
	s.do(publish, "b").is(200)
	s.do(read, "").holds("b")

	plain := start(t, setup{})
	plain.await(plain.begin("\x16\x03\x01")).refuses(400, errcode.Malformed, "does not use TLS")
}

func TestMaxConnections(t *testing.T) {
	s := start(t, setup{limits: limits.Limits{Connections: 1}})
	s.do(publish, "a").is(200) // and its connection stays open
	s.await(s.begin("%s HTTP/1.1\r\nHost: x\r\n\r\n", read)).refuses(503, errcode.Unavailable, "max-connections of 1")
	s.do(read, "").holds("a")
}

func TestSlowClientsAreCutOff(t *testing.T) {
	s := start(t, setup{limits: limits.Limits{HelloTimeout: 500 * time.Millisecond, FrameTimeout: 500 * time.Millisecond}})
	const halfBody = "%s HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\na\n"
	slowBody := s.begin(halfBody, publish+"?format=lines")
	for _, c := range []io.Reader{s.begin(""), s.begin("GET / HTTP/1.1\r\n"), s.begin(halfBody, "POST /unread"), slowBody} {
		_, err := io.ReadAll(c)
		s.must(err)
	}
	if n := s.stored("t"); n != 0 {
		t.Errorf("%d records are stored", n)
	}
}

func TestAWaitOutlastsTheTimeouts(t *testing.T) {
	s := start(t, setup{limits: limits.Limits{FrameTimeout: 500 * time.Millisecond}})
	s.topic("t")
	s.do(lease+"&wait=700ms", "").is(204)
}

func TestAStopAnswersWhatIsInFlightAndEndsWaits(t *testing.T) {
	s := start(t, setup{})
	s.topic("t")
	s.topic("other")
	waiting, silent := s.begin("%s&wait=1m HTTP/1.1\r\nHost: x\r\n\r\n", lease), s.begin("")
	s.eventually("the worker waits", func() bool { return s.workers() == 1 && s.listeners.Connections() == 2 })
	s.must(s.broker.SyncQueues(t.Context()))
	s.do(lease, "").is(204) // so that the group's beginning is on the disk

	stalled, release := s.disk.StallSyncs()
	defer release()
	storing := s.begin("POST /v1/topics/other/records HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\na")
	<-stalled
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.listeners.Close()
	}()
	s.await(waiting).refuses(503, errcode.Unavailable, "stopping")
	_, err := io.ReadAll(silent)
	s.must(err)
	release()
	s.await(storing).says(`{"records":[{"partition":0,"offset":0}]}`)
	<-stopped
}
