package weir

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// An Option changes how records are read or consumed. A call fails with [ErrInvalid] if it is
// given an option that does not apply to it.
type Option interface{ apply(*options) error }

type options struct {
	client.Options
	call                     call
	batchGiven, releaseGiven bool
}

// A call is the kind of method that options were given to.
type call int

const (
	callRead call = iota
	callConsume
	callConsumeBatches
)

type option func(*options) error

func (f option) apply(o *options) error { return f(o) }

// parseOptions applies opts to the defaults. It returns the first error, if any.
func parseOptions(to call, topics []string, opts []Option) (*client.Options, error) {
	o := &options{Options: client.DefaultOptions(topics...), call: to}
	err := require(len(topics) > 0, "name at least one topic to read")
	for _, topic := range topics {
		err = cmp.Or(err, settings.CheckTopicName(topic))
	}
	for _, opt := range opts {
		err = cmp.Or(err, opt.apply(o))
	}
	if o.DeadLetter != "" {
		err = cmp.Or(err,
			require(o.Attempts > 0 || o.Shared, "a dead-letter topic needs a limit on attempts, or nothing would ever reach it"),
			require(!slices.Contains(topics, o.DeadLetter), "the dead-letter topic %q cannot be one that is being consumed", o.DeadLetter))
	}
	if o.Shared {
		err = cmp.Or(err, o.checkShared())
	}
	return &o.Options, public(err, false)
}

// checkShared refuses the options that mean nothing in a shared group.
func (o *options) checkShared() error {
	return cmp.Or(
		require(o.CommitEvery == 0, "CommitEvery does not apply to a shared group, which acknowledges each record as it finishes"),
		require(!o.releaseGiven, "ReleaseTimeout does not apply to a shared group, whose workers hold no partitions"),
		require(o.OnGap == nil, "OnGap does not apply to a shared group: the broker counts the records that expire as missed"),
		require(!o.batchGiven || o.call == callConsumeBatches, "in a shared group BatchSize applies only to ConsumeBatches: Consume leases one record at a time"),
		require(o.Concurrency <= limits.WorkerSlots, "in a shared group concurrency must be from 1 to %d, not %d", limits.WorkerSlots, o.Concurrency))
}

// groupOption makes an option that only Consume accepts.
func groupOption(name string, set func(*options) error) Option {
	return option(func(o *options) error {
		return cmp.Or(require(o.call != callRead, "%s applies to Consume, not to Read", name), set(o))
	})
}

// Origin is a place in each partition. As an [Option] it is where reading
// begins, and in a group it applies only to a topic with no commit. It is also
// the target of a [Seek]. The zero value is [FromStart].
type Origin struct{ position settings.Position }

// FromStart is the oldest record that is still kept. It is the default.
func FromStart() Origin { return Origin{} }

// FromEnd is the next record to be produced.
func FromEnd() Origin { return origin(settings.AtEnd, 0) }

// FromOffset is the record at an offset.
func FromOffset(offset int64) Origin { return origin(settings.AtOffset, offset) }

// FromLast is n records before the end, or the start if there are fewer.
func FromLast(n int64) Origin { return origin(settings.AtLast, n) }

// FromTime is the first record that the broker appended at or after t, or the end.
func FromTime(t time.Time) Origin { return origin(settings.AtTime, max(t.UnixMilli(), 0)) }

func origin(kind settings.PositionKind, value int64) Origin {
	return Origin{settings.Position{Kind: kind, Value: value}}
}

func (from Origin) check() error {
	return require(from.position.Value >= 0, "an offset or a count of records cannot be %d", from.position.Value)
}

func (from Origin) apply(o *options) error {
	o.From = from.position
	return from.check()
}

// UntilEnd stops at the ends that the partitions had when the call began. Consume
// returns once the whole group has committed up to them. A topic that does not
// exist is then an error, rather than something to wait for.
//
// In a [Shared] group, Consume returns once every record before those ends is
// finished, or with [ErrFailedRecords]. It may handle later records meanwhile.
func UntilEnd() Option {
	return option(func(o *options) error {
		o.UntilEnd = true
		return nil
	})
}

// Until makes Read stop before a place in each partition. It implies [UntilEnd], so if a
// partition has not reached the place yet, Read stops at that partition's end.
func Until(place Origin) Option {
	return option(func(o *options) error {
		o.UntilEnd, o.Until = true, &place.position
		return cmp.Or(require(o.call == callRead, "Until applies to Read, not to Consume"), place.check())
	})
}

// Limit stops after exactly n records. Consume commits those records, and no others. In a
// [Shared] group, Limit counts the records for which the handler returned nil.
func Limit(n int64) Option {
	return option(func(o *options) error {
		o.Limit = n
		return require(n > 0, "the limit on records must be at least 1, not %d", n)
	})
}

// BatchSize is the most records in a batch, and so by default the most records between two
// commits. It is 1000 unless set. No batch waits to be filled. In a [Shared] group it applies
// only to ConsumeBatches, and no batch has more than 10,000.
func BatchSize(n int) Option {
	return option(func(o *options) error {
		o.BatchSize, o.batchGiven = n, true
		return require(n > 0, "the batch size must be at least 1, not %d", n)
	})
}

