package weir

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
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
	// Err, in a listing, says why the broker cannot open the topic.
	Err error
}

// PartitionInfo is what a partition holds: the offsets from Start to End-1.
type PartitionInfo struct {
	Partition         int
	Start, End, Bytes int64
}

// A TopicSetting is given to [Client.CreateTopic] or [Client.AlterTopic]. Those
// left out keep the broker's default, or their present value.
type TopicSetting struct {
	value settings.Value
	err   error
}

// Partitions is how many partitions the topic has. It can grow but not shrink,
// and growth moves keys to other partitions.
func Partitions(n int) TopicSetting { return setting(settings.Partitions, int64(n)) }

// Durability says when a record is acknowledged: in "sync", after an fsync that
// starts at once; in "interval", after the next timed fsync; in "fast", before it.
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
	return c.changeTopic(ctx, wire.TypeCreateTopic, name, settings)
}

// AlterTopic changes a topic's settings.
func (c *Client) AlterTopic(ctx context.Context, name string, settings ...TopicSetting) (TopicInfo, error) {
	return c.changeTopic(ctx, wire.TypeAlterTopic, name, settings)
}

func (c *Client) changeTopic(ctx context.Context, t wire.Type, name string, changes []TopicSetting) (TopicInfo, error) {
	request := wire.ChangeTopic{Name: name}
	for _, change := range changes {
		if change.err != nil {
			return TopicInfo{}, public(change.err, false)
		}
		request.Settings = append(request.Settings, change.value)
	}
	var reply wire.Topic
	if err := c.do(ctx, c.retryFor, t, &request, &reply); err != nil {
		return TopicInfo{}, err
	}
	info := parseTopic(reply).info()
	return info, info.Err
}

// ListTopics returns every topic that the client may see, by name.
func (c *Client) ListTopics(ctx context.Context) ([]TopicInfo, error) {
	topics, err := c.metadata(ctx, c.retryFor, &wire.Metadata{})
	return mapped(topics, topicMeta.info), err
}

// DescribeTopic returns a topic's settings and the extent of each partition.
func (c *Client) DescribeTopic(ctx context.Context, name string) (TopicInfo, []PartitionInfo, error) {
	topic, err := c.lookUp(ctx, name, false)
	if err != nil {
		return TopicInfo{}, nil, err
	}
	ranges, err := c.ranges(ctx, c.retryFor, topic.id, FromStart())
	if err != nil {
		return TopicInfo{}, nil, err
	}
	partitions := make([]PartitionInfo, len(ranges))
	for i, r := range ranges {
		partitions[i] = PartitionInfo{Partition: i, Start: r.Start, End: r.End, Bytes: r.Bytes}
	}
	return topic.info(), partitions, nil
}

// DeleteTopic removes a topic, its records, and every group's commits in it.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	return c.do(ctx, c.retryFor, wire.TypeDeleteTopic, &wire.Name{Name: name}, &wire.Empty{})
}

// topicMeta is what the broker says of a topic.
type topicMeta struct {
	name     string
	id       uint64
	settings settings.Topic
	err      error
}

func parseTopic(t wire.Topic) topicMeta {
	if t.Err != nil {
		return topicMeta{name: t.Name, err: public(t.Err, false)}
	}
	s := settings.Default()
	for _, value := range t.Settings {
		if with, err := s.With(value); err == nil { // a newer broker may know more
			s = with
		}
	}
	return topicMeta{name: t.Name, id: t.ID, settings: s}
}

func (t topicMeta) info() TopicInfo {
	if t.err != nil {
		return TopicInfo{Name: t.name, Err: t.err}
	}
	s := t.settings
	return TopicInfo{
		Name: t.name, Partitions: int(s.Partitions),
		Durability: settings.DurabilityNames[s.Durability], SyncInterval: s.SyncInterval(), SegmentBytes: s.SegmentBytes,
		Retention: s.Retention(), RetentionBytes: s.RetentionBytes,
		Capacity: s.Capacity, WhenFull: settings.WhenFullNames[s.WhenFull],
	}
}

func (c *Client) metadata(ctx context.Context, patience time.Duration, request *wire.Metadata) ([]topicMeta, error) {
	var reply wire.Topics
	if err := c.do(ctx, patience, wire.TypeMetadata, request, &reply); err != nil {
		return nil, err
	}
	return mapped(reply.Topics, parseTopic), nil
}

func (c *Client) lookUp(ctx context.Context, name string, create bool) (topicMeta, error) {
	var reply wire.Topics
	if err := c.do(ctx, c.retryFor, wire.TypeMetadata, &wire.Metadata{Names: []string{name}, Create: create}, &reply); err != nil {
		return topicMeta{}, err
	}
	return soleTopic(&reply)
}

func soleTopic(reply *wire.Topics) (topicMeta, error) {
	if len(reply.Topics) != 1 {
		return topicMeta{}, public(errcode.New(errcode.Malformed, "asked about one topic, the broker described %d", len(reply.Topics)), false)
	}
	topic := parseTopic(reply.Topics[0])
	return topic, topic.err
}

// ranges returns the extent of each partition, and where origin lies in it. The
// broker first lets all that it has acknowledged reach the disk.
func (c *Client) ranges(ctx context.Context, patience time.Duration, topic uint64, origin Origin) ([]wire.Range, error) {
	var reply wire.Ranges
	if err := c.do(ctx, patience, wire.TypeOffsets, &wire.Offsets{Topic: topic, Position: origin.position}, &reply); err != nil {
		return nil, err
	}
	return reply.Partitions, nil
}

func (c *Client) warnReplaced(topic string) {
	c.log.Warn("the topic was deleted and made again, or restored from a backup; going on in the new one", "topic", topic)
}

func topicGone(name string) error {
	return errcode.New(errcode.UnknownTopic, "topic %q was deleted or replaced while it was being read", name)
}

func mapped[From, To any](from []From, f func(From) To) []To {
	var to []To
	for _, v := range from {
		to = append(to, f(v))
	}
	return to
}
