package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

// An accessRule is who may make a request. It is written out here, apart from
// the server's own table, so that a slip in one is caught by the other.
type accessRule struct {
	rights access.Right // any one of them, or admin, suffices
	// anyTopic is set if a token for other topics may make the request too.
	anyTopic bool
	// try makes the request about the topic "orders" and the group "billing",
	// and returns its error, wherever in the answer that is.
	try func(c bare.Conn, orders uint64) error
}

func accessCall(kind wire.Type, request wire.Message) func(bare.Conn, uint64) error {
	return func(c bare.Conn, _ uint64) error { return c.Call(kind, request, &wire.Empty{}) }
}

// accessErr is err, or else the first error in an answer.
func accessErr(err error, inner func() *errcode.Error) error {
	if err == nil && inner() != nil {
		return inner()
	}
	return err
}

// accessAsMember joins first, if it may. If not, the request is sent all the same.
func accessAsMember(then func(bare.Conn, wire.Held) error) func(bare.Conn, uint64) error {
	return func(c bare.Conn, orders uint64) error {
		var a wire.Assignment
		err := c.Call(wire.TypeJoin, &wire.Join{Group: "billing", Topics: []string{"orders"}, SessionMs: 600_000}, &a)
		for err == nil && len(a.Grants) == 0 {
			err = c.Receive(&a)
		}
		held := wire.Held{Topic: orders, Grant: 1}
		if err == nil {
			held.Grant = a.Grants[0].ID
		}
		if thenErr := then(c, held); !errcode.Is(thenErr, errcode.Invalid) { // not a member
			return thenErr
		}
		return err
	}
}

// accessAsWorker is accessAsMember for a shared group.
func accessAsWorker(kind wire.Type, request wire.Message) func(bare.Conn, uint64) error {
	return func(c bare.Conn, _ uint64) error {
		err := c.Call(wire.TypeWork, &wire.Work{Group: "workers", Topics: []string{"orders"}, SessionMs: 600_000, Slots: 1, Batch: 1}, &wire.News{})
		if thenErr := c.Call(kind, request, &wire.Empty{}); !errcode.Is(thenErr, errcode.Invalid) { // not a worker
			return thenErr
		}
		return err
	}
}

// accessOfQueue makes a request that is for a shared group. To be told that "billing" is ordered is to have been let in.
func accessOfQueue(kind wire.Type, request wire.Message) func(bare.Conn, uint64) error {
	return func(c bare.Conn, _ uint64) error {
		if err := c.Call(kind, request, &wire.Empty{}); !errcode.Is(err, errcode.WrongKind) {
			return err
		}
		return nil
	}
}

// accessOfCluster makes a request that is for a cluster. To be told that there is none is to have been let in.
func accessOfCluster(kind wire.Type, request wire.Message) func(bare.Conn, uint64) error {
	return func(c bare.Conn, _ uint64) error {
		err := c.Call(kind, request, &wire.Empty{})
		if errcode.Is(err, errcode.Invalid) && strings.Contains(err.Error(), "not part of a cluster") {
			return nil
		}
		return err
	}
}

const accessAny = access.Produce | access.Consume

