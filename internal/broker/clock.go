package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// A running broker measures ages and backoffs in elapsed time. After a restart, the broker has
// only the dates on the disk. So a running broker watches its clock, and corrects the stored
// dates:
//
//	the date is set          it stores the true date of each segment, and the backoffs again
//	the date is behind       before 2020, or before a record's stamp: it stores that all from
//	                         here on is undated, which the next broker ages from its own start
//
// Package schedule does the same for delays, in its own log.

// A clockWatch is what the broker knows of its clock.
type clockWatch struct {
	dates atomic.Pointer[datadir.Dates] // replaced, and never changed

	mu       sync.Mutex    // guards the rest; held across I/O, and taken before any other lock
	skew     time.Duration // the date minus the monotonic time, as of the last step
	lookedAt time.Duration // monotonic
	unsaved  bool          // dates differs from the file
	failure  error         // the error of a failed sync of the file; Close reports it, as the broker may have been stopping already
	// startedBehind holds until the date is set forward. A clock that only runs on past the
	// newest stamp has not been put right.
	startedBehind bool
}

// Dates returns the broker's corrections to the ages that its records' stamps give. The caller
// must not change the result.
func (st *Storage) Dates() *datadir.Dates { return st.clock.dates.Load() }

// readDates must be called before any log is opened.
func (st *Storage) readDates() error {
	dates, err := datadir.ReadDates(st.cfg.FS, st.cfg.Dir)
	if errors.Is(err, envelope.ErrDamaged) {
		st.cfg.Logger.Warn("a file is bad, and will be written again; every record's age counts from this start", "file", datadir.DatesName)
		dates, err = &datadir.Dates{Behind: true}, nil
		st.clock.unsaved = true
	}
	if err != nil {
		return fmt.Errorf("%s: %w", datadir.DatesName, err)
	}
	st.clock.dates.Store(dates)
	st.clock.look(st.cfg.Clock)
	return nil
}

// startClockWatch must be called after every log is open, and before anything is appended to a topic.
func (b *Broker) startClockWatch() error {
	c := &b.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startedBehind = (c.skew + b.cfg.Clock.Mono()).Milliseconds() < b.earliestToday() // by the clock that the logs were opened under
	if c.startedBehind {
		b.warnBehind()
		b.doubtDates(b.cfg.Clock.Mono())
	} else if c.dates.Load().Behind {
		b.redate()
	}
	return b.saveDates()
}

// watchClock is called once a second, and as the broker stops.
func (b *Broker) watchClock() {
	c := &b.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.Err() != nil {
		return
	}
	since, doubted := c.lookedAt, c.dates.Load().Behind
	step := c.look(b.cfg.Clock)
	if step != 0 {
		b.cfg.Logger.Info("the date has been set, which ages nothing", "by", step.Round(time.Second))
	}
	switch {
	case step == 0 && !doubted:
	case b.dateIsBehind():
		if !doubted {
			b.warnBehind()
			b.doubtDates(since)
		}
	case step > 0 || !c.startedBehind:
		b.redateQueues(c.skew)
		b.redate()
	}
	if err := b.saveDates(); err != nil {
		c.failure = err
		b.stop(err)
	}
}

func (c *clockWatch) err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

// look reads the clock, and returns how far the date has jumped against elapsed time, or 0 if it has not jumped.
func (c *clockWatch) look(clock commitlog.Clock) (step time.Duration) {
	const slack = commitlog.DateSlack * time.Millisecond
	var skew time.Duration
	for range 100 { // a pause between reading the two clocks would look like a step
		c.lookedAt = clock.Mono()
		skew = time.Duration(clock.Wall())*time.Millisecond - c.lookedAt
		if clock.Mono()-c.lookedAt < slack/10 {
			break
		}
	}
	step = skew - c.skew
	if step.Abs() <= slack {
		return 0
	}
	c.skew = skew
	return step
}

// newestStamp finds the partition with the latest stamp. If there are no records, the partition is nil.
func (b *Broker) newestStamp() (in *Partition, stamp int64) {
	for _, t := range b.Topics() {
		for _, p := range t.Partitions() {
			if last := p.LastStamp(); last > stamp {
				in, stamp = p, last
			}
		}
	}
	return in, stamp
}

// earliestToday is the earliest that the true date can be.
func (b *Broker) earliestToday() int64 {
	_, stamp := b.newestStamp()
	return max(commitlog.EarliestDate, stamp-commitlog.DateSlack)
}

func (b *Broker) dateIsBehind() bool { return b.earliestToday() > b.cfg.Clock.Wall() }

func (b *Broker) warnBehind() {
	fields := []any{"date", time.UnixMilli(b.cfg.Clock.Wall()).UTC()}
	if p, stamp := b.newestStamp(); p != nil {
		fields = append(fields, "newest_record", time.UnixMilli(stamp).UTC(), "topic", p.Topic.Name)
	}
	b.cfg.Logger.Warn("the clock is unset or behind; until it is set, records may expire late, and not early", fields...)
}

// doubtDates marks as undated every record appended from a moment of elapsed time on. It does
// nothing if the clock is already known to be behind.
func (b *Broker) doubtDates(since time.Duration) {
	old := b.Dates()
	if old.Behind {
		return
	}
	dates := &datadir.Dates{Behind: true, Logs: maps.Clone(old.Logs)}
	b.eachPartition(func(id commitlog.LogID, p *Partition) {
		dates.Logs[id] = append(slices.Clip(old.Logs[id]), p.Undated(since))
	})
	b.clock.dates.Store(dates)
	b.clock.unsaved = true
}

// redate takes the current date as true, and works out each record's date from the current date
// and the record's age.
func (b *Broker) redate() {
	c := &b.clock
	old, dates := c.dates.Load(), datadir.NewDates()
	damaged := map[uint64]bool{}
	for _, t := range b.Topics() {
		damaged[t.ID] = t.Damage != nil
	}
	for id, kept := range old.Logs {
		if !damaged[id.Topic] { // a damaged topic has no open log to ask
			continue
		}
		for _, dated := range kept {
			dated.Date = cmp.Or(dated.Date, b.cfg.Clock.Wall())
			dates.Logs[id] = append(dates.Logs[id], dated)
		}
	}
	b.eachPartition(func(id commitlog.LogID, p *Partition) {
		if c.startedBehind {
			p.TrustDate()
		}
		if dated := p.Dates(); len(dated) > 0 {
			dates.Logs[id] = dated
		}
	})
	c.dates.Store(dates)
	c.startedBehind, c.unsaved = false, true
}

func (b *Broker) eachPartition(visit func(commitlog.LogID, *Partition)) {
	for _, t := range b.Topics() {
		for _, p := range t.Partitions() {
			visit(commitlog.LogID{Topic: t.ID, Partition: p.Index}, p)
		}
	}
}

// saveDates writes the file of dates if it is out of date. It returns an error only if the disk
// is left in doubt. After any other error, the next check of the clock tries again.
func (b *Broker) saveDates() (err error) {
	c := &b.clock
	if !c.unsaved {
		return nil
	}
	dates := c.dates.Load()
	if !dates.Behind { // the next start will trust the backoffs' dates too
		err = b.SyncQueues(context.Background())
	}
	if err == nil {
		write := func() error { return datadir.WriteDates(b.cfg.FS, b.cfg.Dir, dates) }
		err = b.logs.InSlot(func() error { return b.reserve.Spend(write) })
	}
	c.unsaved = err != nil
	if err != nil && !errors.Is(err, vfs.ErrUnsure) {
		b.cfg.Logger.Warn("could not store what is known of the clock; will try again", "error", err)
		return nil
	}
	return err
}
