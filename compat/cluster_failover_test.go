package compat

import (
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/test/released"
	"github.com/weirmq/weir/test/testport"
)

const (
	releasedName = "released"
	idleGroup    = "auditors" // has commits in every old topic, and no member
)

// releasedDriver drives the commands of the released `weir`.
func releasedDriver(binary string) driver {
	return driver{
		name: releasedName,
		produce: external(func(j job) []string {
			return []string{binary, "produce", j.topic, "--broker", j.address, "-K:"}
		}),
		// A key takes the place of the partition.
		consume: external(func(j job) []string {
			return []string{binary, "consume", j.topic, "--broker", j.address, "-K", " ", "--group", j.group}
		}),
	}
}

// oldDirectory is a directory that the released broker wrote, and what that broker said of it.
type oldDirectory struct {
	path    string
	records map[string][]weir.Message // by topic
	idle    weir.GroupInfo
}

// writeOldDirectory gives each client a topic, and a group that has committed its records "read" and not its records "unread".
func writeOldDirectory(t *testing.T, binary string, clients []driver) oldDirectory {
	old := oldDirectory{path: t.TempDir(), records: map[string][]weir.Message{}}
	b := &broker{t: t, native: testport.Next()}
	serving := launch(t, binary, "serve", "--data", old.path, "--listen", b.native, "--metrics", "off")
	b.dial()
	for _, d := range clients {
		b.create(d.name, 2)
		for _, prefix := range []string{"read", "unread"} {
			producer := start(t, releasedDriver(binary).produce, job{address: b.native, topic: d.name})
			producer.send(prefix, batch)
			producer.finish()
			if prefix == "read" {
				run(t, "", binary, "consume", d.name, "--broker", b.native, "--group", d.name, "--exit")
				run(t, "", binary, "consume", d.name, "--broker", b.native, "--group", idleGroup, "--exit")
			}
		}
		old.records[d.name] = b.all(d.name)
	}
	old.idle = b.group(idleGroup)
	check(t, b.Close())
	serving.stop()

	version, err := datadir.ReadFormat(vfs.OS, old.path)
	check(t, err)
	if version != 1 || len(old.records[releasedName]) != 2*batch || len(old.idle.Partitions) != 2*len(clients) {
		t.Fatalf("the release wrote format %d, %d records and the commits %+v", version, len(old.records[releasedName]), old.idle)
	}
	return old
}

// checkKept requires the old records at their offsets and with their times, and the idle group's commits.
func (old oldDirectory) checkKept(t *testing.T, b *broker) {
	t.Helper()
	for topic, want := range old.records {
		got := slices.DeleteFunc(b.all(topic), func(m weir.Message) bool { return strings.HasPrefix(string(m.Value), "load-") })
		if !reflect.DeepEqual(byPosition(got), byPosition(want)) {
			t.Errorf("%s has %d old records of %d, or has changed some", topic, len(got), len(want))
		}
	}
	if got, want := commits(b.group(idleGroup)), commits(old.idle); !reflect.DeepEqual(got, want) {
		t.Errorf("the idle group's commits are %v, and were %v", got, want)
	}
}

// A topicPartition is one partition of a topic.
type topicPartition struct {
	topic     string
	partition int
}

func byPosition(messages []weir.Message) map[[2]int64]weir.Message {
	found := map[[2]int64]weir.Message{}
	for _, m := range messages {
		found[[2]int64{int64(m.Partition), m.Offset}] = m
	}
	return found
}

func commits(group weir.GroupInfo) map[topicPartition]int64 {
	found := map[topicPartition]int64{}
	for _, p := range group.Partitions {
		found[topicPartition{p.Topic, p.Partition}] = p.Committed
	}
	return found
}

// hasCommittedOld reports whether a client's group has committed past every old record.
func (old oldDirectory) hasCommittedOld(b *broker, name string) bool {
	committed := commits(b.group(name))
	return !slices.ContainsFunc(old.records[name], func(m weir.Message) bool { return m.Offset >= committed[topicPartition{name, m.Partition}] })
}

// TestFormat1GrowsToThreeNodesAndLosesItsLeader has the released client and every stock Kafka client
// carry on while the leader is killed and its disk destroyed.
func TestFormat1GrowsToThreeNodesAndLosesItsLeader(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("builds the released binary; left out by -short")
	}
	if err := released.CanBuild(t.Context()); err != nil {
		skip(t, err)
	}
	binary, err := released.Build(t.TempDir())
	check(t, err)
	stock, oldClient := installedDrivers(t), releasedDriver(binary)
	old := writeOldDirectory(t, binary, append(stock, oldClient))

	nodes := grow(t, old.path)
	nodes.roles()
	leader, survivors := nodes[0], nodes[1:] // the disk to be destroyed is the one that the release wrote
	witness := survivors[0]
	witness.dial()

	l := load{t: t}
	l.add(oldClient, survivors[1].native) // it takes only one address
	for _, d := range stock {
		l.add(d, nodes.kafka())
	}
	l.run("before", func(s *stream) bool { return flowing("before")(s) && old.hasCommittedOld(witness, s.name) })
	nodes.handOverTo(leader) // in case a busy machine has caused an election
	leaderships := survivors.leaderships()
	oldBeforeKill := map[string]map[string]int{}
	for _, s := range l.streams {
		oldBeforeKill[s.name], _ = received("unread-", s.consumer)
	}

	// The leader dies as soon as the released client has had a round back, while slower clients are busy with theirs.
	l.run("dying", func(s *stream) bool { return s.name != releasedName || s.roundsReceived("dying") > 0 })
	leader.kill()
	l.run("leaderless", func(*stream) bool { return survivors.leaderships() > leaderships })
	check(t, os.RemoveAll(leader.dir))
	l.run("after", flowing("after"))
	l.finish(witness)

	for _, s := range l.streams {
		read, _ := received("read-", s.consumer)
		unread, _ := received("unread-", s.consumer)
		if len(read) > 0 || len(unread) != batch {
			t.Errorf("%s received %d records from before its old commit, and %d of the %d after it", s.name, len(read), len(unread), batch)
		}
		if !maps.Equal(unread, oldBeforeKill[s.name]) {
			t.Errorf("%s received records again that it had committed under the old leader", s.name)
		}
	}
	for _, b := range survivors { // only a leader reads its own disk
		survivors.handOverTo(b)
		old.checkKept(t, witness)
		l.checkStored(witness)
	}
}

var allClients = flag.Bool("all-clients", false, "take every client through a handover, and not only franz-go and sarama")

func TestLeaderHandsOverAtSIGTERM(t *testing.T) {
	t.Parallel()
	nodes := grow(t, t.TempDir())
	leader, followers := nodes.roles()
	witness := followers[0]
	witness.dial()

	l := load{t: t}
	for _, d := range drivers() {
		if !*allClients && d.name != "franz-go" && d.name != "sarama" {
			continue
		}
		d.need(t)
		witness.create(d.name, 2)
		_, err := witness.SeekGroup(deadline(t), d.name, weir.Seek{Topic: d.name, To: weir.FromStart()})
		check(t, err)
		l.add(d, nodes.kafka())
	}
	l.run("before", flowing("before"))
	l.run("stopping", func(*stream) bool { return true })
	leader.terminate()
	l.run("after", flowing("after"))
	l.finish(witness)
	l.checkStored(witness)
}