var accessRules = map[wire.Type]accessRule{
	wire.TypeHeartbeat: {accessAny, true, accessCall(wire.TypeHeartbeat, &wire.Empty{})},
	wire.TypeHealth:    {accessAny, true, accessCall(wire.TypeHealth, &wire.Empty{})},
	wire.TypeMetadata: {accessAny, false, func(c bare.Conn, _ uint64) error {
		_, err := c.TopicID("orders")
		return err
	}},
	wire.TypeOffsets: {accessAny, false, func(c bare.Conn, orders uint64) error {
		return c.Call(wire.TypeOffsets, &wire.Offsets{Topic: orders}, &wire.Ranges{})
	}},
	wire.TypeProduce: {access.Produce, false, func(c bare.Conn, orders uint64) error {
		var answer wire.Produced
		err := c.Call(wire.TypeProduce, &wire.Produce{Batches: []wire.ProduceBatch{{Topic: orders, Batch: accessBatch()}}}, &answer)
		return accessErr(err, func() *errcode.Error { return answer.Results[0].Err })
	}},
	wire.TypeFetch: {access.Consume, false, func(c bare.Conn, orders uint64) error {
		var part wire.FetchPart
		err := c.Call(wire.TypeFetch, &wire.Fetch{From: []wire.FetchFrom{{Topic: orders}}}, &part)
		if len(part.Batches) > 0 {
			return nil
		}
		return accessErr(err, func() *errcode.Error { return part.Err })
	}},
	wire.TypeJoin: {access.Consume, false, accessCall(wire.TypeJoin, &wire.Join{Group: "billing", Topics: []string{"other", "orders"}})},
	wire.TypeCommit: {access.Consume, false, accessAsMember(func(c bare.Conn, held wire.Held) error {
		var answer wire.Committed
		err := c.Call(wire.TypeCommit, &wire.Commit{Offsets: []wire.CommitOffset{{Held: held, Offset: 1}}}, &answer)
		return accessErr(err, func() *errcode.Error { return answer.Errs[0] })
	})},
	wire.TypeRelease: {access.Consume, false, accessAsMember(func(c bare.Conn, held wire.Held) error {
		return c.Call(wire.TypeRelease, &wire.Release{Grants: []wire.Held{held}}, &wire.Empty{})
	})},
	wire.TypeListGroups:    {access.Consume, true, accessCall(wire.TypeListGroups, &wire.Empty{})},
	wire.TypeDescribeGroup: {access.Consume, false, accessCall(wire.TypeDescribeGroup, &wire.Name{Name: "billing"})},
	wire.TypeCreateTopic:   {access.Admin, false, accessCall(wire.TypeCreateTopic, &wire.ChangeTopic{Name: "orders.new"})},
	wire.TypeAlterTopic: {access.Admin, false, accessCall(wire.TypeAlterTopic,
		&wire.ChangeTopic{Name: "orders", Settings: []settings.Value{{Name: settings.Partitions, Value: 2}}})},
	wire.TypeDeleteTopic: {access.Admin, false, accessCall(wire.TypeDeleteTopic, &wire.Name{Name: "orders"})},
	wire.TypeSeek: {access.Admin, false, accessCall(wire.TypeSeek,
		&wire.Seek{Group: "billing", Topic: "orders", To: settings.Position{Kind: settings.AtEnd}})},
	wire.TypePurge: {access.Admin, false, func(c bare.Conn, orders uint64) error {
		return c.Call(wire.TypePurge, &wire.Purge{Topic: orders, Partitions: []int32{0}, Before: []int64{1}}, &wire.Purged{})
	}},
	wire.TypeDeleteGroup:     {access.Admin, false, accessCall(wire.TypeDeleteGroup, &wire.Name{Name: "billing"})},
	wire.TypeSchedule:        {access.Produce, false, accessCall(wire.TypeSchedule, &wire.Schedule{Topic: "orders", Ms: 3_600_000, Batch: accessBatch()})},
	wire.TypeListScheduled:   {access.Consume, false, accessCall(wire.TypeListScheduled, &wire.ListScheduled{Topic: "orders"})},
	wire.TypeCancelScheduled: {access.Admin, false, accessCall(wire.TypeCancelScheduled, &wire.CancelScheduled{Topic: "orders", ID: 1})},
	wire.TypeStatus:          {access.Admin, false, accessCall(wire.TypeStatus, &wire.Empty{})},
	wire.TypeBackup:          {access.Admin, false, accessCall(wire.TypeBackup, &wire.Empty{})},

	wire.TypeClusterStatus:   {access.Admin, false, accessOfCluster(wire.TypeClusterStatus, &wire.Empty{})},
	wire.TypeClusterRemove:   {access.Admin, false, accessOfCluster(wire.TypeClusterRemove, &wire.Name{Name: "b"})},
	wire.TypeClusterHandover: {access.Admin, false, accessOfCluster(wire.TypeClusterHandover, &wire.Name{})},
	wire.TypeClusterVerify:   {access.Admin, false, accessOfCluster(wire.TypeClusterVerify, &wire.Empty{})},
	wire.TypeClusterKey:      {access.Admin, false, accessOfCluster(wire.TypeClusterKey, &wire.AskKey{})},

	wire.TypeWork:       {access.Consume, false, accessCall(wire.TypeWork, &wire.Work{Group: "workers", Topics: []string{"other", "orders"}, Slots: 1, Batch: 1})},
	wire.TypeAnswer:     {access.Consume, false, accessAsWorker(wire.TypeAnswer, &wire.Answer{})},
	wire.TypeRemainder:  {access.Consume, false, accessAsWorker(wire.TypeRemainder, &wire.Remainder{})},
	wire.TypeAlterGroup: {access.Admin, false, accessCall(wire.TypeAlterGroup, &wire.AlterGroup{Group: "billing", Kind: wire.Shared})},
	wire.TypePending:    {access.Consume, false, accessOfQueue(wire.TypePending, &wire.Pending{Group: "billing"})},
	wire.TypeRetry:      {access.Admin, false, accessOfQueue(wire.TypeRetry, &wire.Selection{Group: "billing", Topic: "orders", All: true})},
	wire.TypeSkip:       {access.Admin, false, accessOfQueue(wire.TypeSkip, &wire.Selection{Group: "billing", Topic: "orders", All: true})},
}

