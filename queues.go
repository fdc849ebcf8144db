package weir

import (
	"context"
	"math"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// Queue is a shared group's settings and state in one topic.
type Queue struct {
	Topic                    string
	Attempts                 int // 0 means no limit
	FirstBackoff, MaxBackoff time.Duration
	DeadLetter               string // empty means none

	Running, Waiting, Failed int64 // see [PendingRecord]
	HeldByKey                int64 // records that wait for an earlier one with the same key
	// Problem says why the group takes up no more records, or cannot send its
	// dead letters. It is empty if all is well.
	Problem string
}

func queue(q wire.Queue) Queue {
	return Queue{
		Topic: q.Topic, Attempts: int(q.Attempts), DeadLetter: q.DeadLetter,
		FirstBackoff: time.Duration(q.FirstBackoffMs) * time.Millisecond, MaxBackoff: time.Duration(q.MaxBackoffMs) * time.Millisecond,
		Running: q.Running, Waiting: q.Waiting, Failed: q.Failed, HeldByKey: q.HeldByKey, Problem: q.Problem,
	}
}

// GroupChanges is given to [Client.AlterGroup]. A field that is left zero changes nothing.
type GroupChanges struct {
	// Kind is "shared" or "ordered". It can change only while the group has no
	// members, and the group goes on from its lowest unfinished offsets.
	Kind string
	// Topic is the topic that the settings below are for. Only a shared group has them.
	Topic                    string
	Attempts                 *int          // new(0) removes the limit
	FirstBackoff, MaxBackoff time.Duration // give both or neither
	DeadLetter               *string       // new("") removes it; any other topic is made if need be
}

// AlterGroup changes a group's kind, or its settings in one topic, or both. If a topic is given
// and the group does not exist, AlterGroup makes the group at the topic's start. The new group is
// shared, unless Kind says otherwise.
func (c *Client) AlterGroup(ctx context.Context, name string, changes GroupChanges) error {
	kinds := map[string]wire.GroupKind{"": wire.KeepKind, "ordered": wire.Ordered, "shared": wire.Shared}
	kind, ok := kinds[changes.Kind]
	if !ok {
		return public(invalid("bad kind %q: use shared or ordered", changes.Kind), false)
	}
	settings, err := changes.settings()
	if err != nil {
		return public(err, false)
	}
	return c.core.AlterGroup(ctx, &wire.AlterGroup{Group: name, Topic: changes.Topic, Kind: kind, Changes: settings})
}

func (g GroupChanges) settings() (q wire.QueueChanges, err error) {
	if g.Attempts != nil {
		if *g.Attempts < 0 || *g.Attempts > math.MaxInt32 {
			return q, invalid("the number of attempts cannot be %d", *g.Attempts)
		}
		q.SetAttempts, q.Attempts = true, uint32(*g.Attempts)
	}
	if first, most := g.FirstBackoff, g.MaxBackoff; first != 0 || most != 0 {
		if first < time.Millisecond || most < first {
			return q, invalid("a backoff from %v to %v must start at 1ms or more, and not shrink", first, most)
		}
		q.SetBackoff, q.FirstBackoffMs, q.MaxBackoffMs = true, first.Milliseconds(), most.Milliseconds()
	}
	if g.DeadLetter != nil {
		q.SetDeadLetter, q.DeadLetter = true, *g.DeadLetter
	}
	return q, nil
}

// PendingRecord is a record that a shared group has leased, and has not finished.
type PendingRecord struct {
	Topic     string
	Partition int
	Offset    int64
	Key       []byte // nil if the record has none, or can no longer be read
	// State is "running" while a worker holds the record, "waiting" until its next attempt, and
	// "failed" once it will get no more attempts.
	State       string
	Attempts    int       // so far, including one that is running
	Owner       string    // the worker that is running it, or empty
	Since       time.Time // when it entered its state
	NextAttempt time.Time // zero unless it is waiting
	Error       string    // why its last attempt failed
}

// ListPending returns a shared group's running, waiting and failed records, by topic, partition
// and offset. An empty topic means every topic that the client may consume. The group goes on
// meanwhile, so the list is not of a single moment.
func (c *Client) ListPending(ctx context.Context, group, topic string) ([]PendingRecord, error) {
	records, err := c.core.ListPending(ctx, &wire.Pending{Group: group, Topic: topic})
	return mapped(records, pendingRecord), err
}

var pendingStates = map[wire.PendingState]string{wire.StateRunning: "running", wire.StateWaiting: "waiting", wire.StateFailed: "failed"}

func pendingRecord(p wire.PendingRecord) PendingRecord {
	r := PendingRecord{
		Topic: p.Topic, Partition: int(p.Partition), Offset: p.Offset, State: pendingStates[p.State],
		Attempts: int(p.Attempts), Owner: p.Owner, Since: time.UnixMilli(p.Since), Error: p.Error,
	}
	if p.HasKey {
		r.Key = append([]byte{}, p.Key...)
	}
	if p.State == wire.StateWaiting {
		r.NextAttempt = time.UnixMilli(p.Due)
	}
	return r
}

// Selection is the record at one offset of a partition or, with All, every
// waiting and failed record of a partition or a topic.
type Selection struct {
	Topic     string
	Partition *int // with All, nil means every partition
	Offset    int64
	All       bool
}

// RetryPending makes a shared group's waiting or failed records ready now, and returns how many.
// They keep their count of attempts, so a failed record gets one more attempt, unless the limit
// has been raised.
func (c *Client) RetryPending(ctx context.Context, group string, which Selection) (int64, error) {
	return c.changePending(ctx, wire.TypeRetry, group, which)
}

// SkipPending finishes a shared group's records without running them, and returns
// how many. They get no dead letter. A running record is skipped only by its
// offset, and its lease then ends.
func (c *Client) SkipPending(ctx context.Context, group string, which Selection) (int64, error) {
	return c.changePending(ctx, wire.TypeSkip, group, which)
}

func (c *Client) changePending(ctx context.Context, t wire.Type, group string, which Selection) (int64, error) {
	if err := which.check(); err != nil {
		return 0, public(err, false)
	}
	request := wire.Selection{Group: group, Topic: which.Topic, Partition: -1, Offset: which.Offset, All: which.All}
	if which.Partition != nil {
		request.Partition = int64(*which.Partition)
	}
	return c.core.ChangePending(ctx, t, &request)
}

func (s Selection) check() error {
	switch {
	case s.Partition == nil && !s.All:
		return invalid("select a partition and an offset, or all")
	case s.Partition != nil && (*s.Partition < 0 || *s.Partition >= limits.ListLength):
		return invalid("topic %q has no partition %d", s.Topic, *s.Partition)
	case s.All && s.Offset != 0:
		return invalid("select an offset or all, not both")
	}
	return require(s.Offset >= 0, "there is no offset %d: they are numbered from 0", s.Offset)
}
