package operations

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/access"
)

func (s *site) queue(group string) weir.Queue {
	s.Helper()
	info, err := s.DescribeGroup(s.ctx, group)
	s.must(err)
	return info.Queues[0]
}

// work runs a worker of group "g" until the test ends. A record's number chooses its
// fate: 0 runs on, 1 waits an hour for its next attempt, and any other fails for good.
func (s *site) work(topics ...string) {
	ctx, cancel := context.WithCancel(s.ctx)
	handle := func(ctx context.Context, m weir.Message) error {
		switch number(m) {
		case 0:
			<-ctx.Done()
			return ctx.Err()
		case 1:
			return weir.RetryAfter(time.Hour, errors.New("later"))
		}
		return weir.Permanent(errors.New("never"))
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Consume(ctx, "g", topics, handle, weir.Shared(), weir.Concurrency(4)) }()
	s.Cleanup(func() {
		cancel()
		s.must(<-ended)
	})
}

func TestMetricsOfASharedGroup(t *testing.T) {
	s := embed(t, embedded.Config{Metrics: anyPort})
	s.produce("t", 0, 5, 1)
	s.work("t")
	reach := func(series string, want float64) {
		s.eventually(fmt.Sprint(series, " = ", want), func() bool { return s.metric(series) == want })
	}
	const pending, queue = `weir_group_pending_records{group="g",state="%s",topic="t"}`, `{group="g",topic="t"}`
	reach(fmt.Sprintf(pending, "running"), 1)
	reach(fmt.Sprintf(pending, "waiting"), 1)
	reach(fmt.Sprintf(pending, "failed"), 3)
	reach("weir_group_failures_total"+queue, 4)
	reach("weir_group_dead_letters_total"+queue, 0)

	s.must(s.AlterGroup(s.ctx, "g", weir.GroupChanges{Topic: "t", DeadLetter: new("t.dead")}))
	reach("weir_group_dead_letters_total"+queue, 3)
	reach(fmt.Sprintf(pending, "failed"), 0)
}

func TestAGroupAtMaxPendingSaysSo(t *testing.T) {
	s := embed(t, embedded.Config{MaxPending: 3})
	s.produce("t", 2, 5, 1)
	s.must(s.AlterGroup(s.ctx, "g", weir.GroupChanges{Topic: "t"}))
	s.work("t")
	s.eventually("three records failed", func() bool { return s.queue("g").Failed == 3 })
	if problem := s.queue("g").Problem; !strings.Contains(problem, "max-pending of 3") {
		t.Errorf("the problem is %q", problem)
	}
	_, err := s.SkipPending(s.ctx, "g", weir.Selection{Topic: "t", All: true})
	s.must(err)
	s.eventually("the rest were taken up", func() bool {
		q := s.queue("g")
		return q.Failed == 2 && q.Problem == ""
	})
}

func TestDropFinishedAsTheBrokersDefault(t *testing.T) {
	s := embed(t, embedded.Config{Topics: embedded.TopicDefaults{DropFinished: true}})
	s.create("kept", weir.DropFinished(false))
	for _, topic := range []string{"kept", "t"} {
		s.produce(topic, 0, 10, 10)
		s.must(s.Consume(s.ctx, "g", []string{topic}, func(context.Context, weir.Message) error { return nil }, weir.Shared(), weir.UntilEnd()))
	}
	s.eventually("the finished records went", func() bool {
		start, _ := s.extent("t")
		return start == 10
	})
	s.holds("kept", 0, 10)
}

func TestRightsToASharedGroup(t *testing.T) {
	tokens := filepath.Join(t.TempDir(), "tokens")
	token := func(name string, rights access.Right, prefixes ...string) weir.DialOption {
		secret, err := access.Create(tokens, access.Token{Name: name, Rights: rights, Prefixes: prefixes})
		if err != nil {
			t.Fatal(err)
		}
		return weir.Token(secret)
	}
	operator := token("operator", access.Admin)
	s := embed(t, embedded.Config{Tokens: tokens}, operator)
	for _, topic := range []string{"jobs", "secret"} {
		s.produce(topic, 2, 1, 1)
		s.must(s.AlterGroup(s.ctx, "g", weir.GroupChanges{Topic: topic}))
	}
	s.work("jobs", "secret")
	s.eventually("both records failed", func() bool {
		records, err := s.ListPending(s.ctx, "g", "")
		s.must(err)
		return len(records) == 2 && records[0].State == "failed" && records[1].State == "failed"
	})
	producer, consumer := s.dial(token("producer", access.Produce)), s.dial(token("consumer", access.Consume, "jobs"))
	admin, stranger := s.dial(token("admin", access.Admin, "jobs")), s.dial(token("stranger", access.Admin, "other"))

	pending := func(c *weir.Client, topic string) error {
		_, err := c.ListPending(s.ctx, "g", topic)
		return err
	}
	retry := func(c *weir.Client, topic string) error {
		_, err := c.RetryPending(s.ctx, "g", weir.Selection{Topic: topic, All: true})
		return err
	}
	skip := func(c *weir.Client, topic string) error {
		_, err := c.SkipPending(s.ctx, "g", weir.Selection{Topic: topic, All: true})
		return err
	}
	alter := func(c *weir.Client, topic, deadLetter string) error {
		return c.AlterGroup(s.ctx, "g", weir.GroupChanges{Topic: topic, Attempts: new(7), DeadLetter: &deadLetter})
	}
	for what, err := range map[string]error{
		"a producer lists":                    pending(producer, "jobs"),
		"a stranger lists":                    pending(stranger, ""),
		"a consumer lists another topic":      pending(consumer, "secret"),
		"a consumer retries":                  retry(consumer, "jobs"),
		"a consumer skips":                    skip(consumer, "jobs"),
		"a consumer alters":                   alter(consumer, "jobs", ""),
		"an admin retries in another topic":   retry(admin, "secret"),
		"an admin skips in another topic":     skip(admin, "secret"),
		"an admin alters in another topic":    alter(admin, "secret", ""),
		"an admin names a foreign dead topic": alter(admin, "jobs", "other.dead"),
		"an admin of one topic sets the kind": admin.AlterGroup(s.ctx, "g", weir.GroupChanges{Kind: "ordered"}),
	} {
		if !errors.Is(err, weir.ErrDenied) || !errors.Is(err, weir.ErrRejected) {
			t.Errorf("%s: %v", what, err)
		}
	}
	info, err := s.DescribeGroup(s.ctx, "g")
	s.must(err)
	for _, q := range info.Queues {
		if q.Attempts != 0 || q.Failed != 1 {
			t.Errorf("a refused request changed %+v", q)
		}
	}

	records, err := consumer.ListPending(s.ctx, "g", "")
	s.must(err)
	info, err = consumer.DescribeGroup(s.ctx, "g")
	s.must(err)
	groups, err := consumer.ListGroups(s.ctx)
	s.must(err)
	if seen := fmt.Sprint(records, info, groups); len(records) != 1 || len(info.Queues) != 1 || strings.Contains(seen, "secret") {
		t.Errorf("a token for one topic saw %s", seen)
	}
	s.must(errors.Join(retry(admin, "jobs"), skip(admin, "jobs"), alter(admin, "jobs", "jobs.dead")))
}
