package broker

import (
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
)

// sweep enforces retention by age. It touches the disk only when something has expired.
func (b *Broker) sweep() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			b.space.credit.Store(0)  // other programs may have written to the disk meanwhile
			_ = b.measureFollowers() // the next produce is told of a full disk
			b.Retain()
		case <-b.life.Done():
			b.watchClock()
			return
		}
	}
}

// Retain enforces every topic's retention now, tries again what the disk has refused,
// and does the shared groups' work that is due, as the broker does once a second.
func (b *Broker) Retain() {
	b.watchClock()
	b.retryLeftovers()
	for _, t := range b.Topics() {
		b.retain(t)
	}
	b.sweepQueues()
	b.tendReserve()
}

func (b *Broker) retain(t *Topic) {
	s := t.Settings()
	if s.DropFinished != 0 {
		b.warnRetention(t, b.dropFinished(t))
	}
	if s.RetentionMs == 0 && s.RetentionBytes == 0 && s.Capacity == 0 {
		return
	}
	for _, p := range t.Partitions() {
		p.ReleaseRoom()
		if start, overfull := p.Overfull(); overfull {
			b.warnRetention(t, b.moveStart(p, start))
		}
		b.warnRetention(t, b.expire(p)) // first, since it may make room for the roll
		b.warnRetention(t, p.RollIfOld())
		b.warnRetention(t, b.expire(p))
		b.warnRetention(t, p.Prune())
	}
	b.warnRetention(t, b.trim(t))
}

// expire moves a partition's start past the segments that are older than its retention.
func (b *Broker) expire(p *Partition) error {
	for {
		end, expired := p.Expired()
		if !expired {
			return nil
		}
		if err := b.moveStart(p, end); err != nil {
			return err
		}
	}
}

// capTopic enforces retention-bytes on the producer's goroutine, since no sweeper in the
// background could keep up with the disk's full speed.
func (b *Broker) capTopic(t *Topic, incoming int) {
	if limit := t.Settings().RetentionBytes; limit > 0 && t.unchecked.Add(int64(incoming)) >= limit/64 {
		b.warnRetention(t, b.trim(t))
	}
}

// trim removes the topic's oldest segments, whichever partition they are in, until the topic is
// within retention-bytes. Active segments stay: together they are sized to take an eighth of
// retention-bytes.
func (b *Broker) trim(t *Topic) error {
	t.trimMu.Lock()
	defer t.trimMu.Unlock()
	defer t.unchecked.Store(0)
	for limit := t.Settings().RetentionBytes; limit > 0; {
		total, largest := t.size()
		if total <= limit {
			break
		}
		if p, oldest := t.oldestSealed(); p != nil {
			if err := b.moveStart(p, oldest.End); err != nil {
				return err
			}
			continue
		}
		// The cap has been lowered since the active segments were sized.
		if rolled, err := largest.RollIfOversized(); !rolled {
			return err
		}
	}
	return nil
}

// size is the bytes in all the topic's partitions, and the partition that has the most.
func (t *Topic) size() (total int64, largest *Partition) {
	var most int64
	for _, p := range t.Partitions() {
		size := p.Bytes()
		total += size
		if size > most {
			largest, most = p, size
		}
	}
	return total, largest
}

// oldestSealed finds the topic's oldest sealed segment, and its partition. If the topic has no
// sealed segment, the partition is nil.
func (t *Topic) oldestSealed() (in *Partition, oldest commitlog.Sealed) {
	for _, p := range t.Partitions() {
		if s, ok := p.Oldest(); ok && (in == nil || s.Appended < oldest.Appended) {
			in, oldest = p, s
		}
	}
	return in, oldest
}

// moveStart applies a decision to drop a partition's records before start.
func (b *Broker) moveStart(p *Partition, start int64) error {
	// A failed deletion opens its topic again, as another Topic. The move would apply to that
	// Topic and not to p, so the caller would make the same decision about p for ever.
	if current, err := b.TopicByID(p.Topic.ID); err != nil || current != p.Topic {
		return errTopicClosed
	}
	return b.apply(StartMoved{Log: commitlog.LogID{Topic: p.Topic.ID, Partition: p.Index}, Start: start})
}

var errTopicClosed = errcode.New(errcode.Unavailable, "the topic has been closed to be deleted")

// warnRetention logs a failure of retention, unless the topic is being deleted or the broker is stopping.
func (st *Storage) warnRetention(t *Topic, err error) {
	if err != nil && !errcode.Is(err, errcode.Unavailable) && !errcode.Is(err, errcode.UnknownTopic) {
		st.cfg.Logger.Warn("could not enforce retention", "topic", t.Name, "error", err)
	}
}
