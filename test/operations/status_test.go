package operations

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/buildinfo"
	"github.com/weirmq/weir/internal/envelope"
)

// guardedSite is a broker with every listener, whose client holds the token "operator".
type guardedSite struct {
	*site
	log     accesstest.Log
	secrets map[string]string // by the token's name
}

func newGuardedSite(t *testing.T) *guardedSite {
	s := &guardedSite{secrets: map[string]string{}}
	file := filepath.Join(t.TempDir(), "tokens")
	for _, token := range []access.Token{
		{Name: "operator", Rights: access.Admin},
		{Name: "tool", Rights: access.Admin},
		{Name: "sensors", Rights: access.Produce},
		{Name: "tenant", Rights: access.Admin, Prefixes: []string{"tenant."}},
	} {
		secret, err := access.Create(file, token)
		if err != nil {
			t.Fatal(err)
		}
		s.secrets[token.Name] = secret
	}
	cfg := embedded.Config{Tokens: file, Kafka: "127.0.0.1:0", HTTP: "127.0.0.1:0", Logger: s.log.Logger()}
	s.site = embed(t, cfg, weir.Token(s.secrets["operator"]), weir.Name("desk"))
	return s
}

// askKafka sends a request as the client "kafka-tool", and waits for its reply.
func (s *guardedSite) askKafka(conn net.Conn, request kmsg.Request) {
	s.Helper()
	_, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("kafka-tool")).AppendRequest(nil, request, 1))
	s.must(err)
	var size uint32
	s.must(binary.Read(conn, binary.BigEndian, &size))
	_, err = io.CopyN(io.Discard, conn, int64(size))
	s.must(err)
}

// dialKafka returns a connection that holds the token "tool".
func (s *guardedSite) dialKafka() net.Conn {
	conn, err := net.Dial("tcp", s.whole.KafkaAddr())
	s.must(err)
	s.Cleanup(func() { _ = conn.Close() }) // the test may have done so
	s.askKafka(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	s.askKafka(conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00\x00" + s.secrets["tool"])})
	return conn
}

func TestStatusListsTheConnectionsOfEveryListener(t *testing.T) {
	s := newGuardedSite(t)
	kafka := s.dialKafka()
	web := &http.Transport{}
	defer web.CloseIdleConnections()
	publish, err := http.NewRequestWithContext(s.ctx, http.MethodPost, "http://"+s.whole.HTTPAddr()+"/v1/topics/t/records", strings.NewReader("21.5"))
	s.must(err)
	publish.Header.Set("Authorization", "Bearer "+s.secrets["sensors"])
	publish.Header.Set("User-Agent", "\xff"+strings.Repeat("x", 1000))
	reply, err := web.RoundTrip(publish)
	s.must(err)
	_, err = io.Copy(io.Discard, reply.Body)
	s.must(errors.Join(err, reply.Body.Close()))

	status, err := s.Status(s.ctx)
	s.must(err)
	if status.Version != buildinfo.Version() || status.Format != envelope.Version || status.FreeBytes <= 0 || len(status.Problems) > 0 || len(status.Connections) != 3 {
		t.Fatalf("the status is %+v", status)
	}
	want := []weir.Connection{
		{Name: "?" + strings.Repeat("x", 199), Addr: status.Connections[0].Addr, Token: "sensors", Protocol: "http"},
		{Name: "kafka-tool", Addr: kafka.LocalAddr().String(), Token: "tool", Protocol: "kafka"},
		{Name: "desk", Addr: status.Connections[2].Addr, Token: "operator", Protocol: "weir"},
	}
	if !slices.Equal(status.Connections, want) {
		t.Errorf("the connections are\n%+v, want\n%+v", status.Connections, want)
	}

	s.must(kafka.Close())
	web.CloseIdleConnections()
	s.eventually("the closed connections left the list, and time passed", func() bool {
		later, err := s.Status(s.ctx)
		s.must(err)
		return len(later.Connections) == 1 && later.Uptime > status.Uptime
	})
}

func TestStatusNeedsAdminForAllTopics(t *testing.T) {
	s := newGuardedSite(t)
	for _, token := range []string{"sensors", "tenant"} {
		_, err := s.dial(weir.Token(s.secrets[token])).Status(s.ctx)
		if !errors.Is(err, weir.ErrDenied) {
			t.Errorf("token %s: %v", token, err)
		}
	}
}

// wantAudit checks the log's lines about clients' changes, with their ports left out.
func (s *guardedSite) wantAudit(who string, changes ...string) {
	s.Helper()
	var got, want []string
	for _, m := range regexp.MustCompile(`msg="a client (.*) client=127.0.0.1:\d+( .*)`).FindAllStringSubmatch(s.log.String(), -1) {
		got = append(got, m[1]+m[2])
	}
	for _, change := range changes {
		want = append(want, change+" "+who)
	}
	if !slices.Equal(got, want) {
		s.Errorf("the log has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestTheLogSaysWhoAsked(t *testing.T) {
	s := newGuardedSite(t)
	s.produce("t", 0, 10, 10)
	for _, dryRun := range []bool{true, false} {
		_, err := s.SeekGroup(s.ctx, "g", weir.Seek{Topic: "t", To: weir.FromOffset(4), DryRun: dryRun})
		s.must(err)
	}
	if s.dial(weir.Token(s.secrets["tenant"])).DeleteTopic(s.ctx, "t") == nil {
		t.Fatal("a token for other topics deleted one")
	}
	_, err := s.PurgeTopic(s.ctx, "t", weir.Purge{Before: weir.FromLast(3)})
	s.must(err)
	s.must(s.DeleteGroup(s.ctx, "g"))
	s.must(s.DeleteTopic(s.ctx, "t"))
	s.wantAudit("token=operator name=desk protocol=weir",
		`moved a group" group=g topic=t moves=0:none->4`,
		`purged a topic" topic=t records=7 moves=0:0->7`,
		`deleted a group" group=g`,
		`deleted a topic" topic=t`)
}

func TestTheLogSaysWhichKafkaClientAsked(t *testing.T) {
	s := newGuardedSite(t)
	s.produce("t", 0, 10, 10)
	kafka := s.dialKafka()
	for _, offset := range []int64{4, 5, 6, 6, 2} { // 5 and 6 look like a consumer's progress
		s.askKafka(kafka, &kmsg.OffsetCommitRequest{Version: 2, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
		}})
	}
	s.askKafka(kafka, &kmsg.DeleteGroupsRequest{Version: 1, Groups: []string{"g", "missing"}})
	s.askKafka(kafka, &kmsg.DeleteTopicsRequest{Version: 3, TopicNames: []string{"t", "missing"}})
	s.wantAudit("token=tool name=kafka-tool protocol=kafka",
		`moved a group" group=g topic=t moves=0:none->4`,
		`moved a group" group=g topic=t moves=0:6->2`,
		`deleted a group" group=g`,
		`deleted a topic" topic=t`)
}
