package offline

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/cluster/nodetest"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	exampleNodeFile = `{"id":1,"name":"a","peer":"host1:7422","authority":{"certificate":"MIIB","seed":"c2VlZA=="}}`
	exampleSecret   = "NOTTHEREALSECRETOFACLUSTER"
)

var nodeFile = filepath.Join(dataDir, datadir.NodeName)

// journalFile is the newest file of frames in the journal.
func (f *fixture) journalFile() string { return slices.Max(f.journalFiles()) }

func (f *fixture) journalFiles() []string {
	paths := slices.Sorted(slices.Values(f.disk.Files(datadir.JournalPath(dataDir))))
	return slices.DeleteFunc(paths, func(path string) bool { return !strings.HasSuffix(path, commitlog.JournalSuffix) })
}

func nodeConfig(disk *simfs.FS) broker.Config {
	return broker.Config{Dir: dataDir, FS: disk, Clock: new(clock), Logger: slog.New(slog.DiscardHandler), Limits: limits.Limits{ReserveBytes: 1, MinFree: 1}}
}

// leadAlone makes a stopped broker's directory the only node of a cluster, and runs it.
func leadAlone(t *testing.T, disk *simfs.FS) *nodetest.Leader {
	cfg := nodeConfig(disk)
	storage := must(broker.OpenNode(cfg))
	check(node.Found(storage, format.Member{Name: "a", Peer: "host1:7422"}, exampleSecret, cfg.Logger))
	check(storage.CloseNode())
	check(datadir.WriteNode(disk, dataDir, []byte(exampleNodeFile)))
	return nodetest.Lead(t, cfg)
}

// killedNode is the fixture as a node that was killed. Offsets 24 to 27 of partition 0 are only in its
// journal, and a commit of 28 has reached the segment of __offsets.
func killedNode(t *testing.T) *fixture {
	f := newFixture(t)
	n := leadAlone(t, f.disk)
	p := must(n.Broker.Topic("orders")).Partitions()[0]
	produceNext(n.Broker, p)
	produceNext(n.Broker, p)
	check(n.Broker.Seek(t.Context(), "billing", []broker.Move{{Partition: p, From: -1, To: fixtureEnd + 4}}))
	check(n.Storage.Logs().Log(datadir.InternalLogID(datadir.OffsetsName)).Flush())
	killed := f.clone()
	if strings.Contains(files(killed.disk)[f.segment(16)], value(fixtureEnd)) {
		t.Fatal("the new records have reached their segment")
	}
	return killed
}

func TestAKilledNodeHasNoDamage(t *testing.T) {
	report := must(Verify(killedNode(t).disk, dataDir))
	if len(report.Findings) > 0 || report.Records != fixtureEnd+4+2 || !report.Node {
		t.Errorf("%+v", report)
	}
}

// addItems writes one more frame to a stopped node's journal.
func (f *fixture) addItems(items ...commitlog.Item) {
	storage := must(broker.OpenNode(nodeConfig(f.disk)))
	must(storage.Logs().NodeJournal().Append(9, items, nil))
	check(storage.CloseNode())
}

func TestVerifyCountsOnlyTheEntriesThatAStartApplies(t *testing.T) {
	f := killedNode(t)
	topic := must(datadir.ListTopics(f.disk, dataDir))[0].ID
	entry := func(term uint64, records int) commitlog.Item {
		batch := record.Begin(nil)
		for range records {
			batch = batch.Append(&record.Record{})
		}
		batch.Seal(0, 0, records)
		batch.Stamp(fixtureEnd+4, newYear)
		prefix := parseHex(fmt.Sprintf("'b'\n%016x %08x %016x", topic, 0, 0))
		return commitlog.Item{Kind: commitlog.ItemEntry, Term: term, Index: 100, Data: append(prefix, batch...)}
	}
	commit := func(index uint64) commitlog.Item {
		return commitlog.Item{Kind: commitlog.ItemState, Term: 9, Index: index, Data: make([]byte, 8)}
	}
	adds := func(what string, want int64) {
		t.Helper()
		report := must(Verify(f.disk, dataDir))
		if got := report.Records - (fixtureEnd + 4 + 2); got != want || len(report.Findings) > 0 {
			t.Errorf("%s adds %d records, and should add %d; findings: %v", what, got, want, report.Findings)
		}
	}
	f.addItems(entry(8, 5), commit(99))
	adds("an entry that is not committed", 0)
	f.addItems(entry(9, 3), commit(100))
	adds("the entry that replaced it", 3)
}

// A node that was killed while it caught up may have pulled the commits before the records.
func TestACommitPastTheEndIsNoDamageOnANode(t *testing.T) {
	f := killedNode(t)
	f.addItems(commitlog.Item{Kind: commitlog.ItemState, Term: 9, Index: 1, Data: make([]byte, 8)})
	if report := must(Verify(f.disk, dataDir)); len(report.Findings) > 0 || report.Records != fixtureEnd+2 {
		t.Errorf("%+v", report)
	}
}

