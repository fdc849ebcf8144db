package client_test

import (
	"testing"

	"github.com/weirmq/weir"
)

// A group that is left behind would show lag for ever, and hold up a bounded queue.
func TestRedriveOfTheWrongTopicLeavesNoGroup(t *testing.T) {
	r := newRig(t)
	r.create("idle")
	r.create("jobs")
	r.put("jobs", numbered(0, 3))
	_, err := r.Redrive(r.ctx, "idle", "")
	r.ok(err)
	for _, to := range []string{"", "jobs"} {
		_, err = r.Redrive(r.ctx, "jobs", to)
		wantErr(t, err, weir.ErrInvalid)
	}
	groups, err := r.ListGroups(r.ctx)
	r.ok(err)
	if len(groups) != 0 {
		t.Fatalf("it left %+v", groups)
	}
}
