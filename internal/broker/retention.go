package broker

import (
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// sweep enforces retention by age. It touches the disk only when something has expired.
func (b *Broker) sweep() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			b.space.credit.Store(0) // others may have written to the disk meanwhile
			b.Retain()
		case <-b.done:
			return
		}
	}
}

// Retain enforces every topic's retention now, as the broker does once a second.
func (b *Broker) Retain() {
	for _, t := range b.Topics() {
		b.retain(t)
	}
}

func (b *Broker) retain(t *Topic) {
	s := t.Settings()
	if s.RetentionMs == 0 && s.RetentionBytes == 0 && s.Capacity == 0 {
		return
	}
	for _, p := range t.Partitions() {
		b.warnRetention(t, p.RollIfOld())
		for end, expired := p.Expired(); expired; end, expired = p.Expired() {
			if err := p.TrimTo(end); err != nil {
				b.warnRetention(t, err)
				break
			}
		}
		b.warnRetention(t, p.Prune())
	}
	b.warnRetention(t, t.trim())
}

// capTopic enforces retention-bytes on the producer's own time, since no
// sweeper in the background could keep up with the disk's full speed.
func (b *Broker) capTopic(t *Topic, incoming int) {
	if limit := t.Settings().RetentionBytes; limit > 0 && t.unchecked.Add(int64(incoming)) >= limit/64 {
		b.warnRetention(t, t.trim())
	}
}

// trim removes the topic's oldest segments, whichever partition they are in,
// until it is within retention-bytes. Active segments stay: they are sized so
// that together they take an eighth of it.
func (t *Topic) trim() error {
	t.trimMu.Lock()
	defer t.trimMu.Unlock()
	defer t.unchecked.Store(0)
	for limit := t.Settings().RetentionBytes; limit > 0; {
		var total, most, end, oldest int64
		var victim, largest *Partition
		for _, p := range t.Partitions() {
			size := p.Bytes()
			if total += size; size > most {
				largest, most = p, size
			}
		}
		if total <= limit {
			break
		}
		for _, p := range t.Partitions() {
			if s, ok := p.Oldest(); ok && (victim == nil || s.Appended < oldest) {
				victim, end, oldest = p, s.End, s.Appended
			}
		}
		if victim == nil { // the cap has been lowered since the active segments were sized
			if rolled, err := largest.RollIfOversized(); !rolled {
				return err
			}
		} else if err := victim.TrimTo(end); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) warnRetention(t *Topic, err error) {
	if err != nil && !errcode.Is(err, errcode.Unavailable) {
		b.cfg.Logger.Warn("could not enforce retention", "topic", t.Name, "error", err)
	}
}
