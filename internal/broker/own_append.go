package broker

import (
	"context"

	"github.com/weirmq/weir/internal/record"
)

// The broker is itself the producer of dead letters and of scheduled records.

// ChoosePartition is where a record goes if its producer names no partition. A
// key decides, as it does in the clients. With no key, each call takes the next.
func (t *Topic) ChoosePartition(key []byte) *Partition {
	partitions := t.Partitions()
	if key != nil {
		return partitions[record.KeyPartition(key, len(partitions))]
	}
	return partitions[t.turn.Add(1)%uint64(len(partitions))]
}

// An ownAppend is one batch of the broker's own, on its way to the disk.
type ownAppend struct {
	p      *Partition
	result chan error
}

// startAppend appends a batch that the broker has made. Its records were checked
// when they arrived, so max-record-bytes does not apply. A full topic or disk does.
func (b *Broker) startAppend(p *Partition, batch record.Batch) ownAppend {
	a := ownAppend{p, make(chan error, 1)}
	b.capTopic(p.Topic, len(batch))
	if err := b.claimSpace(len(batch)); err != nil {
		a.result <- err
		return a
	}
	count, size := batch.Count(), batch.Size()
	p.Append(batch, NoOldest, func(_ int64, err error) {
		b.noteWrite(err)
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
