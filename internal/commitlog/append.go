package commitlog

import (
	"cmp"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// An append has two halves. decide makes every check, chooses the offset and
// reads the clock, and changes nothing. apply changes the log, and consults no
// clock or limit. So the same batches and decisions give the same log, wherever
// and whenever they are applied.

// A decision is a batch's place in the log.
type decision struct {
	offset int64
	at     moment
	repeat bool // the log has this batch already, at offset, so there is nothing to apply
}

// Append adds a batch that record.Check has accepted. It copies b, and blocks
// only while too much is unsynced. oldest is the producer's oldest unresolved
// sequence, or NoOldest.
func (l *Log) Append(b record.Batch, oldest int64, done Done) { l.add(b, oldest, false, done) }

// AppendOwn is Append for a batch that the broker has made. It may use the room that KeepRoom keeps.
func (l *Log) AppendOwn(b record.Batch, done Done) { l.add(b, NoOldest, true, done) }

func (l *Log) add(b record.Batch, oldest int64, own bool, done Done) {
	if l.env.Replicated {
		l.propose(b, oldest, own, done)
		return
	}
	l.mu.Lock()
	l.retryWrite()
	for l.unsynced() >= int64(l.env.UnsyncedBytes) && l.refusal == nil {
		l.requestSync()
		l.drained.Wait()
	}
	d, err := l.decide(b, oldest, own)
	if err != nil {
		l.mu.Unlock()
		done(0, err)
		return
	}
	var writeTo int64
	if !d.repeat {
		writeTo = l.apply(b, d)
	}
	if own {
		l.useKeptRoom(b.Count())
	}
	fast := l.settings.Durability == settings.Fast
	l.waiters = append(l.waiters, waiter{offset: d.offset, end: d.offset + b.Count(), onWrite: fast, done: done})
	l.scheduleSync()
	crowded := l.countProducers()
	l.mu.Unlock()

	if fast {
		writeTo = d.offset + b.Count()
	}
	if writeTo > 0 {
		l.writeTo(writeTo)
	}
	if d.repeat { // acknowledge now if the original is safe, and otherwise together with the original
		l.acknowledge()
	}
	if crowded {
		l.scheduler.boundProducers()
	}
}

// retryWrite writes again what the disk has refused, since it may have room again. The caller
// holds mu, which is released meanwhile.
func (l *Log) retryWrite() {
	if l.unwritable != nil {
		l.mu.Unlock()
		l.write()
		l.mu.Lock()
	}
}

// decide refuses a batch, or chooses its offset. A new batch goes at the end, and a repeat gets
// its original's offset. The caller holds mu.
func (l *Log) decide(b record.Batch, oldest int64, own bool) (decision, error) {
	if err := cmp.Or(l.refusal, l.misplaced); err != nil { // refuse a repeat too, because its original may be lost
		return decision{}, err
	}
	if offset, repeat, err := l.producers.check(b, oldest); repeat || err != nil {
		return decision{offset: offset, repeat: repeat}, err
	}
	if l.unwritable != nil {
		return decision{}, l.unwritable
	}
	kept := l.keptRoom()
	if own {
		kept = 0
	}
	if !l.hasRoom(b.Count(), kept) {
		return decision{}, ErrFull
	}
	end := l.decided()
	now := moment{wall: max(end.Time, l.env.Clock.Wall()), mono: l.env.Clock.Mono(), ours: true}
	return decision{offset: end.Offset, at: now}, nil
}

// apply adds a copy of the batch to the tail, stamped as decided. If that fills a
// chunk, it returns the offset up to which the log should be written. The caller holds mu.
func (l *Log) apply(b record.Batch, d decision) (writeTo int64) {
	stamped, writeTo := l.addToTail(b, d.at, smallestChunk)
	stamped.Stamp(d.offset, d.at.wall)
	l.advance(stamped, d.at, false)
	return writeTo
}

// advance notes the producer of a batch that has been added to the tail, and extends the log. The caller holds mu.
func (l *Log) advance(b record.Batch, at moment, recovered bool) {
	l.producers.add(b, recovered)
	l.extend(b, at)
}

// extend moves next past a batch that has been added to the tail. The caller holds mu.
func (l *Log) extend(b record.Batch, at moment) {
	if l.next.Pos == SegmentHeaderSize {
		l.active.first = at
	}
	l.latest = at
	l.next = l.next.after(b)
	l.checkOrder()
}