// OnGap calls f for each [Gap], in place of logging a warning. An error from f ends the Read or
// Consume, which returns that error, and the gap is then not committed.
func OnGap(f func(Gap) error) Option {
	return option(func(o *options) error {
		o.OnGap = nil
		if f != nil {
			o.OnGap = func(g client.Gap) error { return f(Gap(g)) }
		}
		return nil
	})
}

// Partition makes Read read only one partition.
func Partition(p int) Option {
	return option(func(o *options) error {
		o.Partition = &p
		return require(o.call == callRead, "a member of a group cannot choose its partition: the broker assigns them")
	})
}

// Shared makes Consume a worker in a shared group. The broker then hands out single
// records rather than partitions, so any number of workers can share one partition,
// and a slow or failing record holds up only the later records with its key.
//
// [Attempts], [Backoff] and [DeadLetter] are then the group's durable settings in each topic.
// When Consume first joins, it changes the settings whose options it was given. The group's
// defaults are no limit on attempts, and a backoff from 1 s to 10 min.
//
// A group's first use sets its kind: see [ErrWrongKind]. [CommitEvery], [OnGap] and
// [ReleaseTimeout] do not apply.
func Shared() Option {
	return groupOption("Shared", func(o *options) error {
		o.Shared = true
		return nil
	})
}

// DrainTimeout lets the handler calls that are running when Consume's context ends go
// on for up to d, before their own contexts are cancelled. The default is 0.
func DrainTimeout(d time.Duration) Option {
	return groupOption("DrainTimeout", func(o *options) error {
		o.DrainTimeout = d
		return require(d >= 0, "the drain timeout cannot be %v", d)
	})
}

// CommitEachRecord makes each record's commit durable before the next record of
// its partition is handled. A crash repeats at most one record of each partition
// being handled. A batch handler gets one record at a time.
//
// In a [Shared] group, each of the [Concurrency] handlers waits until the outcome of
// its last call is durable before it is called again. Batches stay whole.
func CommitEachRecord() Option {
	return groupOption("CommitEachRecord", func(o *options) error {
		o.CommitEachRecord, o.CommitEvery = true, 0
		return nil
	})
}

// CommitEvery commits on a timer. A crash repeats up to d's worth of records.
func CommitEvery(d time.Duration) Option {
	return groupOption("CommitEvery", func(o *options) error {
		o.CommitEachRecord, o.CommitEvery = false, d
		return require(d > 0, "the time between commits must be above zero, not %v", d)
	})
}

// Concurrency is how many partitions Consume handles at once. The default is 1. One partition's
// records are always handled in order, one call at a time. In a [Shared] group it is how many
// handler calls run at once, however many partitions there are.
func Concurrency(n int) Option {
	return groupOption("Concurrency", func(o *options) error {
		o.Concurrency = n
		return require(n > 0 && n <= limits.ListLength, "concurrency must be from 1 to %d, not %d", limits.ListLength, n)
	})
}

// Backoff sets the pause before a failed record is tried again, which doubles
// from first up to most. The defaults are 100 ms and 10 s, but see [Shared].
func Backoff(first, most time.Duration) Option {
	return groupOption("Backoff", func(o *options) error {
		o.FirstBackoff, o.MaxBackoff, o.BackoffGiven = first, most, true
		return require(first > 0 && most >= first, "a backoff from %v to %v must start above zero and not shrink", first, most)
	})
}

// Attempts is how often a record may fail before it goes to the [DeadLetter] topic or, if there
// is no such topic, ends Consume with an error. The default, 0, is to try for ever. The count
// starts again when the partition changes hands.
//
// In a [Shared] group the broker keeps the count, and a worker's death is a failure
// too. With no dead-letter topic the record stays failed, and Consume goes on.
func Attempts(n int) Option {
	return groupOption("Attempts", func(o *options) error {
		o.Attempts, o.AttemptsGiven = n, true
		return require(n >= 0, "the number of attempts cannot be %d", n)
	})
}

// DeadLetter is the topic for records that have used up their [Attempts]. Each dead letter keeps
// its key, value, headers and time, and gains the headers weir-topic, weir-partition,
// weir-offset, weir-group and weir-error. See [Client.Redrive].
//
// In a [Shared] group a dead letter gains weir-attempts too, and Attempts is not required.
func DeadLetter(topic string) Option {
	return groupOption("DeadLetter", func(o *options) error {
		o.DeadLetter = topic
		return settings.CheckTopicName(topic)
	})
}

// SessionTimeout is how long a frozen or unreachable member keeps its partitions or leases. The
// default is 6 s. A slow handler does not count against the timeout.
func SessionTimeout(d time.Duration) Option {
	return groupOption("SessionTimeout", func(o *options) error {
		o.SessionTimeout = d
		return checkTimeout("session", d)
	})
}

// ReleaseTimeout is how long a handler may go on with a partition that is being moved to another
// member. After that, the member is dropped. The default is 30 s.
func ReleaseTimeout(d time.Duration) Option {
	return groupOption("ReleaseTimeout", func(o *options) error {
		o.ReleaseTimeout, o.releaseGiven = d, true
		return checkTimeout("release", d)
	})
}

func checkTimeout(name string, d time.Duration) error {
	return require(d >= limits.MinSession && d <= limits.MaxSession,
		"the %s timeout must be from %v to %v, not %v", name, limits.MinSession, limits.MaxSession, d)
}
