package kafka

// OffsetCommit. A member commits only the partitions that it holds, and nobody
// past a partition's end. The metadata string and the retention time are not kept.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
)

func (c *conn) offsetCommit(req *kmsg.OffsetCommitRequest) kmsg.Response {
	resp := &kmsg.OffsetCommitResponse{}
	var progress []broker.Progress
	var codes []*int16 // of each entry in progress
	for _, t := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, commit := range t.Partitions {
			p, err := c.partition(access.Consume, t.Topic, commit.Partition)
			if err == nil {
				commit.Offset, err = c.resolveCommit(p, commit.Offset)
			}
			answers[i].Partition, answers[i].ErrorCode = commit.Partition, c.topicCode(err)
			if err == nil {
				progress = append(progress, broker.Progress{Partition: p, Commit: ledger.Commit{Offset: commit.Offset}})
				codes = append(codes, &answers[i].ErrorCode)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	if len(progress) == 0 {
		return resp
	}

	var errs []error
	var err error
	if req.Generation < 0 && req.MemberID == "" {
		err = c.commitAlone(req.Group, progress)
	} else if m, missing := c.member(instanceOf(req.Group, req.InstanceID), req.MemberID); missing != nil {
		err = missing
	} else {
		errs = m.commit(req.Generation, progress)
	}
	for i, code := range codes {
		if errs != nil {
			err = errs[i]
		}
		*code = c.groupCode(err)
	}
	return resp
}

// resolveCommit takes ListOffsets' two special numbers for the start and the end, as kafkajs commits them to reset a group.
func (c *conn) resolveCommit(p *broker.Partition, offset int64) (int64, error) {
	if offset != earliest && offset != latest {
		return offset, nil
	}
	offset, _, err := c.offsetAt(p, offset)
	return offset, err
}

// commit goes by when each partition was handed over, not by the latest
// generation: a cooperative member commits while it joins again.
func (m *member) commit(generation int32, progress []broker.Progress) []error {
	done := make(chan []error, 1)
	m.mu.Lock()
	for i, p := range progress {
		if h := m.held[p.Partition]; !m.replaced && h.since <= generation && generation <= m.generation {
			progress[i].Grant = h.grant
		}
	}
	stale := m.current(generation)
	m.Commit(progress, func(errs []error) { done <- errs })
	m.mu.Unlock()

	errs := <-done
	for i, err := range errs {
		if stale != nil && errcode.Is(err, errcode.Fenced) {
			errs[i] = stale
		}
	}
	return errs
}

// commitAlone is for tools, and consumers that choose their own partitions. As in
// Kafka, it is refused while the group has members.
func (c *conn) commitAlone(group string, progress []broker.Progress) error {
	moves := make([]broker.Move, len(progress))
	for i, p := range progress {
		start, _, err := p.Partition.SyncedRange(c.Context())
		if err != nil {
			return err
		}
		moves[i] = broker.Move{Partition: p.Partition, From: -1, To: p.Offset}
		if commit, ok := c.broker.Committed(group, p.Partition); ok {
			moves[i].From = commit.Offset
			if p.Offset >= 0 { // a move back stops at the start, or records that were read would count as missed
				moves[i].To = max(p.Offset, min(commit.Offset, start))
			}
		}
	}
	err := c.broker.SeekIdle(context.WithoutCancel(c.Context()), group, moves, c.readerName())
	if errors.Is(err, broker.ErrHasMembers) {
		return refuse(unknownMemberID, "group %q has members, so only they may commit: stop them, or use `weir group seek`", group)
	}
	if err == nil {
		c.logSeek(group, moves)
		c.noteLoneCommit(group)
	}
	return err
}
