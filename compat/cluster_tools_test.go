package compat

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/test/testport"
)

// TestToolsOnACluster gives each tool a follower's address, or a list.
func TestToolsOnACluster(t *testing.T) {
	t.Parallel()
	nodes := grow(t, t.TempDir())
	_, followers := nodes.roles()
	follower := followers[0]
	follower.dial()
	follower.create("orders", 1)
	follower.produce("orders", numbered("order", 0, batch)...)

	t.Run("a replication factor of 3", func(t *testing.T) { createWithThreeReplicas(t, follower) })
	t.Run("forward", func(t *testing.T) { forwardThereAndBack(t, follower, testport.Next()+","+nodes.native()) })
	t.Run("backup", func(t *testing.T) { restoreToOneMachine(t, follower) })
}

func createWithThreeReplicas(t *testing.T, follower *broker) {
	admin := kadm.NewClient(franz(t, follower.kafka))
	_, err := admin.CreateTopic(deadline(t), 2, 3, nil, "replicated")
	check(t, err)
	topics, err := admin.ListTopics(deadline(t), "replicated")
	check(t, err)
	if partitions := topics["replicated"].Partitions; len(partitions) != 2 || len(partitions[1].Replicas) != 3 || len(partitions[1].ISR) != 3 {
		t.Errorf("the topic is described as %+v", topics)
	}
}

// forwardThereAndBack is given a list that begins with an address at which nothing listens.
func forwardThereAndBack(t *testing.T, follower *broker, list string) {
	other := newBroker(t)
	run(t, "", weirCommand("forward", "orders", "--from", list, "--to", other.native, "--group", "out", "--exit")...)
	run(t, "", weirCommand("forward", "orders", "--from", other.native, "--to", list, "--group", "back", "--prefix", "back.", "--exit")...)
	sent, back := follower.all("orders"), follower.all("back.orders")
	if len(back) != batch {
		t.Fatalf("%d records of %d came back", len(back), batch)
	}
	for i, m := range back {
		if string(m.Value) != string(sent[i].Value) {
			t.Fatalf("record %d came back as %s", i, m.Value)
		}
	}
}

func restoreToOneMachine(t *testing.T, follower *broker) {
	archive, dir := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "data")
	run(t, "", weirCommand("consume", "orders", "--group", "billing", "--count", "7", "--broker", follower.native)...)
	run(t, "", weirCommand("backup", archive, "--broker", follower.native)...)
	contents, err := os.ReadFile(archive)
	check(t, err)
	if !strings.Contains(string(contents), "order-7") {
		t.Fatal("the backup is not plain, so a search of it proves nothing")
	}
	for name, secret := range secrets(t, follower) {
		if strings.Contains(string(contents), secret) {
			t.Errorf("the backup holds %s", name)
		}
	}

	run(t, "", weirCommand("restore", archive, "--data", dir)...)
	if datadir.IsANode(vfs.OS, dir) {
		t.Error("the restored directory is a node's")
	}
	restored := serve(t, dir)
	restored.dial()
	if got := restored.all("orders"); !reflect.DeepEqual(got, follower.all("orders")) {
		t.Errorf("the %d restored records differ from the cluster's", len(got))
	}
	if got := commits(restored.group("billing")); got[topicPartition{"orders", 0}] != 7 {
		t.Errorf("the restored commits are %v", got)
	}
}

// secrets is what lets a machine into a node's cluster.
func secrets(t *testing.T, node *broker) map[string]string {
	key := strings.TrimSpace(run(t, "", weirCommand("cluster", "key", "--broker", node.native)...))
	file, err := datadir.ReadNode(vfs.OS, node.dir)
	check(t, err)
	var identity struct{ Authority struct{ Seed []byte } }
	check(t, json.Unmarshal(file, &identity))
	return map[string]string{
		"the join key's secret":          key[strings.LastIndex(key, "-")+1:],
		"the authority's key":            string(identity.Authority.Seed),
		"the authority's key, in base64": base64.StdEncoding.EncodeToString(identity.Authority.Seed),
	}
}
