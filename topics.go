package weir

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/settings"
)

// TopicInfo is a topic's settings. Each is explained at the [TopicSetting] of
// the same name.
type TopicInfo struct {
	Name           string
	Partitions     int
	Durability     string
	SyncInterval   time.Duration
	SegmentBytes   int64
	Retention      time.Duration
	RetentionBytes int64
	Capacity       int64
	WhenFull       string
	DropFinished   bool
	Compression    string
	// Err, in a listing, says why the broker cannot open the topic.
	Err error
}

// PartitionInfo is what a partition holds: the offsets from Start to End-1.
type PartitionInfo struct {
	Partition         int
	Start, End, Bytes int64
}

// A TopicSetting is given to [Client.CreateTopic] or [Client.AlterTopic]. Settings that are left
// out keep the broker's default, or their present value.
type TopicSetting struct {
	value settings.Value
	err   error
}

// Partitions is how many partitions the topic has. It can grow but not shrink,
// and growth moves keys to other partitions.
func Partitions(n int) TopicSetting { return setting(settings.Partitions, int64(n)) }

// Durability says when a record is acknowledged: in "sync", after an fsync that starts at once;
// in "interval", after the next timed fsync; in "fast", before the fsync.
func Durability(mode string) TopicSetting {
	return choice(settings.Durability, settings.DurabilityNames, mode)
}

// SyncInterval is the time between fsyncs in the "interval" and "fast" modes.
func SyncInterval(d time.Duration) TopicSetting { return duration(settings.SyncIntervalMs, d) }

// SegmentBytes is the size of a partition's files.
func SegmentBytes(n int64) TopicSetting { return setting(settings.SegmentBytes, n) }

// Retention is how long records are kept. 0 means for ever.
func Retention(d time.Duration) TopicSetting { return duration(settings.RetentionMs, d) }

// RetentionBytes caps the size of the whole topic. 0 means no cap.
func RetentionBytes(n int64) TopicSetting { return setting(settings.RetentionBytes, n) }

// Capacity caps the records in each partition. 0 means no cap.
func Capacity(n int64) TopicSetting { return setting(settings.Capacity, n) }

// WhenFull is what a partition does at its capacity: "drop-oldest" or "reject".
func WhenFull(policy string) TopicSetting {
	return choice(settings.WhenFull, settings.WhenFullNames, policy)
}

// DropFinished removes a record once every group that reads the topic has finished it. While no
// group reads the topic, it removes nothing. It suits a queue.
func DropFinished(on bool) TopicSetting { return setting(settings.DropFinished, settings.Switch(on)) }

// Compression is how the broker stores the topic's sealed segments: "none" or
// "zstd". It applies to what the topic already holds, and readers see no difference.
func Compression(codec string) TopicSetting {
	return choice(settings.Compression, settings.CompressionNames, codec)
}

func setting(name string, value int64) TopicSetting {
	return TopicSetting{value: settings.Value{Name: name, Value: value}}
}

func duration(name string, d time.Duration) TopicSetting {
	if d != 0 && d < time.Millisecond { // it would turn into 0, which means something else
		return TopicSetting{err: invalid("bad %s %v: the least is 1ms", strings.TrimSuffix(name, "_ms"), d)}
	}
	return setting(name, d.Milliseconds())
}

func choice(name string, choices []string, chosen string) TopicSetting {
	i := slices.Index(choices, chosen)
	if i < 0 {
		return TopicSetting{err: invalid("bad %s %q: use one of %s", name, chosen, strings.Join(choices, ", "))}
	}
	return setting(name, int64(i))
}

// CreateTopic makes a topic, or fails with [ErrTopicExists].
func (c *Client) CreateTopic(ctx context.Context, name string, settings ...TopicSetting) (TopicInfo, error) {
	return changeTopic(ctx, c.core.CreateTopic, name, settings)
}

// AlterTopic changes a topic's settings.
func (c *Client) AlterTopic(ctx context.Context, name string, settings ...TopicSetting) (TopicInfo, error) {
	return changeTopic(ctx, c.core.AlterTopic, name, settings)
}

// A topicRequest creates or alters a topic.
type topicRequest func(ctx context.Context, name string, values []settings.Value) (client.Topic, error)

func changeTopic(ctx context.Context, request topicRequest, name string, changes []TopicSetting) (TopicInfo, error) {
	var values []settings.Value
	for _, change := range changes {
		if change.err != nil {
			return TopicInfo{}, public(change.err, false)
		}
		values = append(values, change.value)
	}
	topic, err := request(ctx, name, values)
	if err != nil {
		return TopicInfo{}, err
	}
	return topicInfo(topic), topic.Err
}

// ListTopics returns every topic that the client may see, by name.
func (c *Client) ListTopics(ctx context.Context) ([]TopicInfo, error) {
	topics, err := c.core.ListTopics(ctx)
	return mapped(topics, topicInfo), err
}

// DescribeTopic returns a topic's settings and the extent of each partition.
func (c *Client) DescribeTopic(ctx context.Context, name string) (TopicInfo, []PartitionInfo, error) {
	topic, ranges, err := c.core.DescribeTopic(ctx, name)
	if err != nil {
		return TopicInfo{}, nil, err
	}
	partitions := make([]PartitionInfo, len(ranges))
	for i, r := range ranges {
		partitions[i] = PartitionInfo{Partition: i, Start: r.Start, End: r.End, Bytes: r.Bytes}
	}
	return topicInfo(topic), partitions, nil
}

// DeleteTopic removes a topic, its records, and every group's commits in it.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	return c.core.DeleteTopic(ctx, name)
}

func topicInfo(t client.Topic) TopicInfo {
	if t.Err != nil {
		return TopicInfo{Name: t.Name, Err: t.Err}
	}
	s := t.Settings
	return TopicInfo{
		Name:           t.Name,
		Partitions:     int(s.Partitions),
		Durability:     settings.DurabilityNames[s.Durability],
		SyncInterval:   s.SyncInterval(),
		SegmentBytes:   s.SegmentBytes,
		Retention:      s.Retention(),
		RetentionBytes: s.RetentionBytes,
		Capacity:       s.Capacity,
		WhenFull:       settings.WhenFullNames[s.WhenFull],
		DropFinished:   s.DropFinished != 0,
		Compression:    settings.CompressionNames[s.Compression],
	}
}

// mapped returns f of each element, or nil if there are none.
func mapped[From, To any](from []From, f func(From) To) []To {
	var to []To
	for _, v := range from {
		to = append(to, f(v))
	}
	return to
}
