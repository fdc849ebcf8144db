package released

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// testdata/v2/node is the directory of a cluster's only voter, and its join key: see writeNode.
// The cluster's authority was made for this fixture, and protects nothing.

const (
	onlyInJournal = "only in the journal"
	rotatedSecret = "THROWAWAYSECRETOFAFIXTURE2"
)

func fixtureSurroundings() node.Surroundings {
	return node.Surroundings{Address: "a.example:7420", Kafka: "a.example:9092"}
}

func copyOfNode(t *testing.T) string { return copyOf(t, filepath.Join(nodeFixture, "data")) }

// lead runs a node until the test ends, and returns once it leads. The system picks its port for peers.
func lead(t *testing.T, dir string) (*cluster.Member, *broker.Broker) {
	m, err := cluster.Open(cluster.Config{
		Broker: broker.Config{Dir: dir, Clock: aMinuteLater{}, Logger: quiet},
		Gate:   listener.NewGate(listener.Config{}, limits.Limits{}), Surroundings: fixtureSurroundings,
	})
	check(t, err)
	t.Cleanup(func() { check(t, m.Close()) })
	m.Start()
	for timeout := time.After(time.Minute); ; {
		changed := m.Changed()
		check(t, m.Err())
		if leadership := m.TakeLeadership(); leadership != nil {
			t.Cleanup(leadership.Release)
			b, err := m.Storage.Lead(leadership)
			check(t, err)
			t.Cleanup(func() { check(t, b.Close()) })
			return m, b
		}
		select {
		case <-changed:
		case <-timeout:
			t.Fatal("the node does not lead")
		}
	}
}

func TestVersion2NodeOpensWhole(t *testing.T) {
	if *rewrite {
		writeNode(t)
	}
	m, b := lead(t, copyOfNode(t))

	type partition = map[int64]record.Record
	want := map[string][]partition{
		"created": {{}, {0: keyless("in a topic that only the journal has")}},
		"orders": {
			{1: keyless("from one machine"), 2: keyless("before the manifest"), 3: keyless(onlyInJournal), 4: keyless("not known to be committed")},
			{0: keyless("in a new partition")},
		},
	}
	got := map[string][]partition{}
	for _, topic := range b.Topics() {
		equal(t, "the settings of "+topic.Name, topic.Settings(), settings.Topic{Partitions: 2, SyncIntervalMs: 10, SegmentBytes: 4096})
		for _, p := range topic.Partitions() {
			got[topic.Name] = append(got[topic.Name], contents(t, p))
		}
	}
	equal(t, "the records", got, want)
	commit, _ := b.Committed("billing", topicOf(t, b, "orders").Partitions()[0])
	equal(t, "the groups", b.Groups(), []string{"billing"})
	equal(t, "the commit", commit.Offset, 4)
	equal(t, "the damage", len(b.Damage()), 0)

	var nodes []string
	for _, n := range m.View().Nodes {
		nodes = append(nodes, fmt.Sprintf("%d %s %s %q %q", n.ID, n.Name, n.Role, n.Address, n.Kafka))
	}
	equal(t, "the nodes", nodes, []string{`1 a leader "a.example:7420" "a.example:9092"`, `2 b learner "" ""`})
	key, err := m.Key(t.Context(), false)
	check(t, err)
	saved, err := os.ReadFile(filepath.Join(nodeFixture, joinKeyName))
	check(t, err)
	equal(t, "the join key", key, string(saved))
}

// dump returns the kinds of item in some files, and all their fields as text.
func dump(t *testing.T, paths ...string) (kinds map[string]bool, text string) {
	kinds = map[string]bool{}
	for _, path := range paths {
		check(t, offline.Dump(vfs.OS, path, true, func(item offline.Item) error {
			kinds[item.Kind] = true
			text += fmt.Sprintf("%s\n", item.Fields)
			return nil
		}))
	}
	return kinds, text
}

func TestVersion2NodeHasEveryKindOfItemAndNeedsItsJournal(t *testing.T) {
	dir := copyOfNode(t)
	files, err := filepath.Glob(filepath.Join(dir, "journal", "*.journal"))
	check(t, err)
	kinds, text := dump(t, files...)
	for kind := range strings.FieldsSeq("snapshot manifest state entry membership batch commit create-topic alter-topic delete-topic move-start move-member rotate-key") {
		if !kinds[kind] {
			t.Errorf("the journal has no %s", kind)
		}
	}
	if strings.Contains(text, rotatedSecret) {
		t.Error("the dump shows the join key's secret")
	}
	equal(t, "the files that hold the newest records", holders(t, dir, onlyInJournal), []string{"00000000000000000001.journal"})

	report, err := offline.Verify(vfs.OS, dir)
	check(t, err)
	equal(t, "the findings", report.Findings, []offline.Finding{})
}

// In testdata/v2/damaged-journal the damaged file has been dropped, and only the journal's file `damage` tells of it.
func TestVersion2JournalsNotedDamageIsRead(t *testing.T) {
	if *rewrite {
		writeDamagedJournal(t)
	}
	dir := copyOf(t, damagedJournalFixture)
	b, err := broker.Open(broker.Config{Dir: dir, Clock: aMinuteLater{}, Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()

	orders := topicOf(t, b, "orders").Partitions()
	equal(t, "orders/0", contents(t, orders[0]), map[int64]record.Record{0: keyless("in its segment")})
	equal(t, "orders/2", contents(t, orders[2]), map[int64]record.Record{0: keyless("replayed")})
	damage := b.Logs().Damage()
	if len(damage) != 1 || !strings.HasSuffix(damage[0].File, ".journal") || !strings.Contains(damage[0].What, "orders (partition 1)") {
		t.Fatalf("damage: %+v", damage)
	}
	equal(t, "the files that tell of the damage", holders(t, dir, damage[0].What), []string{"damage"})
}
