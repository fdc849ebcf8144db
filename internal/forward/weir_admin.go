package forward

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

func (w *weirSide) describe(ctx context.Context, topic string) (topicInfo, error) {
	return w.lookUp(ctx, topic, false)
}

// lookUp describes a topic. With create, the token must be able to produce to it, and the broker may make it.
func (w *weirSide) lookUp(ctx context.Context, name string, create bool) (topicInfo, error) {
	var reply wire.Topics
	if err := w.call(ctx, wire.TypeMetadata, &wire.Metadata{Names: []string{name}, Create: create}, &reply); err != nil {
		return topicInfo{}, err
	}
	if len(reply.Topics) != 1 {
		return topicInfo{}, fmt.Errorf("asked about one topic, the broker described %d", len(reply.Topics))
	}
	topic := reply.Topics[0]
	if topic.Err != nil && topic.Err.Code == errcode.UnknownTopic {
		return topicInfo{}, errNoTopic
	}
	if topic.Err != nil {
		return topicInfo{}, topic.Err
	}
	s := client.ParseSettings(topic.Settings)
	info := topicInfo{name: name, partitions: int(s.Partitions), id: topic.ID, identity: fmt.Sprintf("weir %x", topic.ID)}
	if s.Rejects() { // a batch must fit while some of the topic is still unread
		info.batchRecords = int(min(max(s.Capacity/2, 1), 1<<30))
	}
	return info, nil
}

func (w *weirSide) ensure(ctx context.Context, topic string, partitions int) (topicInfo, error) {
	var denied error
	_, err := w.describe(ctx, topic)
	if errors.Is(err, errNoTopic) {
		request := wire.ChangeTopic{Name: topic, Settings: []settings.Value{{Name: settings.Partitions, Value: int64(partitions)}}}
		err = w.call(ctx, wire.TypeCreateTopic, &request, &wire.Topic{})
		if errcode.Is(err, errcode.Forbidden) {
			denied = err
		}
	}
	if err != nil && denied == nil && !errcode.Is(err, errcode.TopicExists) {
		return topicInfo{}, err
	}
	var info topicInfo
	err = persist(ctx, weirTemporary, func() (err error) {
		info, err = w.lookUp(ctx, topic, true)
		return err
	})
	return info, explainDefault(w.outage, info, partitions, denied, err)
}

// explainDefault ends an ensure. denied is why the topic could not be made as asked, or
// nil. err is the error of then leaving it to the broker, whose topic is info.
func explainDefault(o *outage, info topicInfo, partitions int, denied, err error) error {
	switch {
	case denied == nil:
	case errors.Is(err, errNoTopic):
		return fmt.Errorf("it does not exist, and the broker does not make topics by itself: %w", denied)
	case err == nil && info.partitions != partitions:
		o.note.printf("warning: the token may not make topics at the %s, so topic %q has the default number of partitions there: %d, where %d was wanted",
			o.role, info.name, info.partitions, partitions)
	}
	return err
}

func (w *weirSide) extents(ctx context.Context, topic string) ([]extent, error) {
	info, err := w.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	var reply wire.Ranges
	if err := w.call(ctx, wire.TypeOffsets, &wire.Offsets{Topic: info.id}, &reply); err != nil {
		return nil, err
	}
	extents := make([]extent, len(reply.Partitions))
	for i, r := range reply.Partitions {
		extents[i] = extent{r.Start, r.End}
	}
	return extents, nil
}

func (w *weirSide) group(ctx context.Context, name string) (groupInfo, error) {
	var reply wire.Group
	err := w.call(ctx, wire.TypeDescribeGroup, &wire.Name{Name: name}, &reply)
	if errcode.Is(err, errcode.UnknownGroup) {
		return groupInfo{}, nil
	}
	if err != nil {
		return groupInfo{}, err
	}
	group := groupInfo{commits: map[partition]int64{}}
	for _, m := range reply.Members {
		group.members = append(group.members, m.Name)
	}
	for _, p := range reply.Partitions {
		if p.Committed >= 0 {
			group.commits[partition{p.Topic, p.Partition}] = p.Committed
		}
	}
	return group, nil
}

func (w *weirSide) seek(ctx context.Context, group, topic string, offsets []int64) error {
	for i, offset := range offsets {
		to := settings.Position{Kind: settings.AtOffset, Value: offset}
		request := wire.Seek{Group: group, Topic: topic, Partitions: []int32{int32(i)}, To: to}
		if err := w.call(ctx, wire.TypeSeek, &request, &wire.Sought{}); err != nil {
			return err
		}
	}
	return nil
}
