package cluster

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/test/testport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startFirst runs the only node of a new cluster.
func startFirst(t *testing.T) (*Member, JoinKey) {
	place := Place{Dir: filepath.Join(t.TempDir(), "a"), Peer: testport.Next(), Logger: slog.New(slog.DiscardHandler)}
	text, err := Init(place)
	must(t, err)
	key, err := ParseJoinKey(text)
	must(t, err)
	m, err := Open(Config{Broker: broker.Config{Dir: place.Dir, Logger: place.Logger}, Surroundings: func() node.Surroundings { return node.Surroundings{} }})
	must(t, err)
	m.Start()
	t.Cleanup(func() { must(t, m.Close()) })
	return m, key
}

func TestANodeOfAnotherVersionIsRefusedAndToldWhatToDo(t *testing.T) {
	m, key := startFirst(t)
	for _, purpose := range []string{forJoin, forMessages} {
		c, err := tls.Dial("tcp", m.self.Peer, m.dialTLS)
		must(t, err)
		joiner := &format.Member{Name: "b", Peer: "127.0.0.1:1", Attempt: "1"}
		must(t, writeJSON(c, greeting{Version: protocolVersion + 1, For: purpose, To: 1, Joiner: joiner, Secret: key.secret}))
		var w welcome
		must(t, readJSON(c, frameBytes, &w))
		_ = c.Close() // the node may have hung up already
		if w.Refusal == nil || !strings.Contains(refusalToJoin(m.self.Peer, w.Refusal).Error(), "run the same release") {
			t.Fatalf("a link for %s got %+v", purpose, w)
		}
	}
	if members := m.node.Members().Members; len(members) != 1 {
		t.Fatalf("the members are %+v", members)
	}
}

func TestOnlyThisClustersCertificatesOpenALink(t *testing.T) {
	m, key := startFirst(t)
	other, err := newAuthority()
	must(t, err)
	foreign, err := other.issue(2)
	must(t, err)
	misattributed := foreign
	misattributed.Certificate = [][]byte{foreign.Certificate[0], m.self.Authority.Certificate}

	for name, config := range map[string]*tls.Config{
		"no certificate":                       key.cluster.dialConfig(),
		"another cluster's":                    key.cluster.dialConfig(foreign),
		"one that this cluster has not signed": key.cluster.dialConfig(misattributed),
	} {
		for _, purpose := range []string{forMessages, forPull, forRelay, forVerify} {
			if _, _, err := dial(t.Context(), m.self.Peer, config, greeting{For: purpose, To: 1}); !errcode.Is(err, errcode.Unauthenticated) {
				t.Errorf("a link for %s with %s got %v", purpose, name, err)
			}
		}
	}
	if _, _, err := dial(t.Context(), m.self.Peer, other.fingerprint().dialConfig(foreign), greeting{For: forPull, To: 1}); !errors.Is(err, errOtherCluster) {
		t.Errorf("a node of another cluster trusted this one: %v", err)
	}
	removed, err := m.self.Authority.issue(0) // an id below the next, which no member has
	must(t, err)
	if _, _, err := dial(t.Context(), m.self.Peer, key.cluster.dialConfig(removed), greeting{For: forPull, To: 1}); !errcode.Is(err, errcode.Forbidden) {
		t.Errorf("a removed node got %v", err)
	}
	l, _, err := dial(t.Context(), m.self.Peer, m.dialTLS, greeting{For: forPull, To: 1})
	must(t, err)
	must(t, l.Close())
}

// Whatever decodes must encode to something that decodes to the same again.
func FuzzMessage(f *testing.F) {
	heartbeat := &pb.Message{Type: pb.MsgHeartbeat.Enum(), From: new(uint64(1)), To: new(uint64(2))}
	for _, m := range []node.Message{{Frames: 3, Seen: 4, Raft: heartbeat}, {Report: &node.Report{Applied: 9}}, {Removed: true}} {
		frame, err := appendMessage(nil, m)
		must(f, err)
		f.Add(frame)
	}
	recode := func(frame []byte) ([]byte, error) {
		body, err := readFrame(bytes.NewReader(frame), 1<<16, nil)
		if err != nil {
			return nil, err
		}
		m, err := decodeMessage(body, 1, 2)
		if err != nil {
			return nil, err
		}
		return appendMessage(nil, m)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		once, err := recode(frame)
		if err != nil || len(once) > 1<<16 {
			return
		}
		if twice, err := recode(once); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%x became %x, %v", once, twice, err)
		}
	})
}

func FuzzPull(f *testing.F) {
	var seed bytes.Buffer
	must(f, writeAnswer(&seed, node.Has, commitlog.Extract{Start: 5, Time: 6, Batches: []byte("some batches")}))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= requestBytes && !bytes.HasPrefix(data, appendRequest(nil, decodeRequest([requestBytes]byte(data)))) {
			t.Fatalf("the request %x changed", data)
		}
		verdict, x, err := readAnswer(bytes.NewReader(data), nil)
		var again bytes.Buffer
		if err == nil && (writeAnswer(&again, verdict, x) != nil || !bytes.HasPrefix(data, again.Bytes())) {
			t.Fatalf("the answer %x became %x", data, &again)
		}
	})
}

func FuzzJoinKey(f *testing.F) {
	f.Add(JoinKey{fingerprint{1}, strings.Repeat("A", 26)}.text())
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := ParseJoinKey(text); err == nil && !strings.EqualFold(key.text(), strings.TrimSpace(text)) {
			t.Fatalf("%q became %q", text, key.text())
		}
	})
}
