package broker

import (
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/schedule"
)

type (
	// When says when scheduled records are due: after a delay, or at a date.
	When = schedule.When
	// ScheduledRecord is a record that waits to be appended to its topic.
	ScheduledRecord = schedule.Record
	// ScheduledPosition is a scheduled record's due time and id, which give its order.
	ScheduledPosition = schedule.Position
)

// AnyPartition leaves a scheduled record's partition to be chosen by its key.
const AnyPartition = schedule.AnyPartition

// openScheduled must be called after openTopics, because it skips the records of deleted topics.
func (b *Broker) openScheduled() error {
	log, err := b.internalLog(datadir.ScheduledName)
	if err != nil {
		return err
	}
	b.scheduled, err = schedule.Open(log, schedule.Config{
		Logger: b.cfg.Logger, Clock: b.cfg.Clock, EarliestToday: b.earliestToday(), Limits: b.cfg.Limits,
		WithRoom: b.reserve.SpendOnEntries, ShortOfRoom: b.reserve.IsSpent,
		Running: b.running, Exists: b.topicExists, Append: b.appendScheduled,
	})
	return err
}

func (b *Broker) topicExists(id uint64) bool {
	_, err := b.TopicByID(id)
	return err == nil
}

// Schedule checks a batch, and stores a copy of all its records or of none, to be appended
// to t when they are due. partitions is empty, or has a partition or AnyPartition for each
// record. done, which must not block, is called once the records are on the disk. Their ids
// count up from firstID. Schedule itself blocks only while the disk is behind.
func (b *Broker) Schedule(t *Topic, when When, batch []byte, partitions []int32, done func(firstID int64, err error)) {
	r := schedule.Request{Topic: t.ID, When: when, Batch: batch, Partitions: partitions}
	if err := b.checkSchedule(t, r); err != nil {
		done(0, err)
		return
	}
	b.scheduled.Submit(r, func(firstID int64, err error) {
		b.noteWrite(err)
		done(firstID, err)
	})
}

func (b *Broker) checkSchedule(t *Topic, r schedule.Request) error {
	if err := b.checkBatch(r.Batch); err != nil {
		return err
	}
	if named := int64(len(r.Partitions)); named != 0 && named != r.Batch.Count() {
		return errcode.New(errcode.Malformed, "%d partitions are named for %d records", named, r.Batch.Count())
	}
	for _, index := range r.Partitions {
		if index == AnyPartition {
			continue
		}
		if _, err := t.Partition(index); err != nil {
			return err
		}
	}
	return b.claimSpace(int(r.Size()))
}

// Scheduled lists the records that wait for t, in the order in which t will get them. after is
// zero at first, and then the position of the last record that was listed. It returns up to limit
// records and about maxBytes of them, and none at the end.
func (b *Broker) Scheduled(t *Topic, after ScheduledPosition, limit int, maxBytes int64) ([]ScheduledRecord, error) {
	return b.scheduled.List(t.ID, after, limit, maxBytes)
}

// ScheduledCount is how many records wait for t. It does not touch the disk.
func (b *Broker) ScheduledCount(t *Topic) int { return b.scheduled.Count(t.ID) }

// CancelScheduled durably withdraws a record. It reports false if t has no such record
// waiting: the record has been appended or cancelled, or never was scheduled.
func (b *Broker) CancelScheduled(t *Topic, id int64) (bool, error) {
	return b.scheduled.Cancel(t.ID, id)
}

// AppendDue appends the scheduled records that are due now, as the broker does by itself, and
// compacts their log if need be. Records whose topic is full go on waiting. A delay is rounded
// up, so a record is due 1 ms after its delay ends.
func (b *Broker) AppendDue() error { return b.scheduled.AppendDue() }

// A dueBatch is the due records that go to one partition in one round.
type dueBatch struct {
	batch  record.Batch
	ids    []int64
	append ownAppend
}

// appendScheduled appends due records in order, and stops at the first record whose partition is full.
func (b *Broker) appendScheduled(topic uint64, due []ScheduledRecord) (wait func() ([]int64, error)) {
	batches, refusal := b.placeScheduled(topic, due)
	for p, d := range batches {
		d.batch.Seal(0, 0, len(d.ids))
		d.append = b.startAppend(p, d.batch)
	}
	return func() (ids []int64, err error) {
		for _, d := range batches {
			if err := d.append.wait(); err != nil {
				refusal = err
				continue
			}
			ids = append(ids, d.ids...)
		}
		return ids, refusal
	}
}

// placeScheduled decides the partition of each due record that there is room for.
func (b *Broker) placeScheduled(topic uint64, due []ScheduledRecord) (map[*Partition]*dueBatch, error) {
	t, err := b.TopicByID(topic)
	if err == nil {
		t, err = t.Usable()
	}
	if err != nil {
		return nil, err
	}
	batches := map[*Partition]*dueBatch{}
	var keyless *Partition // one partition for the whole round, so that keyless records keep their order too
	for i := range due {
		r := &due[i]
		var p *Partition
		switch partitions := t.Partitions(); {
		case r.Partition != AnyPartition && int(r.Partition) < len(partitions): // the topic has fewer partitions only after a repair
			p = partitions[r.Partition]
		case r.Key != nil:
			p = t.ChoosePartition(r.Key)
		default:
			if keyless == nil {
				keyless = t.partitionWithRoom(nil)
			}
			p = keyless
		}
		d := batches[p]
		if d == nil {
			d = &dueBatch{batch: record.Begin(nil)}
		}
		if !p.fits(int64(len(d.ids)) + 1) {
			p.KeepRoom(keepRoomFor)
			return batches, errcode.New(errcode.TopicFull, "topic full: partition %d of %q has no room", p.Index, t.Name)
		}
		d.batch, d.ids = d.batch.Append(&r.Record), append(d.ids, r.ID)
		batches[p] = d
	}
	return batches, nil
}

// ExportScheduled is for a backup. It calls start with an id above all that have been
// given out, and then emit with batches of entries that restate the records that wait.
// It returns the damage that may have cost records.
func (b *Broker) ExportScheduled(start func(nextID int64) error, emit func(record.Batch) error) ([]commitlog.Damage, error) {
	end := b.scheduled.NextID()
	if err := start(end); err != nil {
		return nil, err
	}
	clock := b.scheduled.ClockNote()
	if err := clock.Export(emit); err != nil {
		return nil, err
	}
	for _, t := range b.Topics() {
		if err := b.scheduled.Export(t.ID, end, emit); err != nil {
			return nil, err
		}
	}
	if !clock.HoldsUntil(b.scheduled.ClockNote()) {
		return nil, errcode.New(errcode.Unavailable, "the broker's date was set while its scheduled records were being copied; take the backup again")
	}
	return b.ScheduledDamage(), nil
}

// ScheduledDamage lists the damage that may have cost scheduled records.
func (b *Broker) ScheduledDamage() []commitlog.Damage {
	return slices.DeleteFunc(b.scheduled.Damage(), func(d commitlog.Damage) bool { return d.From >= d.To })
}
