package crash

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/proc"
)

// readLogs asks a broker that no one is writing to for all that it holds. Damage ends
// the reading of its partition alone, so that the checker still learns what is missing.
func readLogs(ctx context.Context, client *weir.Client, partitions int, onDamage func(error)) ([]check.Log, error) {
	records := make([][]check.Record, partitions)
	for i := range records {
		var err error
		records[i], err = readPartition(ctx, client, i)
		if errors.Is(err, weir.ErrDamaged) {
			onDamage(err)
		} else if err != nil {
			return nil, err
		}
	}
	// After the read, as retention may have moved the starts during it.
	_, described, err := client.DescribeTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	if len(described) != partitions {
		return nil, fmt.Errorf("the topic had %d partitions and now has %d", partitions, len(described))
	}
	committed, err := commits(ctx, client, partitions)
	if err != nil {
		return nil, err
	}
	logs := make([]check.Log, partitions)
	for i, p := range described {
		retained := slices.DeleteFunc(records[i], func(r check.Record) bool { return r.Offset < p.Start })
		logs[i] = check.Log{Start: p.Start, End: p.End, Bytes: p.Bytes, Committed: committed[i], Records: retained}
	}
	return logs, nil
}

// readPartition returns a partition's records. With an error, it returns those that came before it.
func readPartition(ctx context.Context, client *weir.Client, partition int) (records []check.Record, err error) {
	expiring := weir.OnGap(func(weir.Gap) error { return nil }) // a gap that is not retention shows as missing records
	for m, err := range client.Read(ctx, topic, weir.Partition(partition), weir.UntilEnd(), expiring) {
		if err != nil {
			return records, err
		}
		id, sum := proc.Identify(m.Key, m.Value)
		records = append(records, check.Record{Partition: m.Partition, Offset: m.Offset, ID: id, Sum: sum})
	}
	return records, nil
}

// commits returns the group's position in each partition, or -1 where it has none.
func commits(ctx context.Context, client *weir.Client, partitions int) ([]int64, error) {
	info, err := client.DescribeGroup(ctx, group)
	committed := slices.Repeat([]int64{-1}, partitions)
	for _, p := range info.Partitions {
		committed[p.Partition] = p.Committed
	}
	return committed, err
}

// awaitGroup waits until the group has committed all that the topic holds. On a busy
// machine that may take any time, so its patience begins again whenever the group gets further.
func awaitGroup(ctx context.Context, client *weir.Client, onProgress func()) error {
	_, partitions, err := client.DescribeTopic(ctx, topic)
	if err != nil {
		return err
	}
	for least := int64(math.MaxInt64); least > 0; onProgress() {
		err := poll(ctx, "the group to reach the end", func() (bool, error) {
			committed, err := commits(ctx, client, len(partitions))
			var lag int64
			for _, p := range partitions {
				lag += max(0, p.End-committed[p.Partition])
			}
			further := lag < least
			least = min(least, lag)
			return further, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
