package kafka

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func rawFrame(size uint32, key kmsg.Key, version uint16, rest string) []byte {
	head := be.AppendUint16(be.AppendUint16(be.AppendUint32(nil, size), uint16(key)), version)
	return append(head, rest...)
}

func TestBadRequestsEndTheConnection(t *testing.T) {
	const header = "\x00\x00\x00\x01\xff\xff" // a correlation number, and no client id
	for _, bad := range []struct {
		data []byte
		log  string
	}{
		{[]byte("GET / HTTP/1.1\r\n\r\n"), "this port is for Kafka's clients"},
		{[]byte("\x16\x03\x01\x02\x00\x01\x00\x01"), "does not use TLS"},
		{rawFrame(0xffffffff, kmsg.Produce, 7, ""), "a produce of 4294967295 bytes is over the limit"},
		{rawFrame(1<<20, kmsg.Metadata, 7, ""), "a Metadata request of 1048576 bytes is over the limit"},
		{rawFrame(10, kmsg.Produce, 2, header), "Produce request, version 2, is not supported"},
		{rawFrame(10, kmsg.DescribeACLs, 1, header), "DescribeACLs request, version 1, is not supported"},
		{rawFrame(0, kmsg.Heartbeat, 0, ""), "malformed heartbeat"},
		{rawFrame(14, kmsg.Metadata, 1, header+"\x7f\xff\xff\xff"), "malformed metadata"},
		{rawFrame(22, kmsg.Produce, 7, header+"\xff\xff\x00\x01\x00\x00\x00\x00\x7f\xff\xff\xff"), "malformed produce"},
	} {
		r := newRig(t, broker.Config{}, nil)
		c := r.dial()
		if used := allocated(func() { c.write(bad.data); c.awaitClose() }); used > 1<<20 {
			t.Errorf("%s: that took %d bytes", bad.log, used)
		}
		r.awaitLog(bad.log)
		check(t, c.Close())
	}
}

func TestATricklingRequestTimesOut(t *testing.T) {
	r := newRig(t, broker.Config{Limits: limits.Limits{FrameTimeout: 50 * time.Millisecond}}, nil)
	c := r.dial()
	c.write(rawFrame(1<<20, kmsg.Produce, 7, "x"))
	c.awaitClose()
	r.awaitLog("frame timeout")
}

func TestANewerApiVersionsGetsTheList(t *testing.T) {
	c := newRig(t, broker.Config{}, nil).dial()
	c.write(frame(&kmsg.ApiVersionsRequest{Version: 4}, 1))
	c.sent++
	resp := receive[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{})
	equal(t, "code", resp.ErrorCode, unsupportedVersion)
	equal(t, "requests", len(resp.ApiKeys), 25)
	equal(t, "oldest produce", ask[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{}).ApiKeys[0].MinVersion, 0)
}

func TestAdvertisedAddress(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	advertised := func() kmsg.MetadataResponseBroker {
		return ask[*kmsg.MetadataResponse](r.dial(), &kmsg.MetadataRequest{}).Brokers[0]
	}
	own := advertised()
	equal(t, "by default", (&net.TCPAddr{IP: net.ParseIP(own.Host), Port: int(own.Port)}).String(), r.addr)
	var err error
	r.addr, err = Listen(r.listeners, "127.0.0.1:0", "weir.example:19092")
	check(t, err)
	equal(t, "host", advertised().Host, "weir.example")
	equal(t, "port", advertised().Port, 19092)
	for _, bad := range []string{"weir.example", ":9092", "0.0.0.0:9092", "weir.example:0", "weir.example:65536", "PLAINTEXT://weir.example:9092"} {
		if _, err := Listen(r.listeners, "127.0.0.1:0", bad); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("advertising %q: %v", bad, err)
		}
	}
}

// samples has one request of each kind, about a topic and the group "billing".
func samples(topic string) []kmsg.Request {
	return []kmsg.Request{
		produceRequest(topic, kafkaBatch(awkward)), fetchRequest(topic, 0, 1<<20), listOffsetsRequest(topic, latest), metadataRequest(topic),
		commitRequest("", -1, topic, 0, 0), offsetFetchRequest(topic), &kmsg.FindCoordinatorRequest{CoordinatorKey: "billing"},
		&kmsg.InitProducerIDRequest{}, &kmsg.DescribeGroupsRequest{Groups: []string{"billing"}}, &kmsg.ListGroupsRequest{},
		&kmsg.DeleteGroupsRequest{Groups: []string{"billing"}}, joinRequest("", topic), &kmsg.HeartbeatRequest{Group: "billing"},
		&kmsg.SyncGroupRequest{Group: "billing"}, &kmsg.LeaveGroupRequest{Group: "billing"},
		describeRequest(topicNamed(topic)), alterRequest(topicNamed(topic), "retention.ms=1000000"),
		incrementalRequest(topicNamed(topic), kmsg.IncrementalAlterConfigOpSet, "retention.ms=2000000"),
		growRequest(topic, 2), deleteRecordsRequest(topic, latest),
		createRequest(topic+"2", 1, 1), &kmsg.DeleteTopicsRequest{TopicNames: []string{topic}},
		&kmsg.ApiVersionsRequest{}, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00\x00token")},
	}
}

// FuzzRequest: no bytes make the broker panic or hang. Its seeds are each request in each version.
func FuzzRequest(f *testing.F) {
	for _, req := range samples("orders") {
		for api, v := apis[kmsg.Key(req.Key())], int16(0); v <= api.max; v++ {
			req.SetVersion(v)
			f.Add(frame(req, 1)[4:])
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newRig(t, broker.Config{Dir: "/data", FS: simfs.New(), AutoCreate: true, Limits: limits.Limits{Partitions: 8, ReserveBytes: 1}}, nil)
		r.topic("orders")
		c := r.dial()
		c.write(slices.Concat(be.AppendUint32(nil, uint32(len(data))), data))
		check(t, c.Conn.(*net.TCPConn).CloseWrite())
		if len(data) > 1 && kmsg.Key(be.Uint16(data)) == kmsg.Fetch { // which may rightly wait
			defer time.AfterFunc(100*time.Millisecond, r.listeners.Close).Stop()
		}
		if _, err := io.Copy(io.Discard, c); err != nil && strings.Contains(err.Error(), "timeout") {
			t.Fatal(err)
		}
	})
}
