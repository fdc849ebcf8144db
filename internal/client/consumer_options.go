package client

import (
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// Options says what a Read or a Consume is to do. Package weir checks each
// setting, and documents it at the option of the same name.
type Options struct {
	Topics    []string // sorted, with no repeats
	From      settings.Position
	UntilEnd  bool
	Limit     int64 // 0 means no limit
	BatchSize int
	OnGap     func(Gap) error // nil means log a warning

	// For Read only.
	Partition *int
	Until     *settings.Position // needs UntilEnd

	// For Consume only.
	CommitEachRecord bool
	CommitEvery      time.Duration // 0 means after each batch or record
	Concurrency      int
	FirstBackoff     time.Duration
	MaxBackoff       time.Duration
	Attempts         int // 0 means no limit
	DeadLetter       string
	SessionTimeout   time.Duration
	ReleaseTimeout   time.Duration
	DrainTimeout     time.Duration

	// For a shared group only. Of its durable settings, a worker changes only
	// those that the caller gave.
	Shared                      bool
	AttemptsGiven, BackoffGiven bool
}

// DefaultOptions returns the options for reading topics if nothing else is asked for.
func DefaultOptions(topics ...string) Options {
	return Options{
		Topics:         slices.Compact(slices.Sorted(slices.Values(topics))),
		BatchSize:      1000,
		Concurrency:    1,
		FirstBackoff:   100 * time.Millisecond,
		MaxBackoff:     10 * time.Second,
		SessionTimeout: limits.DefaultSession,
		ReleaseTimeout: limits.DefaultRelease,
	}
}

// queueChanges returns the settings of a shared group that the caller gave.
func (o *Options) queueChanges() (changes wire.QueueChanges) {
	if o.AttemptsGiven {
		changes.SetAttempts = true
		changes.Attempts = uint32(min(int64(o.Attempts), math.MaxUint32))
	}
	if o.BackoffGiven {
		changes.SetBackoff = true
		changes.FirstBackoffMs = ceilMilliseconds(o.FirstBackoff)
		changes.MaxBackoffMs = ceilMilliseconds(o.MaxBackoff)
	}
	changes.SetDeadLetter = o.DeadLetter != ""
	changes.DeadLetter = o.DeadLetter
	return changes
}

// ceilMilliseconds rounds a pause up, so that nothing is tried again early.
func ceilMilliseconds(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

// retryFor is how long the call waits for a broker that is away.
func (o *Options) retryFor(c *Client) time.Duration {
	if o.UntilEnd {
		return c.config.RetryFor
	}
	return forever
}

// reportGap passes a gap to o.OnGap, or logs it.
func (o *Options) reportGap(c *Client, g Gap) error {
	if o.OnGap != nil {
		return o.OnGap(g)
	}
	c.log.Warn("records expired or were lost before they were read",
		"topic", g.Topic, "partition", g.Partition, "from", g.From, "missed", g.To-g.From)
	return nil
}
