package sim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// A crowded broker shares a small real disk with another program, and has a simulated clock.
type crowded struct {
	*broker.Broker
	t     *testing.T
	dir   string // the disk's root
	clock clock
}

func newCrowded(t *testing.T, kind powercut.FileSystem, size int64) *crowded {
	t.Helper()
	if err := kind.Available(); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs a small real disk: %v", err)
	}
	disk, err := kind.New(size)
	check(t, err)
	t.Cleanup(func() { check(t, disk.Close()) })
	c := &crowded{t: t, dir: disk.Dir()}
	c.start()
	t.Cleanup(func() { check(t, errors.Join(c.Err(), c.Close())) })
	return c
}

func (c *crowded) start() {
	c.t.Helper()
	b, err := broker.Open(broker.Config{Dir: filepath.Join(c.dir, "data"), Clock: &c.clock, Logger: quiet, Limits: limits.Limits{MinFree: 1 << 20}})
	check(c.t, err)
	c.Broker = b
}

var keptAnHour = settings.Value{Name: settings.RetentionMs, Value: time.Hour.Milliseconds()}

// topic makes a topic with a record of this size in each partition.
func (c *crowded) topic(name string, partitions int64, size int, more ...settings.Value) []*broker.Partition {
	c.t.Helper()
	made, err := c.CreateTopic(name, append(more, settings.Value{Name: settings.Partitions, Value: partitions})...)
	check(c.t, err)
	for _, p := range made.Partitions() {
		check(c.t, c.produce(p, size))
	}
	return made.Partitions()
}

func (c *crowded) produce(p *broker.Partition, size int) error {
	batch := record.Begin(nil).Append(&record.Record{Value: make([]byte, size)})
	batch.Seal(0, 0, 1)
	result := make(chan error, 1)
	c.Produce(p, batch, broker.NoOldest, func(_ int64, err error) { result <- err })
	return <-result
}

// fill has the other program write until not one more block fits.
func (c *crowded) fill() {
	c.t.Helper()
	other, err := os.OpenFile(filepath.Join(c.dir, "other"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(c.t, err)
	for _, size := range []int{1 << 20, 4096, 4096} { // a sync may bring room to light
		for block := make([]byte, size); err == nil; {
			_, err = other.Write(block)
		}
		if !vfs.IsFull(err) {
			c.t.Fatal(err)
		}
		err = other.Sync()
	}
	check(c.t, errors.Join(err, other.Close()))
}

// expire lets an hour pass, after which the partitions must be empty.
func (c *crowded) expire(partitions []*broker.Partition) {
	c.t.Helper()
	for range 2 {
		c.clock.Add(int64(30 * time.Minute))
		c.Retain()
	}
	for _, p := range partitions {
		if start, end := p.Range(); start != end || p.Bytes() != commitlog.SegmentHeaderSize {
			c.t.Fatalf("partition %d has %d to %d, in %d bytes", p.Index, start, end, p.Bytes())
		}
	}
}

func TestRealBtrfsIsFilledByAnotherProgram(t *testing.T) {
	c := newCrowded(t, powercut.Btrfs, 128<<20)
	expiring := c.topic("expiring", 4, 900<<10, keptAnHour)
	c.topic("deleted", 2, 100<<10)
	more := c.topic("more", 1, 900<<10, settings.Value{Name: settings.RetentionMs, Value: 2 * time.Hour.Milliseconds()})
	c.fill()
	check(t, c.Store(t.Context(), ledger.Entry{Kind: ledger.EntryCommit, Group: "g", Topic: more[0].Topic.ID}))
	for _, partitions := range [][]*broker.Partition{expiring, more} {
		c.fill() // the other program takes all that has been freed
		c.expire(partitions)
	}
	c.fill()
	check(t, c.DeleteTopic("deleted"))
	check(t, errors.Join(c.Err(), c.Close()))
	c.start()
	if topics := c.Topics(); len(topics) != 2 || len(c.Damage()) > 0 {
		t.Errorf("there are %d topics, and the damage is %v", len(topics), c.Damage())
	}
}

func TestRealExt4IsFullUnderManyGroups(t *testing.T) {
	c := newCrowded(t, powercut.Ext4, 32<<20)
	partitions := c.topic("t", 100, 100, keptAnHour)
	group := func(i int) string { return fmt.Sprintf("a-group-with-a-usual-name-%d", i) }
	commitAll := func() {
		var entries []ledger.Entry
		for i := range 100 {
			for _, p := range partitions {
				entries = append(entries, ledger.Entry{Kind: ledger.EntryCommit, Group: group(i), Topic: p.Topic.ID, Partition: p.Index})
			}
			if i%10 == 9 { // as when ten groups share an fsync
				check(t, c.Store(t.Context(), entries...))
				entries = nil
			}
		}
	}
	commitAll()
	c.Retain()
	c.fill()
	for range 4 { // which takes the log through two snapshots
		commitAll()
	}
	check(t, c.DeleteGroup(t.Context(), group(0)))
	c.fill()
	c.expire(partitions)
}

func TestRealExt4HasTooFewInodesForAChange(t *testing.T) {
	c := newCrowded(t, powercut.Ext4, 16<<20)
	c.topic("t", 1, 100)
	// takeInodes makes up to n files, and counts them.
	takeInodes := func(prefix string, n int) (made int) {
		for made < n && os.WriteFile(filepath.Join(c.dir, prefix+strconv.Itoa(made)), nil, 0o600) == nil {
			made++
		}
		return made
	}
	const spare = 20
	takeInodes("other", 1<<20)
	for i := range spare {
		check(t, os.Remove(filepath.Join(c.dir, "other"+strconv.Itoa(i))))
	}
	many := settings.Value{Name: settings.Partitions, Value: 1000}
	_, growErr := c.AlterTopic("t", many)
	_, createErr := c.CreateTopic("new", many)
	if left := takeInodes("left", 2*spare); left != spare || !errcode.Is(growErr, errcode.DiskFull) || !errcode.Is(createErr, errcode.DiskFull) {
		t.Errorf("%d of %d inodes are left, after %v and %v", left, spare, growErr, createErr)
	}
}
