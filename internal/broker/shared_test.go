package broker

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestConfirmedOutcomesSurviveAPowerCut(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "", "", "k", "k", "")
	w := b.worker("workers", "jobs")
	w.takes(0, 1)
	w.ends(w.takes(1, 1), dispatch.Done)
	w.ends(w.takes(2, 1), dispatch.FailedUntil)
	b.standsAt("workers", 0, 4, 0)

	after := b.afterPowerCut()
	after.standsAt("workers", 0, 4, 0)
	w = after.worker("workers", "jobs")
	w.takes(0, 2) // its lease did not outlive the restart, and counted
	w.takes(4, 1)
	waiting := after.pending("workers")[1]
	if waiting.Offset != 2 || waiting.State != dispatch.Waiting || string(waiting.Key) != "k" || waiting.Error != "it broke" ||
		time.UnixMilli(waiting.Due).Sub(time.UnixMilli(waiting.Since)).Round(time.Second) != time.Hour {
		t.Fatalf("got %+v", waiting)
	}
}

func TestACleanStopGivesAttemptsBack(t *testing.T) {
	disk := simfs.New()
	b := newBench(t, disk)
	b.jobs("jobs", "")
	w := b.worker("workers", "jobs")
	w.takes(0, 1)
	w.Leave()
	w = b.worker("workers", "jobs")
	w.takes(0, 1)
	succeeds(t, b.Close())
	_, err := w.next()
	failsWith(t, errcode.Unavailable, err)
	newBench(t, disk).worker("workers", "jobs").takes(0, 1)
}

func TestASilentWorkerLosesItsLeases(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "")
	other := b.worker("workers", "jobs")
	spec := workerSpec("workers", "jobs")
	silent := b.hire(spec)
	lease := silent.takes(0, 1)
	succeeds(t, silent.whileWorker(func(*sharedGroup) { silent.heard -= 2 * spec.Session }))
	silent.checkSession()

	other.takes(0, 2)
	_, err := silent.next()
	failsWith(t, errcode.MemberDropped, err)
	_, err = silent.say(Answer{Outcomes: []dispatch.Outcome{{Lease: lease}}})
	failsWith(t, errcode.MemberDropped, err)
	b.standsAt("workers", 0, 1, 0)
}

func TestOnlyItsHolderAnswersALease(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "")
	holder, other := b.worker("workers", "jobs"), b.worker("workers", "jobs")
	lease := holder.takes(0, 1)
	refused, err := other.say(Answer{Outcomes: []dispatch.Outcome{{Lease: lease}}, Confirm: true})
	if err != nil || len(refused) != 1 {
		t.Fatalf("refused %v, %v", refused, err)
	}
	for _, bad := range []dispatch.Outcome{{Lease: lease, Kind: dispatch.Gone}, {Lease: lease, Kind: dispatch.FailedUntil, Delay: -1}} {
		_, err = holder.say(Answer{Outcomes: []dispatch.Outcome{bad}})
		failsWith(t, errcode.Invalid, err)
	}
	holder.ends(lease, dispatch.Done)
}

func TestAWorkerWaitsForItsTopicAndFollowsIt(t *testing.T) {
	b := newBench(t, simfs.New())
	spec := workerSpec("workers", "jobs")
	spec.From, spec.Changes.Attempts = settings.Position{Kind: settings.AtEnd}, new(uint32(7))
	w := b.hire(spec)
	w.ask()
	b.jobs("jobs", "")
	lease := w.gets(0, 1)
	if attempts := b.view("workers").Queues[0].Attempts; attempts != 7 {
		t.Fatalf("the limit is %d attempts", attempts)
	}

	grown, err := b.AlterTopic("jobs", setting(settings.Partitions, 2))
	succeeds(t, err)
	succeeds(t, b.sendKeys(grown.Partitions()[1], ""))
	second := w.takes(0, 1)

	succeeds(t, b.DeleteTopic("jobs"))
	for _, want := range []dispatch.Lease{lease, second} {
		if news, err := w.next(); err != nil || news.Revoked != want {
			t.Fatalf("got %+v, %v; want to hear that %+v has ended", news, err, want)
		}
	}
	b.jobs("jobs", "")
	w.takes(0, 1)
	succeeds(t, b.DeleteTopic("jobs"))
	w.Leave()
	if groups := b.Groups(); len(groups) > 0 || b.queues.pending.Load() != 0 {
		t.Fatalf("%v and %d jobs are left", groups, b.queues.pending.Load())
	}
}

func TestABeginningAtTheEndIsStoredAtOnce(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.jobs("jobs", "", "")
	spec := workerSpec("workers", "jobs")
	spec.From.Kind = settings.AtEnd
	b.hire(spec)
	succeeds(t, b.sendKeys(p, ""))
	b.afterPowerCut().hire(spec).takes(2, 1)
}

func TestDeadLetters(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.jobs("jobs", "k", "k", "")
	dead, err := b.CreateTopic("dead", setting(settings.Durability, settings.Fast), setting(settings.SyncIntervalMs, 60_000),
		setting(settings.Capacity, 1), setting(settings.WhenFull, settings.Reject))
	succeeds(t, err)
	w := b.worker("workers", "jobs")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	w.ends(w.takes(2, 1), dispatch.FailedForGood)
	if counts := b.view("workers").Queues[0].Counts; counts.Failed != 2 || counts.HeldByKey != 1 {
		t.Fatalf("with no dead-letter topic, the counts are %+v", counts)
	}

	succeeds(t, b.AlterQueue(t.Context(), "workers", p.Topic, QueueChanges{DeadLetter: new("dead")}))
	w.takes(1, 1) // its key is free, so the letter must be on the disk
	after := b.afterPowerCut()
	letter, err := after.readRecord(dead.Partitions()[0].place(0))
	succeeds(t, err)
	var headers []string
	for _, h := range letter.Headers {
		headers = append(headers, string(h.Name)+"="+string(h.Value))
	}
	const want = "weir-topic=jobs weir-partition=0 weir-offset=0 weir-group=workers weir-error=it broke weir-attempts=1"
	if got := strings.Join(headers, " "); got != want || string(letter.Key) != "k" || string(letter.Value) != "job k" {
		t.Fatalf("the dead letter is %q %q with %s", letter.Key, letter.Value, got)
	}

	b.until("the full topic is named", func() bool { return strings.Contains(b.view("workers").Queues[0].Problem, "topic full") })
	_, err = b.AlterTopic("dead", setting(settings.Capacity, 2))
	succeeds(t, err)
	b.Retain()
	b.until("the second letter is sent", func() bool { return b.view("workers").Queues[0].DeadLetters == 2 })
	if problem := b.view("workers").Queues[0].Problem; problem != "" {
		t.Fatal(problem)
	}
}

func TestADeadLetterTopicIsMadeWhenItIsNamed(t *testing.T) {
	b := newBench(t, simfs.New())
	_, err := b.EnsureTopic("dead") // this broker makes none for a producer
	failsWith(t, errcode.UnknownTopic, err)
	spec := workerSpec("workers", "jobs")
	spec.Changes.DeadLetter = new("dead")
	b.hire(spec)
	_, err = b.Topic("dead")
	succeeds(t, err)
}
