package kafka

import (
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
)

// guarded is a broker with one token, the topic "orders", and a commit of "billing" in it.
func guarded(t *testing.T, token access.Token) (r *rig, secret, path string) {
	path, token.Name = filepath.Join(t.TempDir(), "tokens"), "tester"
	secret, err := access.Create(path, token)
	check(t, err)
	tokens, err := access.OpenTokens(path, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(tokens.Close)
	r = newRig(t, broker.Config{AutoCreate: true}, tokens)
	check(t, r.Seek(t.Context(), "billing", []broker.Move{{Partition: r.topic("orders").Partitions()[0], From: -1}}))
	return r, secret, path
}

func (c *client) login(secret string) int16 {
	equal(c.t, "handshake", ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, 0)
	return ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00anyone\x00" + secret)}).ErrorCode
}

// denies reports whether any part of a reply is an authorization error.
func denies(v reflect.Value) bool {
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Struct:
		if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() >= topicAuthorizationFailed && code.Int() <= clusterAuthorizationFailed {
			return true
		}
		for _, field := range v.Fields() {
			if denies(field) {
				return true
			}
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			if denies(element) {
				return true
			}
		}
	default:
	}
	return false
}

// needs has the rights of which each request needs one, and whether a token's prefixes narrow it.
var needs = map[kmsg.Key]struct {
	right    access.Right
	narrowed bool
}{
	kmsg.Produce: {access.Produce, true}, kmsg.InitProducerID: {access.Produce, false},
	kmsg.Metadata: {listener.AnyRight, true}, kmsg.ListOffsets: {listener.AnyRight, true},
	kmsg.Fetch: {access.Consume, true}, kmsg.OffsetCommit: {access.Consume, true}, kmsg.OffsetFetch: {access.Consume, true},
	kmsg.JoinGroup: {access.Consume, true}, kmsg.DescribeGroups: {access.Consume, true},
	kmsg.FindCoordinator: {access.Consume, false}, kmsg.ListGroups: {access.Consume, false},
	kmsg.Heartbeat: {access.Consume, false}, kmsg.SyncGroup: {access.Consume, false}, kmsg.LeaveGroup: {access.Consume, false},
	kmsg.CreateTopics: {access.Admin, true}, kmsg.DeleteTopics: {access.Admin, true}, kmsg.DeleteGroups: {access.Admin, true},
	kmsg.DescribeConfigs: {listener.AnyRight, true}, kmsg.AlterConfigs: {access.Admin, true}, kmsg.IncrementalAlterConfigs: {access.Admin, true},
	kmsg.CreatePartitions: {access.Admin, true}, kmsg.DeleteRecords: {access.Admin, true},
}

func TestEveryRequestNeedsItsRight(t *testing.T) {
	equal(t, "samples", len(samples("orders")), len(apis))
	equal(t, "requests that need no token", len(apis)-len(needs), 3)
	for _, token := range []access.Token{
		{Rights: access.Produce}, {Rights: access.Consume}, {Rights: access.Admin},
		{Rights: access.Admin, Prefixes: []string{"ord"}}, {Rights: access.Admin, Prefixes: []string{"payments"}},
	} {
		r, secret, _ := guarded(t, token)
		c := r.dial()
		equal(t, "login", c.login(secret), 0)
		for _, req := range samples("orders")[:len(needs)] {
			need := needs[kmsg.Key(req.Key())]
			allowed := (token.Rights == access.Admin || token.Rights&need.right != 0) && (!need.narrowed || !slices.Contains(token.Prefixes, "payments"))
			if denies(reflect.ValueOf(ask[kmsg.Response](c, req))) == allowed {
				t.Errorf("%s with %v on %v: allowed should be %t", kmsg.NameForKey(req.Key()), token.Rights, token.Prefixes, allowed)
			}
		}
	}
}

func TestNoRequestIsServedWithoutAToken(t *testing.T) {
	r, secret, path := guarded(t, access.Token{Rights: access.Admin})
	for _, req := range samples("orders")[:len(needs)] {
		c := r.dial()
		equal(t, "ApiVersions", ask[*kmsg.ApiVersionsResponse](c, &kmsg.ApiVersionsRequest{}).ErrorCode, 0)
		c.send(req)
		c.awaitClose()
	}
	r.awaitLog("use SASL PLAIN")

	c := r.dial()
	equal(t, "a wrong token", c.login(secret+"x"), saslAuthenticationFailed)
	c.awaitClose()
	c = r.dial()
	equal(t, "another mechanism", ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"}).ErrorCode, unsupportedSASLMechanism)
	c.awaitClose()

	c = r.dial() // the older handshake, after which the credentials have no header
	c.write(frame(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, 1))
	c.readFrame()
	c.write(append(be.AppendUint32(nil, uint32(2+len(secret))), "\x00\x00"+secret...))
	equal(t, "bare reply", len(c.readFrame()), 0)
	equal(t, "produce", c.produce("orders", kafkaBatch(awkward)).ErrorCode, 0)
	check(t, access.Revoke(path, "tester"))
	c.awaitClose()
}

func TestListingsHideOtherTopics(t *testing.T) {
	r, secret, _ := guarded(t, access.Token{Rights: access.Consume, Prefixes: []string{"payments"}})
	c := r.dial()
	equal(t, "login", c.login(secret), 0)
	equal(t, "a consumer's missing topic", ask[*kmsg.MetadataResponse](c, metadataRequest("payments")).Topics[0].ErrorCode, unknownTopicOrPartition)
	equal(t, "topics", len(ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{}).Topics), 0)
	equal(t, "groups", len(ask[*kmsg.ListGroupsResponse](c, &kmsg.ListGroupsRequest{}).Groups), 0)
	equal(t, "commits", len(ask[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Group: "billing"}).Topics), 0)
}
