package operations

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs"
)

// restored stops s, and starts a broker from the archive at the address listen.
func (s *site) restored(archive *bytes.Buffer, listen string) *site {
	dir := filepath.Join(s.TempDir(), "restored")
	_, err := backup.Restore(s.ctx, vfs.OS, dir, archive)
	s.must(err)
	report, err := offline.Verify(vfs.OS, dir)
	s.must(err)
	s.must(errors.Join(report.Err(), s.stop()))
	return embed(s.T, embedded.Config{Dir: dir, Listen: listen})
}

func (s *site) committed(group string) int64 {
	info, err := s.DescribeGroup(s.ctx, group)
	if errors.Is(err, weir.ErrUnknownGroup) || err == nil && len(info.Partitions) == 0 {
		return 0
	}
	s.must(err)
	return info.Partitions[0].Committed
}

func TestBackupUnderLoad(t *testing.T) {
	s := embed(t, embedded.Config{})
	topics := map[string][]weir.TopicSetting{
		"plain": {weir.SegmentBytes(64 << 10)}, "fast": {weir.Durability("fast")},
		"ring": {weir.Capacity(5000)}, "capped": {weir.RetentionBytes(500_000)},
	}
	running, stop := context.WithCancel(s.ctx)
	defer stop()
	var load errgroup.Group
	acknowledged := map[string]*atomic.Int64{}
	for topic, settings := range topics {
		s.create(topic, settings...)
		count := new(atomic.Int64)
		acknowledged[topic] = count
		load.Go(func() error {
			for running.Err() == nil && count.Load() < 200_000 {
				if _, err := s.Produce(s.ctx, topic, numbered(count.Load(), 50, 100)...); err != nil {
					return err
				}
				count.Add(50)
			}
			return nil
		})
		load.Go(func() error { // each topic has a group of its name
			return s.Consume(running, topic, []string{topic}, func(context.Context, weir.Message) error { return nil }, weir.BatchSize(70))
		})
	}
	records, commits := map[string]int64{}, map[string]int64{}
	for topic := range topics {
		s.eventually("the load got going", func() bool { return s.committed(topic) > 10_000 })
	}
	for topic := range topics {
		records[topic], commits[topic] = acknowledged[topic].Load(), s.committed(topic)
	}
	var archive bytes.Buffer
	err := s.Backup(s.ctx, &archive)
	stop()
	s.must(errors.Join(err, load.Wait()))

	s = s.restored(&archive, "")
	for topic := range topics {
		start, end := s.extent(topic)
		commit := s.committed(topic)
		if end < records[topic] || commit < commits[topic] || commit > end {
			t.Errorf("%s: end %d and commit %d; before the backup, %d and %d", topic, end, commit, records[topic], commits[topic])
		}
		s.holds(topic, start, end)
		s.produce(topic, end, 1, 100)
		start, _ = s.extent(topic)
		next := max(start, commit)
		s.must(s.Consume(s.ctx, topic, []string{topic}, func(_ context.Context, m weir.Message) error {
			next++
			if number(m) != next-1 {
				return weir.Stop(fmt.Errorf("%s: got record %d, want %d", topic, number(m), next-1))
			}
			return nil
		}, weir.UntilEnd()))
		if next != end+1 {
			t.Errorf("%s: the group stopped at %d of %d", topic, next, end+1)
		}
	}
}

// The reader is at offset 20 when the log goes back to 10. Were it to go on
// from there, it would never see the next ten records.
func TestRunningReaderIsToldOfARestore(t *testing.T) {
	s := embed(t, embedded.Config{})
	s.produce("t", 0, 10, 10)
	var archive bytes.Buffer
	s.must(s.Backup(s.ctx, &archive))
	s.produce("t", 10, 10, 10)
	for m, err := range s.Read(s.ctx, "t") {
		switch {
		case errors.Is(err, weir.ErrUnknownTopic):
			return
		case err != nil || m.Offset > 19:
			t.Fatalf("got offset %d, %v", m.Offset, err)
		case m.Offset == 19:
			s.restored(&archive, s.addr).produce("t", 100, 20, 10)
		}
	}
	t.Error("the reader ended without an error")
}
