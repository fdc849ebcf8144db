package crash

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// hastyFollower is a patch, as planted_test.go describes them. A follower answers its leader
// at once, and syncs a little later. One that never synced would find its own journal damaged.
var hastyFollower = plantedFault{name: "follower-answers-before-its-sync", edits: []txtar.File{
	{Name: "internal/cluster/node/write.go", Data: []byte(`"errors"`)},
	{Data: []byte(`"errors"; "time"`)},

	{Name: "internal/cluster/node/write.go", Data: []byte("w.queue = append(w.queue, m)")},
	{Data: []byte(`
		for _, response := range m.GetResponses() {
			if PLANTED && response.GetType() == pb.MsgAppResp && response.GetTo() != n.ID {
				n.deliver(response)
			}
		}
		w.queue = append(w.queue, m)`)},

	{Name: "internal/cluster/node/write.go", Data: []byte("err = frames.write(unsaved, requests)")},
	{Data: []byte(`
		if PLANTED && n.Leader() != n.ID {
			time.Sleep(50 * time.Millisecond)
		}
		err = frames.write(unsaved, requests)`)},
}}

func TestAFollowerThatAnswersBeforeItsSyncIsCaught(t *testing.T) {
	const runs, rounds = 3, 5
	patches := []plantedFault{hastyFollower}
	patchSources(t, patches) // which fails if it no longer applies
	needMachines(t)
	t.Parallel()
	program := buildPlanted(t, patches)
	for round := range rounds {
		for _, problem := range subcommandPlanted(t, program, hastyFollower.name, "cluster --fault blackout --runs 3", 1+round*runs) {
			// The offset of a lost record is mostly given to another.
			rule, _, _ := strings.Cut(problem, ":")
			if rule == string(clustercheck.Lost) || rule == string(clustercheck.TwoValues) {
				t.Log(problem)
				return
			}
		}
	}
	t.Errorf("none of %d runs found a record lost or replaced", runs*rounds)
}
