package broker

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// The broker is itself the producer of dead letters and of scheduled records.

// ChoosePartition is where a record goes if its producer names no partition. The key decides, as
// it does in the clients. With no key, each call takes the next partition.
func (t *Topic) ChoosePartition(key []byte) *Partition {
	partitions := t.Partitions()
	if key != nil {
		return partitions[record.KeyPartition(key, len(partitions))]
	}
	return partitions[t.turn.Add(1)%uint64(len(partitions))]
}

// keepRoomFor is how long a full partition keeps room for the broker's own records after it has
// refused such a record. Those records are tried again at least once a second.
const keepRoomFor = 1500 * time.Millisecond

// fits reports whether the partition would take count of the broker's own records, within its capacity.
func (p *Partition) fits(count int64) bool {
	s := p.Topic.Settings()
	return !s.Rejects() || count <= s.Capacity && p.HasOwnRoom(count)
}

// partitionWithRoom is ChoosePartition, but with no key it passes over partitions that are full,
// unless all are full.
func (t *Topic) partitionWithRoom(key []byte) (p *Partition) {
	for range t.Partitions() {
		p = t.ChoosePartition(key)
		if key != nil || p.fits(1) {
			break
		}
	}
	return p
}

// An ownAppend is one batch of the broker's own, on its way to the disk.
type ownAppend struct {
	p      *Partition
	result chan error
}

// startAppend appends a batch that the broker has made. Its records were checked when they
// arrived, so max-record-bytes does not apply. A full topic or a full disk still refuses the
// batch.
func (b *Broker) startAppend(p *Partition, batch record.Batch) ownAppend {
	a := ownAppend{p, make(chan error, 1)}
	b.capTopic(p.Topic, len(batch))
	if err := b.claimSpace(len(batch)); err != nil {
		a.result <- err
		return a
	}
	count, size := batch.Count(), batch.Size()
	p.AppendOwn(batch, func(_ int64, err error) {
		b.noteWrite(err)
		if errcode.Is(err, errcode.TopicFull) {
			p.KeepRoom(keepRoomFor)
		}
		if err == nil {
			p.RecordsIn.Add(count)
			p.BytesIn.Add(size)
		}
		a.result <- err
	})
	p.Hurry()
	return a
}

// wait returns nil once the batch is on the disk, whatever its topic's mode.
// Appends that are all started before the first wait share their fsyncs.
func (a ownAppend) wait() error {
	if err := <-a.result; err != nil {
		return err
	}
	_, _, err := a.p.SyncedRange(context.Background())
	return err
}
