package broker

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bench is a broker on a simulated disk.
type bench struct {
	*Broker
	t    *testing.T
	disk *simfs.FS
}

func benchConfig(disk *simfs.FS) Config {
	return Config{
		Dir: "/data", FS: disk, Logger: slog.New(slog.DiscardHandler),
		Limits: limits.Limits{MinFree: 8 << 10, ReserveBytes: 8 << 10, SnapshotBytes: 4 << 10, Partitions: 20, Groups: 3},
	}
}

func newBench(t *testing.T, disk *simfs.FS) *bench {
	t.Helper()
	return openBench(t, benchConfig(disk), disk)
}

func openBench(t *testing.T, cfg Config, disk *simfs.FS) *bench {
	t.Helper()
	b, err := Open(cfg)
	succeeds(t, err)
	t.Cleanup(func() { succeeds(t, b.Close()) })
	return &bench{b, t, disk}
}

func (b *bench) afterPowerCut() *bench { return newBench(b.t, b.disk.PowerCut(0)) }

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, code errcode.Code, err error) {
	t.Helper()
	if !errcode.Is(err, code) {
		t.Fatalf("got %v, want %v", err, code)
	}
}

func setting(name string, value int64) settings.Value {
	return settings.Value{Name: name, Value: value}
}

// topic makes a topic with ten records in each partition.
func (b *bench) topic(name string, partitions int64, more ...settings.Value) []*Partition {
	b.t.Helper()
	t, err := b.CreateTopic(name, append(more, setting(settings.Partitions, partitions))...)
	succeeds(b.t, err)
	for _, p := range t.Partitions() {
		succeeds(b.t, b.send(p, 10))
	}
	return t.Partitions()
}

func (b *bench) send(p *Partition, count int) error {
	batch := record.Begin(nil)
	for range count {
		batch = batch.Append(&record.Record{Value: make([]byte, 100)})
	}
	batch.Seal(0, 0, count)
	return await(b.t.Context(), func(done func(error)) {
		b.Produce(p, batch, NoOldest, func(_ int64, err error) { done(err) })
	})
}

func (b *bench) join(group string, topics ...string) *Member {
	b.t.Helper()
	m, err := b.Join(MemberSpec{Group: group, Topics: topics, Session: time.Hour})
	succeeds(b.t, err)
	return m
}

func (b *bench) grants(m *Member) []Grant {
	b.t.Helper()
	grants, err := m.Assignment(b.t.Context(), settings.Position{})
	succeeds(b.t, err)
	return grants
}

func startCommit(m *Member, g Grant, offset int64) chan error {
	result := make(chan error, 1)
	m.Commit([]Progress{{g.Partition, g.ID, ledger.Commit{Offset: offset}}}, func(errs []error) { result <- errs[0] })
	return result
}

// committed is a group's commit in partition 0 of a topic, or -1.
func (b *bench) committed(group, topic string) int64 {
	b.t.Helper()
	t, err := b.Topic(topic)
	succeeds(b.t, err)
	if c, ok := b.Committed(group, t.Partitions()[0]); ok {
		return c.Offset
	}
	return -1
}

// bytesUnder adds up the sizes of the files in a directory that have this suffix.
func (b *bench) bytesUnder(dir, suffix string) (total int64) {
	b.t.Helper()
	for _, path := range b.disk.Files(dir) {
		if strings.HasSuffix(path, suffix) {
			size, err := b.disk.Size(path)
			succeeds(b.t, err)
			total += size
		}
	}
	if total == 0 {
		b.t.Fatalf("%s has no such file", dir)
	}
	return total
}
