package dispatch

import (
	"testing"
	"time"
)

// jobAfter plays some commands of a transcript, and returns the job at offset 0.
func jobAfter(t *testing.T, commands ...string) (*player, *job) {
	p := newPlayer(t)
	for _, command := range commands {
		p.play("> " + command + "\n")
	}
	return p, p.g.find(Place{Topic: theTopic})
}

func TestFailureIsRecordedAndEndsARunOfOutagesAndLosses(t *testing.T) {
	p, j := jobAfter(t, "settings 5 1s 1s", "records -", "join A 1 1")
	j.Solo, j.Outages, j.Losses = true, 2, 2
	p.play("> fail A 0\n")
	if j.Error != "fail" || j.Solo || j.Outages != 0 || j.Losses != 0 {
		t.Errorf("the job is %+v; want the outcome's error, and Solo, Outages and Losses cleared", j.Job)
	}
	if n := p.g.Counts(theTopic).Failures; n != 1 {
		t.Errorf("the topic counts %d failures, want 1", n)
	}
}

func TestOutageIsRecordedAndIsNoFailure(t *testing.T) {
	p, j := jobAfter(t, "settings 5 1s 1s", "records -", "join A 1 1", "outage A 0")
	if j.Error != "outage" || j.Attempts != 0 || j.Outages != 1 || j.Due != time.Second {
		t.Errorf("the job is %+v; want the outcome's error, no attempt, one outage and a backoff", j.Job)
	}
	if n := p.g.Counts(theTopic).Failures; n != 0 {
		t.Errorf("the topic counts %d failures, want 0", n)
	}
}

func TestLostLeaseIsRecordedAsAFailure(t *testing.T) {
	p, j := jobAfter(t, "settings 5 1s 1s", "records -", "join A 1 1", "outage A 0", "at 1s", "kill A")
	if j.Error != "killed" || j.Outages != 0 || j.Losses != 1 || !j.resumed {
		t.Errorf("the job is %+v, and resumed is %v; want the reason, no outage, one loss and resumed", j.Job, j.resumed)
	}
	if n := p.g.Counts(theTopic).Failures; n != 1 {
		t.Errorf("the topic counts %d failures, want 1", n)
	}
}

func TestSyncForgetsOnlyWhatItCovered(t *testing.T) {
	p, _ := jobAfter(t, "records - -", "join A 2 1", "ack A 0")
	covered := p.marked
	p.play("> ack A 1\n")
	moves := 0
	for range 2 { // the second report changes nothing
		p.g.Synced(covered, func(TopicID, int32) { moves++ })
		if n := p.g.Pending(); n != 1 || moves != 1 {
			t.Fatalf("two jobs finished and the sync covered one: the group keeps %d, and called moved %d times; want 1 and 1", n, moves)
		}
	}
}
