package bounds

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/wire"
)

// A request is bytes to send to one of the broker's listeners.
type request struct {
	listener string // its key in listeners
	kind     string // as that listener's kinds names it
	form     string // tells two requests of one kind apart
	opening  []byte // sent once, before the first
	joins    bool   // the opening joins a group, which has happened once a first part comes
	frame    []byte
	heavy    bool // it alone takes over 20 MiB: to answer each of its entries with a sentence, or to decode its body
}

// listeners is keyed by the method of embedded.Broker that gives each one's address.
var listeners = map[string]struct {
	protocol string
	kinds    func(*site) []string // all that the broker serves there
}{
	"Addr":        {"weir", nativeKinds},
	"KafkaAddr":   {"kafka", kafkaKinds},
	"HTTPAddr":    {"http", httpKinds},
	"MetricsAddr": {"metrics", func(*site) []string { return []string{"metrics", "healthz"} }},
}

func (r request) String() string {
	return strings.TrimSpace(listeners[r.listener].protocol + " " + r.kind + " " + r.form)
}

func (r request) as(form string) request {
	r.form = form
	return r
}

func (r request) asHeavy() request {
	r.heavy = true
	return r
}

// after has each connection send another request first.
func (r request) after(first request) request {
	r.opening = slices.Concat(r.opening, first.frame)
	r.joins = first.kind == wire.TypeJoin.String() || first.kind == wire.TypeWork.String()
	return r
}

func native(kind wire.Type, m wire.Message) request {
	hello := wire.Hello{Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version}
	return request{listener: "Addr", kind: kind.String(), opening: wire.AppendFrame(nil, wire.TypeHello, 1, &hello), frame: wire.AppendFrame(nil, kind, 2, m)}
}

func nativeKinds(*site) (kinds []string) {
	for kind := wire.TypeHello; kind < wire.EndOfRequests; kind++ {
		kinds = append(kinds, kind.String())
	}
	return kinds
}

func kafka(r kmsg.Request) request {
	return request{listener: "KafkaAddr", kind: kmsg.NameForKey(r.Key()), frame: kmsg.NewRequestFormatter().AppendRequest(nil, r, 1)}
}

func kafkaKinds(s *site) (kinds []string) {
	c := s.dial("KafkaAddr")
	var versions kmsg.ApiVersionsResponse
	s.askKafka(c, kafka(&kmsg.ApiVersionsRequest{}).frame, &versions)
	for _, api := range versions.ApiKeys {
		kinds = append(kinds, kmsg.NameForKey(api.ApiKey))
	}
	return kinds
}

func (s *site) askKafka(c net.Conn, frame []byte, resp kmsg.Response) {
	s.Helper()
	_, err := c.Write(frame)
	var size uint32
	s.must(errors.Join(err, binary.Read(c, binary.BigEndian, &size)))
	reply := make([]byte, size)
	_, err = io.ReadFull(c, reply)
	s.must(errors.Join(err, resp.ReadFrom(reply[4:])))
}

func scrape(path string) request {
	return request{listener: "MetricsAddr", kind: path[1:], frame: []byte("GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n")}
}

// missing names the listeners and the requests that a table lacks.
func missing(s *site, table []request) (lacked []string) {
	for method := range reflect.TypeFor[*embedded.Broker]().Methods() {
		if _, known := listeners[method.Name]; !known && strings.HasSuffix(method.Name, "Addr") {
			lacked = append(lacked, "the listener at "+method.Name)
		}
	}
	for key, l := range listeners {
		for _, kind := range l.kinds(s) {
			if !slices.ContainsFunc(table, func(r request) bool { return r.listener == key && r.kind == kind }) {
				lacked = append(lacked, l.protocol+" "+kind)
			}
		}
	}
	return lacked
}

func TestARequestThatIsNotInTheTableIsMissed(t *testing.T) {
	s := start(t, embedded.Config{})
	table := []request{native(wire.TypeHealth, &wire.Empty{}), kafka(&kmsg.HeartbeatRequest{})}
	lacked := missing(s, table)
	for name, want := range map[string]bool{"weir health": false, "kafka Heartbeat": false, "weir heartbeat": true, "kafka Fetch": true, "metrics healthz": true} {
		if slices.Contains(lacked, name) != want {
			t.Errorf("%s: missed is %v, want %v", name, !want, want)
		}
	}
}
