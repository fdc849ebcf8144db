package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/crash/proc"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs"
)

var internalLogs = []string{datadir.OffsetsName, datadir.QueuesName, datadir.ScheduledName}

// stopAndRead waits until every node has applied the whole log, stops them all, and reads their files.
func (t *testbed) stopAndRead(ctx context.Context) (replicas []clustercheck.Replica, err error) {
	if _, _, err := t.awaitLeader(ctx, true); err != nil {
		return nil, err
	}
	if err := t.awaitApplied(ctx, "last"); err != nil {
		return nil, err
	}
	t.say("stopping every node")
	var stopping errgroup.Group
	for _, n := range t.nodes {
		stopping.Go(n.stop)
	}
	if err := stopping.Wait(); err != nil {
		return nil, err
	}
	for _, n := range t.nodes {
		partitions, err := readReplica(n.data())
		if err := errors.Join(err, proc.Verify(t.weir, n.data())); err != nil {
			return nil, fmt.Errorf("node %s: %w", n.name, err)
		}
		replicas = append(replicas, clustercheck.Replica{Name: n.name, Partitions: partitions})
	}
	trimInternalLogs(replicas)
	return replicas, nil
}

// readReplica reads a stopped node's segments.
func readReplica(data string) (map[clustercheck.Partition]clustercheck.Contents, error) {
	partitions := map[clustercheck.Partition]clustercheck.Contents{}
	for _, name := range internalLogs {
		contents, err := readLog(filepath.Join(data, name), 0)
		if err != nil {
			return nil, err
		}
		partitions[partitionOf(name, 0)] = contents
	}
	dirs, err := filepath.Glob(filepath.Join(data, datadir.TopicsName, "*.topic"))
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		_, name, _, _ := datadir.ParseTopicDir(filepath.Base(dir))
		settings, err := datadir.ReadSettings(vfs.OS, dir)
		if err != nil {
			return nil, err
		}
		for index := range int(settings.Partitions) {
			contents, err := readLog(datadir.PartitionPath(dir, index), settings.Capacity)
			if err != nil {
				return nil, err
			}
			partitions[clustercheck.Partition{Topic: name, Life: uint64(settings.RetentionBytes), Index: index}] = contents
		}
	}
	return partitions, nil
}

// readLog reads one partition. A ring's start is not stored, but follows from its end and its capacity.
func readLog(dir string, capacity int64) (contents clustercheck.Contents, err error) {
	checkpoint, err := commitlog.ReadCheckpoint(vfs.OS, dir)
	if err != nil {
		return contents, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return contents, err
	}
	values, first := map[int64]string{}, int64(math.MaxInt64)
	for _, file := range files {
		base, isSegment := commitlog.SegmentBase(file.Name())
		if !isSegment {
			continue
		}
		first, contents.End = min(first, base), max(contents.End, base)
		if err := readSegment(filepath.Join(dir, file.Name()), values); err != nil {
			return contents, err
		}
	}
	offsets := slices.Sorted(maps.Keys(values))
	if len(offsets) > 0 {
		contents.End = max(contents.End, offsets[len(offsets)-1]+1)
	}
	contents.Start = max(checkpoint.Start, first)
	if capacity > 0 {
		contents.Start = max(contents.Start, contents.End-capacity)
	}
	for _, offset := range offsets {
		if offset >= contents.Start {
			contents.Values = append(contents.Values, values[offset])
		}
	}
	return contents, nil
}

// readSegment adds each record's value. In an internal log, the first offset of a batch
// gets the text of all its entries. The checker finds what a gap or bad bytes leave out.
func readSegment(path string, values map[int64]string) error {
	var batch int64
	return offline.Dump(vfs.OS, path, true, func(item offline.Item) error {
		fields := map[string]any{}
		for _, f := range item.Fields {
			fields[f.Name] = f.Value
		}
		switch item.Kind {
		case "segment", "block", "gap", "bad", "zeros":
		case "batch":
			batch = fields["offset"].(int64)
			for i := range fields["count"].(int64) {
				values[batch+i] = ""
			}
		case "record":
			values[fields["offset"].(int64)] = string(fields["value"].([]byte))
		default:
			values[batch] += fmt.Sprint(item)
		}
		return nil
	})
}

// trimInternalLogs keeps the offsets that all replicas have. A leader may write to
// its own logs at any time, even while the nodes stop.
func trimInternalLogs(replicas []clustercheck.Replica) {
	for _, name := range internalLogs {
		log := partitionOf(name, 0)
		start, end := int64(0), int64(math.MaxInt64)
		for _, r := range replicas {
			start, end = max(start, r.Partitions[log].Start), min(end, r.Partitions[log].End)
		}
		for _, r := range replicas {
			c := r.Partitions[log]
			if whole := int64(len(c.Values)) == c.End-c.Start; whole && start <= end {
				r.Partitions[log] = clustercheck.Contents{Start: start, End: end, Values: c.Values[start-c.Start : end-c.Start]}
			}
		}
	}
}
