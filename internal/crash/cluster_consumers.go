package crash

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// memberSession is short, so that a member whose connection was dropped holds nothing for long.
const memberSession = 2 * time.Second

// read follows two topics. Only the ring may have gaps, and a false out_of_range ends the reader.
func (w *clusterWorkload) read(ctx context.Context, client *weir.Client) error {
	onGap := func(gap weir.Gap) error {
		if gap.Topic != ringTopic {
			return fmt.Errorf("it was told of a gap: %v", gap)
		}
		return nil
	}
	for batch, err := range client.ReadBatches(ctx, []string{keyedTopic, ringTopic}, weir.OnGap(onGap)) {
		if err != nil {
			return err
		}
		for _, m := range batch {
			w.history.saw(m)
		}
	}
	return nil
}

// consumeInOrder is the only member of the ordered group.
//
// The client does not show its commits. But it hands over a record only once the commit of that
// record's offset has been confirmed, or granted to it. So each call is a read of the commit, and
// each return begins a commit whose outcome later reads must show.
func (w *clusterWorkload) consumeInOrder(ctx context.Context, client *weir.Client) error {
	returned := map[int]int64{} // when each partition's last call did
	handle := func(_ context.Context, m weir.Message) error {
		w.history.saw(m)
		partition, now := partitionOf(m.Topic, m.Partition), w.history.now()
		read := clustercheck.CommitRead{Span: clustercheck.Span{Call: returned[m.Partition], Return: now}, Group: orderedGroup, Partition: partition, Offset: m.Offset}
		commit := clustercheck.Commit{Op: clustercheck.Op{Call: now}, Group: orderedGroup, Partition: partition, Offset: m.Offset + 1}
		returned[m.Partition] = now
		w.history.note(func(h *clustercheck.History) {
			h.CommitReads = append(h.CommitReads, asCommitted(read))
			h.Commits = append(h.Commits, commit)
		})
		return nil
	}
	return client.Consume(ctx, orderedGroup, []string{ordersTopic}, handle, weir.CommitEachRecord(), weir.SessionTimeout(memberSession))
}

// asCommitted takes a commit of 0 for none, since a group that joins may commit its start.
func asCommitted(read clustercheck.CommitRead) clustercheck.CommitRead {
	if read.Offset == 0 {
		read.Offset = clustercheck.NoOffset
	}
	return read
}

// A taskLog has the highest attempt at each offset that the shared group's worker was given.
type taskLog map[int64]int

// work is the only worker of the shared group.
func (w *clusterWorkload) work(ctx context.Context, client *weir.Client) error {
	handle := func(_ context.Context, m weir.Message) error {
		w.history.saw(m)
		w.tasks[m.Offset] = max(w.tasks[m.Offset], m.Attempt)
		return nil
	}
	return client.Consume(ctx, sharedGroup, []string{tasksTopic}, handle, weir.Shared(), weir.CommitEachRecord(),
		weir.Backoff(time.Millisecond, 10*time.Millisecond), weir.SessionTimeout(memberSession))
}

// checkAllDone must follow the worker's end.
func (l taskLog) checkAllDone(end int64) error {
	for offset := range end {
		if l[offset] == 0 {
			return fmt.Errorf("the shared group is past offset %d, which its worker never got", offset)
		}
	}
	return nil
}
