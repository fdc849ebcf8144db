package released

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/cluster/nodetest"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// Until format 2 is released, this command writes the fixtures of this file again:
//
//	go test ./test/released -run Version2 -rewrite
var rewrite = flag.Bool("rewrite", false, "write format 2's fixtures of a node and of a damaged journal again, before testing them")

const (
	nodeFixture           = "testdata/v2/node"
	damagedJournalFixture = "testdata/v2/damaged-journal"
	joinKeyName           = "join.key" // in nodeFixture, beside the directory "data"
)

type whenWritten struct{ aMinuteLater }

func (whenWritten) Wall() int64 { return written }

// writing keeps a fixture's files small.
func writing(dir string) broker.Config {
	return broker.Config{Dir: dir, Clock: whenWritten{}, Logger: quiet, Limits: limits.Limits{ReserveBytes: 1, JournalBytes: 16 << 10}}
}

func replaceDir(t *testing.T, to, from string) {
	check(t, os.RemoveAll(to))
	check(t, os.CopyFS(to, os.DirFS(from)))
}

func store(t *testing.T, b *broker.Broker, p *broker.Partition, values ...string) {
	batch := record.Begin(nil)
	for _, value := range values {
		batch = batch.Append(&record.Record{Value: []byte(value)})
	}
	batch.Seal(0, 0, len(values))
	stored := make(chan error, 1)
	b.Produce(p, batch, broker.NoOldest, func(_ int64, err error) { stored <- err })
	check(t, <-stored)
}

func create(t *testing.T, b *broker.Broker, name string, partitions int64) []*broker.Partition {
	topic, err := b.CreateTopic(name, settings.Value{Name: settings.Partitions, Value: partitions}, settings.Value{Name: settings.SegmentBytes, Value: 4096})
	check(t, err)
	return topic.Partitions()
}

// writeNode grows one machine into a node, and has the node decide one of everything after its
// newest manifest. The fixture has the node's last journal, and its other files as they were at that
// manifest: what a kill leaves if the applier has fallen behind.
func writeNode(t *testing.T) {
	dir, data := filepath.Join(t.TempDir(), "data"), filepath.Join(nodeFixture, "data")
	b, err := broker.Open(writing(dir))
	check(t, err)
	store(t, b, create(t, b, "orders", 1)[0], "purged", "from one machine")
	check(t, b.Close())
	// Nothing can listen on port 0, or be reached there.
	key, err := cluster.Init(cluster.Place{Dir: dir, Name: "a", Peer: "127.0.0.1:0", Logger: quiet})
	check(t, err)

	n := nodetest.Lead(t, writing(dir))
	b = n.Broker
	orders := topicOf(t, b, "orders").Partitions()[0]
	store(t, b, orders, "before the manifest")
	store(t, b, create(t, b, "deleted", 1)[0], "deleted")
	n.SaveManifest()
	replaceDir(t, data, dir)

	store(t, b, orders, onlyInJournal)
	store(t, b, create(t, b, "created", 2)[1], "in a topic that only the journal has")
	altered, err := b.AlterTopic("orders", settings.Value{Name: settings.Partitions, Value: 2})
	check(t, err)
	store(t, b, altered.Partitions()[1], "in a new partition")
	check(t, b.DeleteTopic("deleted"))
	_, err = b.Purge(t.Context(), orders, 1)
	check(t, err)
	check(t, b.Seek(t.Context(), "billing", []broker.Move{{Partition: orders, From: -1, To: 4}}))

	n.ChangeMembers(func() error { return n.SetSecret(rotatedSecret) })
	n.ChangeMembers(func() error {
		_, err := n.Admit(format.Member{Name: "b", Peer: "[::1]:0", Attempt: "first"}, rotatedSecret)
		return err
	})
	n.Observe(fixtureSurroundings())
	n.Tick() // which proposes the new addresses
	n.Settle()
	store(t, b, orders, "not known to be committed") // its frame has the commit of all the entries before it

	replaceDir(t, datadir.JournalPath(data), datadir.JournalPath(dir))
	key = key[:len(key)-len(rotatedSecret)] + rotatedSecret
	check(t, os.WriteFile(filepath.Join(nodeFixture, joinKeyName), []byte(key), 0o600))
}

// writeDamagedJournal spoils the first of two frames after a kill, and then starts and stops the broker.
func writeDamagedJournal(t *testing.T) {
	dir, killed := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "data")
	b, err := broker.Open(writing(dir))
	check(t, err)
	partitions := create(t, b, "orders", 3)
	for i, value := range []string{"in its segment", "lost", "replayed"} { // the first is alone, and syncs its own segment
		store(t, b, partitions[i], value)
	}
	replaceDir(t, killed, dir)
	check(t, b.Close())

	path := filepath.Join(datadir.JournalPath(killed), "00000000000000000000"+commitlog.JournalSuffix)
	frames, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(frames, []byte("lost"), []byte("LOST"), 1), 0o600))
	b, err = broker.Open(writing(killed))
	check(t, err)
	check(t, b.Close())
	replaceDir(t, damagedJournalFixture, killed)
}