func TestVerifyFindsWhatANodeHasLost(t *testing.T) {
	killed := killedNode(t)
	for name, c := range map[string]struct {
		harm func(*fixture)
		want string
	}{
		"its file is bad":    {func(f *fixture) { f.flip(nodeFile, 30, 1) }, "damaged: " + nodeFile + ": it is bad"},
		"its file is gone":   {func(f *fixture) { f.remove(nodeFile) }, "not damage: " + nodeFile + ": it is missing"},
		"a batch is bad":     {func(f *fixture) { f.harmBatch(2) }, "offsets 2 to 3 are lost"},
		"a frame is bad":     {func(f *fixture) { f.flip(f.journalFile(), 75, 1) }, "damaged: " + killed.journalFile() + ": the journal's frame"},
		"a topic is gone":    {func(f *fixture) { f.remove(f.topic) }, "not damage: " + killed.topic + ": it is missing"},
		"the journal is new": {func(f *fixture) { check(datadir.SetJournalAside(f.disk, dataDir)) }, "it has no manifest"},
		"a partition is an old copy": {func(f *fixture) {
			second := filepath.Join(f.topic, "1")
			f.edit(commitlog.SegmentPath(second, 0), func(data []byte) []byte { return data[:commitlog.SegmentHeaderSize] })
			empty := commitlog.Checkpoint{Synced: commitlog.Mark{Pos: commitlog.SegmentHeaderSize}}
			check(vfs.Replace(f.disk, filepath.Join(second, commitlog.CheckpointName), empty.File()))
		}, "offsets 0 to 1 are lost"},
	} {
		f := killed.clone()
		c.harm(f)
		findings := must(Verify(f.disk, dataDir)).Findings
		if len(findings) != 1 || !strings.Contains(findings[0].String(), c.want) || findings[0].Remedy != "" {
			t.Errorf("%s: got %q, want %q and no remedy", name, findings, c.want)
		}
	}
}

func TestADeletedTopicIsNotMissedOnANode(t *testing.T) {
	f := newFixture(t)
	check(leadAlone(t, f.disk).Broker.DeleteTopic("orders"))
	if report := must(Verify(f.disk.Kill(), dataDir)); len(report.Findings) > 0 || report.Topics > 0 {
		t.Errorf("%+v", report)
	}
}

func TestRepairRefusesANodesJournalWithOrWithoutItsFile(t *testing.T) {
	f := killedNode(t)
	f.harmBatch(2)
	for _, want := range []string{"weir cluster verify", "put that file back"} {
		before := files(f.disk)
		if _, err := Repair(f.disk, dataDir, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if !maps.Equal(files(f.disk), before) {
			t.Error("the directory has changed")
		}
		f.remove(nodeFile)
	}
}

// listing is each item's kind and all its fields, with users' bytes as text.
func listing(disk *simfs.FS, path string) (kinds []string, text string) {
	check(Dump(disk, path, true, func(item Item) error {
		kinds = append(kinds, item.Kind)
		for _, f := range item.Fields {
			if data, ok := f.Value.([]byte); ok {
				f.Value = string(data)
			}
			text += fmt.Sprintf("%s.%s=%v ", item.Kind, f.Name, f.Value)
		}
		return nil
	}))
	return kinds, text
}

func TestDumpShowsANodesFilesAndNoKey(t *testing.T) {
	const newSecret = "NOTTHENEWSECRETOFITEITHER2"
	f := newFixture(t)
	n := leadAlone(t, f.disk)
	p := must(n.Broker.CreateTopic("more")).Partitions()[0]
	produceNext(n.Broker, p)
	must(n.Broker.Purge(t.Context(), p, 1))
	check(n.Broker.DeleteTopic("more"))
	n.ChangeMembers(func() error { return n.SetSecret(newSecret) })
	n.SaveManifest()
	f = f.clone()

	kinds, text := listing(f.disk, f.journalFile())
	kinds = slices.DeleteFunc(kinds, func(kind string) bool { return kind == "frame" || kind == "state" || kind == "entry" })
	want := "create-topic run batch record record move-start delete-topic rotate-key manifest member extent extent extent extent extent"
	if got := strings.Join(kinds, " "); got != want {
		t.Errorf("the journal has\n%s, want\n%s", got, want)
	}
	for _, field := range []string{"create-topic.name=more", "record.value=record 1", "move-start.start=1", "extent.end=24", "member.role=voter", "state.vote=1"} {
		if !strings.Contains(text, field+" ") {
			t.Errorf("no %s in %s", field, text)
		}
	}
	if strings.Contains(text, newSecret) {
		t.Errorf("a secret is in %s", text)
	}
	if kinds, text := listing(f.disk, f.journalFiles()[0]); kinds[1] != "snapshot" || strings.Contains(text, exampleSecret) {
		t.Errorf("the first manifest is shown as %s", text)
	}
	if _, text := listing(f.disk, nodeFile); text != "node.id=1 node.name=a node.peer=host1:7422 " {
		t.Errorf("the node's file is shown as %s", text)
	}

	f.flip(f.journalFile(), 75, 1)
	if kinds, _ := listing(f.disk, f.journalFile()); !strings.Contains(strings.Join(kinds, " "), "state bad frame") {
		t.Errorf("a bad frame is shown as %v", kinds)
	}
}