func accessBatch() record.Batch {
	batch := record.Begin(nil).Append(&record.Record{Value: []byte("private")})
	batch.Seal(0, 0, 1)
	return batch
}

// accessSite is a broker with one record in "orders", which "billing" has yet to read.
type accessSite struct {
	t         *testing.T
	listeners *listener.Set
	addr      string
	disk      *simfs.FS
	file      string
	orders    uint64
	log       accesstest.Log
}

func (s *accessSite) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func newAccessSite(t *testing.T) *accessSite {
	s := &accessSite{t: t, disk: simfs.New(), file: filepath.Join(t.TempDir(), "tokens")}
	s.must(os.WriteFile(s.file, []byte(`{"version":1}`), 0o600))
	tokens, err := access.OpenTokens(s.file, s.log.Logger())
	s.must(err)
	b, err := broker.Open(broker.Config{Dir: "/data", FS: s.disk, Logger: s.log.Logger(), AutoCreate: true})
	s.must(err)
	orders, err := b.CreateTopic("orders")
	s.must(err)
	s.orders = orders.ID
	stored := make(chan error, 1)
	b.Produce(orders.Partitions()[0], accessBatch(), broker.NoOldest, func(_ int64, err error) { stored <- err })
	s.must(errors.Join(<-stored, b.Seek(t.Context(), "billing", []broker.Move{{Partition: orders.Partitions()[0], From: -1}})))
	s.listen(listener.Config{Broker: b, Logger: s.log.Logger(), Tokens: tokens})
	t.Cleanup(func() {
		s.listeners.Close()
		tokens.Close()
		s.must(s.listeners.Broker.Close())
		if strings.Contains(s.log.String(), "weir_") {
			t.Errorf("a token reached the log:\n%s", &s.log)
		}
	})
	return s
}

func (s *accessSite) listen(cfg listener.Config) {
	backup := func(context.Context, io.Writer) error { return nil }
	s.listeners = listener.NewSet(cfg)
	var err error
	s.addr, err = server.Listen(s.listeners, "127.0.0.1:0", backup)
	s.must(err)
}

// state is all that a refused request must leave as it was.
func (s *accessSite) state() (text string) {
	b := s.listeners.Broker
	for _, topic := range b.Topics() {
		start, end := topic.Partitions()[0].Range()
		commit, ok := b.Committed("billing", topic.Partitions()[0])
		text += fmt.Sprintln(topic.Name, topic.Settings(), start, end, commit, ok, b.ScheduledCount(topic))
	}
	view, err := b.Group("billing")
	return text + fmt.Sprint(len(view.Members), err)
}

func (s *accessSite) token(name string, rights access.Right, prefixes ...string) string {
	secret, err := access.Create(s.file, access.Token{Name: name, Rights: rights, Prefixes: prefixes})
	s.must(err)
	return secret
}

func (s *accessSite) dial() bare.Conn {
	c, err := bare.Dial(s.addr)
	s.must(err)
	s.t.Cleanup(func() { s.must(c.Close()) })
	return c
}

// hello returns a connection whether or not it was admitted, to go on using it.
func (s *accessSite) hello(token string) (bare.Conn, error) {
	c := s.dial()
	return c, c.Call(wire.TypeHello, &wire.Hello{Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version, Token: token}, &wire.Welcome{})
}

func (s *accessSite) admitted(token string) bare.Conn {
	c, err := s.hello(token)
	s.must(err)
	return c
}

func accessEachRequest(t *testing.T, test func(*testing.T, wire.Type, accessRule)) {
	for kind := wire.TypeHello + 1; kind < wire.EndOfRequests; kind++ {
		t.Run(kind.String(), func(t *testing.T) {
			rule, ok := accessRules[kind]
			if !ok {
				t.Fatal("this request has no entry in accessRules")
			}
			test(t, kind, rule)
		})
	}
}

