package forward

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// leaveWait is how long a forwarder that is stopping tries to tell the group so.
const leaveWait = 2 * time.Second

// A kafkaMember is the forwarder's place in a Kafka group, which franz-go joins as often as need be.
type kafkaMember struct {
	side    *kafkaSide
	backlog *backlog
	client  *kgo.Client
	sizer   fetchSizer

	lastProblem string // that the operator was told of; it belongs to pollLoop
}

func (k *kafkaSide) consume(ctx context.Context, b *backlog) error {
	m := &kafkaMember{side: k, backlog: b}
	clientCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	options := slices.Concat(k.connectionOptions(), m.fetchOptions(), m.groupOptions(ctx))
	var err error
	m.client, err = kgo.NewClient(append(options, kgo.WithContext(clientCtx))...)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		if err := m.pollLoop(ctx); ctx.Err() == nil {
			b.fail(fmt.Errorf("the source: %w", err))
		}
	})
	err = m.commitLoop(ctx)
	cancel()
	polling.Wait()

	leaving, cancel := context.WithTimeout(clientCtx, leaveWait)
	defer cancel()
	_ = m.client.LeaveGroupContext(leaving) // failing that, the session times out
	abandon()
	m.client.Close()
	return err
}

func (m *kafkaMember) groupOptions(ctx context.Context) []kgo.Opt {
	config := m.side.config
	return []kgo.Opt{
		kgo.ConsumerGroup(config.Group),
		kgo.ConsumeTopics(config.Topics...),
		kgo.SessionTimeout(config.Silence),
		kgo.HeartbeatInterval(config.Silence / 10),
		kgo.DisableAutoCommit(),
		// Otherwise records polled before a track went back could be queued after that.
		kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(m.hold),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
			m.backlog.update(func() { m.backlog.joined = true })
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) { m.giveBack(ctx, revoked) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			m.eachTrack(lost, m.backlog.release)
		}),
	}
}

// hold is given the group's commits in new partitions, and returns where to read them from.
func (m *kafkaMember) hold(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	b := m.backlog
	for topic, partitions := range offsets {
		extents, err := m.side.extents(ctx, topic)
		if err != nil {
			return nil, err
		}
		b.update(func() {
			for index, commit := range partitions {
				t := b.hold(partition{topic, index}, 0, max(commit.EpochOffset().Offset, noOffset))
				start := int64(0)
				if int(index) < len(extents) {
					start = extents[index].start
				}
				if t.next < start {
					if t.next != noOffset {
						b.miss(t, extent{t.next, start})
					}
					b.add(t, nil, start)
				}
				partitions[index] = kgo.NewOffset().At(t.next)
			}
		})
	}
	return offsets, nil
}

// giveBack releases partitions, once all that was sent of them is committed or that has taken too long.
func (m *kafkaMember) giveBack(ctx context.Context, revoked map[string][]int32) {
	b := m.backlog
	tracks := m.eachTrack(revoked, b.stopReading)
	unfinished := func(t *track) bool { return t.unstored > 0 || t.safe != t.committed }
	ctx, cancel := context.WithTimeout(ctx, m.side.config.Silence)
	defer cancel()
	_ = b.await(ctx, func() bool { return !slices.ContainsFunc(tracks, unfinished) }) // failing that, the next owner repeats some
	m.eachTrack(revoked, b.release)
}

// eachTrack changes the held tracks of some partitions, and returns them.
func (m *kafkaMember) eachTrack(partitions map[string][]int32, change func(*track)) (tracks []*track) {
	m.backlog.update(func() {
		for topic, indexes := range partitions {
			for _, index := range indexes {
				if t := m.backlog.tracks[partition{topic, index}]; t != nil && t.held {
					change(t)
					tracks = append(tracks, t)
				}
			}
		}
	})
	return tracks
}

// commitLoop commits what is safe, until ctx ends or the cluster forbids it.
func (m *kafkaMember) commitLoop(ctx context.Context) error {
	b := m.backlog
	var pause backoff
	for {
		var commits []commit
		err := b.await(ctx, func() bool {
			commits = b.dueCommits()
			return len(commits) > 0
		})
		if err != nil {
			return err
		}
		err = m.commit(ctx, commits)
		if err != nil && !groupTemporary(err) {
			return fmt.Errorf("group %q: %w", m.side.config.Group, err)
		}
		if err == nil {
			pause = backoff{}
		} else if err := pause.wait(ctx); err != nil {
			return err
		}
	}
}

func (m *kafkaMember) commit(ctx context.Context, commits []commit) error {
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for _, c := range commits {
		if offsets[c.track.topic] == nil {
			offsets[c.track.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[c.track.topic][c.track.index] = kgo.EpochOffset{Epoch: -1, Offset: c.offset}
	}
	var failure error
	m.client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
		failure = err
		if err == nil {
			failure = commitError(resp)
		}
	})
	if failure != nil {
		return failure
	}
	m.backlog.update(func() {
		for _, c := range commits {
			m.backlog.markCommitted(c)
		}
	})
	return nil
}

// groupTemporary is kafkaTemporary for a member, which may join again.
func groupTemporary(err error) bool {
	return kafkaTemporary(err) || isAny(err, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.GroupIDNotFound)
}
