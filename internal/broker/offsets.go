package broker

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// offsets stores every group's commits in one ordinary log, always in sync mode.
//
// It has one writer, which takes all that is waiting, appends it as one batch,
// waits for the fsync, and only then changes the ledger. So the ledger never
// holds what the disk does not, commits apply in the order submitted, and a
// snapshot needs no lock: nothing else can be appended while it is.
type offsets struct {
	b   *Broker
	log *commitlog.Log

	snapshotBytes int64 // size of the last snapshot; the writer's own
	wake          chan struct{}
	stopped       chan struct{}

	mu     sync.Mutex // guards the rest; never held across I/O
	ledger Ledger
	queue  []change
	closed bool
}

// A change is stored whole or not at all. One with no entries only waits its turn.
type change struct {
	entries []Entry
	done    func(error)
}

// batchEntries is where the writer stops adding changes to a batch.
const batchEntries = 4096

// openOffsets comes after openTopics, because commits are checked against the logs.
func (b *Broker) openOffsets() error {
	log, err := b.openLog(b.path(OffsetsName), settings.Default())
	if err != nil {
		return err
	}
	o := &offsets{b: b, log: log, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	if err := o.replay(); err != nil {
		return errors.Join(err, log.Close())
	}
	o.ledger.DropTopics(func(id uint64) bool { return b.byID[id] == nil })
	b.offsets = o
	go o.writer()

	for _, t := range b.Topics() {
		for _, p := range t.Partitions() {
			var furthest int64
			for _, topics := range o.ledger.Groups {
				furthest = max(furthest, topics[t.ID][p.Index].Offset)
			}
			if err := b.withReserve(func() error { return p.ResumeAt(furthest) }); err != nil {
				return err
			}
			o.refreshFloor(p)
		}
	}
	return nil
}

// replay reads the whole log, which snapshots keep small. Damage has been
// reported by the log, and groups resume from their last readable commit.
func (o *offsets) replay() error {
	var buf []byte
	for offset, end := o.log.Range(); offset < end; {
		span, err := o.log.Read(offset, 1<<20)
		if d, ok := errors.AsType[commitlog.Damage](err); ok {
			offset = d.To
			continue
		}
		if err != nil {
			return err
		}
		buf, err = span.AppendTo(buf[:0])
		offset = span.To.Offset
		span.Close()
		for data := buf; len(data) > 0 && err == nil; {
			var batch record.Batch
			var entries []Entry
			if batch, data, err = record.Split(data); err == nil {
				entries, err = DecodeEntries(batch)
			}
			for _, e := range entries {
				o.ledger.Apply(e)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// submit queues a change. done, which must not block, is called once it and all
// before it are durable and in the ledger.
func (o *offsets) submit(entries []Entry, done func(error)) {
	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		done(errStopping)
		return
	}
	o.queue = append(o.queue, change{entries, done})
	select {
	case o.wake <- struct{}{}:
	default:
	}
	o.mu.Unlock()
}

func (o *offsets) writer() {
	defer close(o.stopped)
	for range o.wake {
		for changes, entries := o.take(); len(changes) > 0; changes, entries = o.take() {
			err := o.append(entries)
			if err == nil {
				o.apply(entries)
			}
			for _, c := range changes {
				if len(c.entries) == 0 {
					c.done(o.b.running())
				} else {
					c.done(err)
				}
			}
			if err == nil && len(entries) > 0 && o.log.Bytes() > int64(o.b.cfg.Limits.SnapshotBytes)+2*o.snapshotBytes {
				if err := o.snapshot(); err != nil {
					o.b.cfg.Logger.Warn("could not snapshot the offsets; will try again", "error", err)
				}
			}
		}
	}
}

func (o *offsets) take() (changes []change, entries []Entry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 && len(entries) < batchEntries {
		changes, entries = append(changes, o.queue[0]), append(entries, o.queue[0].entries...)
		o.queue[0], o.queue = change{}, o.queue[1:]
	}
	return changes, entries
}

func (o *offsets) append(entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	batch := EncodeEntries(entries)
	return o.b.withReserve(func() error {
		return await(context.Background(), func(done func(error)) {
			o.log.Append(batch, NoOldest, func(_ int64, err error) { done(err) })
		})
	})
}

func (o *offsets) apply(entries []Entry) {
	touched := map[uint64]bool{}
	o.mu.Lock()
	for _, e := range entries {
		if touched[e.Topic] = true; e.Kind == EntryDeleteGroup {
			for topic := range o.ledger.Groups[e.Group] {
				touched[topic] = true
			}
		}
		o.ledger.Apply(e)
	}
	o.mu.Unlock()
	for id := range touched {
		if t, err := o.b.TopicByID(id); err == nil && t.Settings().Rejects() {
			for _, p := range t.Partitions() { // a group's first commit holds back the others too
				o.refreshFloor(p)
			}
		}
	}
}

// snapshot restates the ledger in a new segment, and then drops those before it.
// A crash half way leaves entries that only repeat what came before them.
func (o *offsets) snapshot() error {
	if err := o.log.Roll(); err != nil {
		return err
	}
	_, start := o.log.Range()
	o.mu.Lock()
	entries := o.ledger.Snapshot()
	o.mu.Unlock()
	for chunk := range slices.Chunk(entries, batchEntries) {
		if err := o.append(chunk); err != nil {
			return err
		}
	}
	err := o.log.TrimTo(start)
	o.snapshotBytes = o.log.Bytes()
	return err
}

// close stores what is queued, and refuses more.
func (o *offsets) close() error {
	o.mu.Lock()
	o.closed = true
	close(o.wake)
	o.mu.Unlock()
	<-o.stopped
	return o.log.Close()
}

// forgetTopic waits its turn, behind any commit to the topic that is still queued.
func (o *offsets) forgetTopic(id uint64) {
	_ = await(context.Background(), func(done func(error)) { o.submit(nil, done) }) // fails only when stopping
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ledger.DropTopics(func(topic uint64) bool { return topic == id })
}

// slowest is the group that is furthest behind in a partition, of those that have read its topic.
func (o *offsets) slowest(p *Partition) (group string, offset int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.slowestLocked(p)
}

func (o *offsets) slowestLocked(p *Partition) (group string, offset int64) {
	for name, topics := range o.ledger.Groups {
		if commits := topics[p.Topic.ID]; commits != nil && (group == "" || commits[p.Index].Offset < offset) {
			group, offset = name, commits[p.Index].Offset
		}
	}
	return group, offset
}

// refreshFloor tells a partition that rejects when full how far all its groups have read.
func (o *offsets) refreshFloor(p *Partition) {
	if !p.Topic.Settings().Rejects() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	_, offset := o.slowestLocked(p)
	p.SetFloor(offset)
}

// Committed is a group's durable commit in a partition, if it has one.
func (b *Broker) Committed(group string, p *Partition) (Commit, bool) {
	b.offsets.mu.Lock()
	defer b.offsets.mu.Unlock()
	c, ok := b.offsets.ledger.Groups[group][p.Topic.ID][p.Index]
	return c, ok
}

// Snapshot restates every durable commit.
func (b *Broker) Snapshot() []Entry {
	b.offsets.mu.Lock()
	defer b.offsets.mu.Unlock()
	return b.offsets.ledger.Snapshot()
}

// Store makes entries durable, all or none, with no regard to any grant. With
// none it waits until the commits already submitted are.
func (b *Broker) Store(ctx context.Context, entries ...Entry) error {
	return await(ctx, func(done func(error)) { b.offsets.submit(entries, done) })
}