func TestAccessWithoutAGoodToken(t *testing.T) {
	accessEachRequest(t, func(t *testing.T, _ wire.Type, rule accessRule) {
		s := newAccessSite(t)
		before, revoked := s.state(), s.token("revoked", access.Admin)
		open := s.admitted(revoked)
		s.must(access.Revoke(s.file, "revoked"))
		silent, err := bare.Dial(s.addr)
		s.must(err)
		defer func() { s.must(silent.Close()) }()

		conns := map[string]bare.Conn{"no hello": silent, "a token revoked since the hello": open}
		for name, token := range map[string]string{"no token": "", "a wrong token": "weir_wrong", "a revoked token": revoked} {
			if conns[name], err = s.hello(token); !errcode.Is(err, errcode.Unauthenticated) {
				t.Errorf("hello with %s: %v", name, err)
			}
		}
		for name, c := range conns {
			if rule.try(c, s.orders) == nil {
				t.Errorf("served with %s", name)
			}
			if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("the connection with %s stays open", name)
			}
		}
		if after := s.state(); after != before {
			t.Errorf("the broker went from\n%s\nto\n%s", before, after)
		}
	})
}

func TestAccessByRightAndPrefix(t *testing.T) {
	accessEachRequest(t, func(t *testing.T, kind wire.Type, rule accessRule) {
		for _, rights := range []access.Right{access.Produce, access.Consume, accessAny, access.Admin} {
			for _, prefixes := range [][]string{nil, {"other", "ord"}, {"other", "orders.x"}} {
				allowed := rights == access.Admin || rights&rule.rights != 0
				wholeBroker := kind == wire.TypeBackup || kind == wire.TypeStatus || strings.HasPrefix(kind.String(), "cluster_")
				if prefixes != nil && wholeBroker || slices.Contains(prefixes, "orders.x") && !rule.anyTopic {
					allowed = false
				}
				t.Run(fmt.Sprint(rights, prefixes), func(t *testing.T) {
					s := newAccessSite(t)
					before := s.state()
					switch err := rule.try(s.admitted(s.token("t", rights, prefixes...)), s.orders); {
					case allowed:
						s.must(err)
					case !errcode.Is(err, errcode.Forbidden):
						t.Errorf("got %v, want it forbidden", err)
					case s.state() != before:
						t.Errorf("the broker went from\n%s\nto\n%s", before, s.state())
					}
				})
			}
		}
	})
}

func TestAccessHidesOtherTopics(t *testing.T) {
	s := newAccessSite(t)
	before := s.state()
	c := s.admitted(s.token("narrow", access.Admin, "other"))
	var topics wire.Topics
	var groups wire.Groups
	s.must(errors.Join(c.Call(wire.TypeMetadata, &wire.Metadata{}, &topics), c.Call(wire.TypeListGroups, &wire.Empty{}, &groups)))
	if len(topics.Topics)+len(groups.Groups) > 0 {
		t.Errorf("it was shown %v and %v", topics, groups)
	}
	// Making a topic on first use takes the right to produce to it.
	for _, c := range []bare.Conn{c, s.admitted(s.token("reader", access.Consume))} {
		err := c.Call(wire.TypeMetadata, &wire.Metadata{Names: []string{"new"}, Create: true}, &topics)
		if err = accessErr(err, func() *errcode.Error { return topics.Topics[0].Err }); !errcode.Is(err, errcode.Forbidden) || s.state() != before {
			t.Errorf("got %v, and the broker holds\n%s", err, s.state())
		}
	}
}

func TestAccessCommitNeedsTheRightToItsTopic(t *testing.T) {
	s := newAccessSite(t)
	c := s.admitted(s.token("narrow", access.Consume, "other"))
	s.must(c.Call(wire.TypeJoin, &wire.Join{Group: "billing", Topics: []string{"other"}, SessionMs: 600_000}, &wire.Assignment{}))
	var answer wire.Committed
	err := c.Call(wire.TypeCommit, &wire.Commit{Offsets: []wire.CommitOffset{{Held: wire.Held{Topic: s.orders, Grant: 1}, Offset: 1}}}, &answer)
	if err = accessErr(err, func() *errcode.Error { return answer.Errs[0] }); !errcode.Is(err, errcode.Forbidden) {
		t.Errorf("got %v, want it forbidden", err)
	}
}

// Nothing but the file changes here: no other hello prompts the broker to read it.
func TestAccessRevocationClosesAWaitingConnection(t *testing.T) {
	s := newAccessSite(t)
	kept, lost := s.admitted(s.token("kept", access.Consume)), s.admitted(s.token("lost", access.Consume))
	s.must(lost.Send(wire.TypeFetch, &wire.Fetch{WaitMs: 60_000, From: []wire.FetchFrom{{Topic: s.orders, Offset: 1}}}))
	s.must(access.Revoke(s.file, "lost"))
	if _, err := io.Copy(io.Discard, lost); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stays open")
	}
	s.must(kept.Call(wire.TypeHeartbeat, &wire.Empty{}, &wire.Empty{}))
}
