package commitlog

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	dir   = "/p"
	today = 1_800_000_000_000
)

type fakeClock struct{ wall, mono atomic.Int64 }

func (c *fakeClock) Wall() int64         { return c.wall.Load() }
func (c *fakeClock) Mono() time.Duration { return time.Duration(c.mono.Load()) }

func (c *fakeClock) pass(d time.Duration) {
	c.wall.Add(d.Milliseconds())
	c.mono.Add(int64(d))
}

// rig is a log on a simulated disk. The record at offset n has the value value(n).
type rig struct {
	*Log
	t       testing.TB
	disk    *simfs.FS
	clock   *fakeClock
	syncs   atomic.Int64
	failure atomic.Pointer[error]
	closed  bool
}

func newRig(t testing.TB, changes ...settings.Value) *rig {
	t.Helper()
	s, err := settings.Default().With(changes...)
	check(t, err)
	disk, clock := simfs.New(), &fakeClock{}
	clock.wall.Store(today)
	check(t, Create(disk, dir))
	check(t, CreateJournal(disk, dir+".journal"))
	check(t, disk.SyncDir("/"))
	return openRig(t, disk, clock, s)
}

func openRig(t testing.TB, disk *simfs.FS, clock *fakeClock, s settings.Topic) *rig {
	t.Helper()
	r := &rig{t: t, disk: disk, clock: clock}
	var err error
	r.Log, err = openAlone(&Env{
		FS: disk, Logger: slog.New(slog.DiscardHandler), Clock: clock, UnsyncedBytes: 1 << 20,
		OnSync: func(time.Duration) { r.syncs.Add(1) }, OnFail: func(err error) { r.failure.Store(&err) },
	}, dir, s)
	check(t, err)
	t.Cleanup(func() { r.stop() })
	return r
}

// openAlone opens the one log of a broker. Its journal is in a directory beside it, and stays empty.
func openAlone(env *Env, dir string, s settings.Topic) (*Log, error) {
	scheduler, err := NewScheduler(env, dir+".journal")
	if err != nil {
		return nil, err
	}
	return scheduler.Open(LogID{}, dir, s)
}

// closeAlone undoes openAlone.
func closeAlone(l *Log) error { return errors.Join(l.Close(), l.scheduler.Close()) }

// awaitTurn waits until the log's turn with the scheduler has ended.
func (l *Log) awaitTurn() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.scheduled {
		l.drained.Wait()
	}
}

// stop closes the log cleanly, and returns its disk.
func (r *rig) stop() *simfs.FS {
	if !r.closed {
		r.closed = true
		if err := closeAlone(r.Log); err != nil && r.failure.Load() == nil {
			r.t.Errorf("close: %v", err)
		}
		if n := r.disk.OpenFiles(); n != 0 {
			r.t.Errorf("%d files left open", n)
		}
	}
	return r.disk
}

func (r *rig) reopen(disk *simfs.FS) *rig {
	r.t.Helper()
	return openRig(r.t, disk, r.clock, r.settings)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func set(name string, value int64) settings.Value { return settings.Value{Name: name, Value: value} }

func value(offset int64) []byte { return fmt.Appendf(nil, "%0100d", offset) }

func batch(producer uint64, sequence uint32, first int64, count int) record.Batch {
	b := record.Begin(nil)
	for i := range int64(count) {
		b = b.Append(&record.Record{Value: value(first + i)})
	}
	b.Seal(producer, sequence, count)
	return b
}

type ack struct {
	offset int64
	err    error
}

func (r *rig) start(b record.Batch, oldest int64) chan ack {
	acked := make(chan ack, 1)
	r.Append(b, oldest, func(offset int64, err error) { acked <- ack{offset, err} })
	return acked
}

func (r *rig) wait(acked chan ack) ack {
	r.t.Helper()
	select {
	case a := <-acked:
		return a
	case <-time.After(30 * time.Second):
		r.t.Fatal("no acknowledgement")
		return ack{}
	}
}

// fill appends batches of size records each, and waits for every acknowledgement.
func (r *rig) fill(batches, size int) {
	r.t.Helper()
	for range batches {
		r.mu.Lock()
		next := r.next.Offset
		r.mu.Unlock()
		if a := r.wait(r.start(batch(0, 0, next, size), NoOldest)); a != (ack{next, nil}) {
			r.t.Fatalf("append at %d: %+v", next, a)
		}
	}
}

// read checks the records that one Read returns, and gives the offset after them.
func (r *rig) read(offset, maxBytes int64) (int64, error) {
	r.t.Helper()
	span, err := r.Read(offset, maxBytes)
	if span == nil {
		return offset, err
	}
	defer span.Close()
	data, err := span.AppendTo(nil)
	check(r.t, err)
	next := span.From.Offset
	if first := record.Batch(data); first.Offset() != next || offset < next || offset >= first.End() {
		r.t.Fatalf("asked for %d, and the first batch has %d to %d", offset, first.Offset(), first.End())
	}
	for len(data) > 0 {
		var b record.Batch
		b, data, err = record.Split(data)
		check(r.t, err)
		records := b.Records()
		for rec := (record.Record{}); records.Next(&rec); next++ {
			if !slices.Equal(rec.Value, value(next)) {
				r.t.Fatalf("offset %d holds %s", next, rec.Value)
			}
		}
	}
	return next, nil
}

// holds checks that the log has exactly these offsets, all intact.
func (r *rig) holds(start, end int64) {
	r.t.Helper()
	if s, e := r.Range(); s != start || e != end {
		r.t.Fatalf("the log has %d to %d, want %d to %d", s, e, start, end)
	}
	for offset := start; offset < end; {
		next, err := r.read(offset, 1<<20)
		check(r.t, err)
		if next == offset {
			r.t.Fatalf("nothing at %d", offset)
		}
		offset = next
	}
	if d := r.Damage(); len(d) > 0 {
		r.t.Fatalf("damage: %v", d)
	}
}

func overwrite(t testing.TB, disk *simfs.FS, path string, pos int64, data []byte) {
	t.Helper()
	f, err := disk.Edit(path)
	check(t, err)
	_, err = f.WriteAt(data, pos)
	check(t, err)
	check(t, f.Sync())
	check(t, f.Close())
}

// position is where the nth batch of a segment lies, if each has size records.
func position(n, size int64) int64 { return SegmentHeaderSize + n*(record.HeaderSize+101*size) }
