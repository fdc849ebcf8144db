package clustersim

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// patience is how long a producer waits for an answer before it dials again.
const patience = 600 * ms

// A producer numbers its batches, and sends each again until it is acknowledged or its topic is gone.
type producer struct {
	w         *world
	id        uint64
	partition clustercheck.Partition
	sequence  uint32
	pending   []*batch // from the oldest that is unresolved
	gone      bool     // it has given up

	session *session
	sent    int // how many of pending have been sent to session
	heard   time.Duration
}

type batch struct {
	data            record.Batch
	first           int // the index of its first record in the history
	sends, refusals int
	acknowledged    bool
	offset          int64
	refusal         error // the last
}

func (w *world) newProducer(partition clustercheck.Partition) *producer {
	p := &producer{w: w, id: uint64(len(w.producers) + 1), partition: partition}
	w.producers = append(w.producers, p)
	return p
}

// add makes a batch of records that have about size bytes each.
func (p *producer) add(count, size int) *batch {
	h := &p.w.history
	b := &batch{data: record.Begin(nil), first: len(h.Produces)}
	for range count {
		value := fmt.Sprint(len(h.Produces), strings.Repeat(".", size))
		b.data = b.data.Append(&record.Record{Value: []byte(value)})
		h.Produces = append(h.Produces, clustercheck.Produce{
			Op: clustercheck.Op{Call: p.w.stamp()}, Value: value, Partition: p.partition, Stream: fmt.Sprint(p.id),
		})
	}
	b.data.Seal(p.id, p.sequence, count)
	p.sequence = record.NextSequence(p.sequence, int64(count))
	p.pending = append(p.pending, b)
	return b
}

func (p *producer) records(b *batch) []clustercheck.Produce {
	return p.w.history.Produces[b.first:][:b.data.Count()]
}

// act sends what is due, after it has made a new batch if more is true.
func (p *producer) act(more bool) {
	w := p.w
	if p.sent == 0 {
		p.heard = w.now
	}
	if more && len(p.pending) < limits.Window {
		p.add(1+w.rand.IntN(3), pick(w, 10, 100, 600))
	}
	s := p.session
	if s == nil || s.isOver() || w.now-p.heard > patience {
		s, p.sent = w.anySession(), 0
	}
	if s != nil {
		p.sendTo(s)
	}
}

// sendTo sends the pending batches that a session has not been sent.
func (p *producer) sendTo(s *session) {
	if s != p.session {
		p.session, p.sent = s, 0
	}
	for _, b := range p.pending[p.sent:] {
		oldest := int64(p.pending[0].data.Sequence())
		b.sends++
		if b.sends > 1 {
			p.noteRetry(b)
		}
		s.request(func() { p.serve(s, b, oldest) })
	}
	p.sent = len(p.pending)
}

func (p *producer) topicDrops() bool {
	_, drops := p.w.history.Capacities[p.partition.Topic]
	return drops
}

// noteRetry excuses a second copy in a topic that drops its records. A node learns of producers from
// the batches that it holds, so it cannot recognise the retry of a batch that has been dropped.
func (p *producer) noteRetry(b *batch) {
	p.w.counts["retries"]++
	if p.topicDrops() {
		for i := range p.records(b) {
			p.records(b)[i].MayRepeat, p.records(b)[i].Stream = true, ""
		}
	}
}

var errNoRoom = errcode.New(errcode.DiskFull, "a node is below its min-free")

// serve is the broker's part.
func (p *producer) serve(s *session, b *batch, oldest int64) {
	done := func(offset int64, err error) {
		if err == nil {
			s.answerSuccess(func() { p.acknowledged(b, offset) })
		} else if !errors.Is(err, commitlog.ErrDeposed) {
			s.answer(func() { p.refused(b, err) })
		}
	}
	switch log := s.p.log(p.partition); {
	case log == nil:
		s.answerConfirmed(func() { p.giveUp(b) })
	case !s.hasRoom():
		done(0, errNoRoom)
	default:
		log.Append(b.data, oldest, done)
	}
}

func (p *producer) acknowledged(b *batch, offset int64) {
	h, records := &p.w.history, p.records(b)
	for i := range records {
		r := &records[i]
		if b.acknowledged { // the checker holds a second answer against the first
			h.Seen = append(h.Seen, clustercheck.Record{Partition: p.partition, Offset: offset + int64(i), Value: r.Value})
		} else {
			r.Return, r.Outcome, r.Offset = p.w.stamp(), clustercheck.OK, offset+int64(i)
		}
	}
	b.acknowledged, b.offset, p.heard = true, offset, p.w.now
	p.w.noteEnd(p.partition, offset+b.data.Count())
	for len(p.pending) > 0 && p.pending[0].acknowledged {
		p.pending, p.sent = p.pending[1:], max(0, p.sent-1)
	}
}

func (p *producer) refused(b *batch, err error) {
	p.w.tracef("producer %d of %v: sequence %d was refused: %v", p.id, p.partition, b.data.Sequence(), err)
	if errcode.Is(err, errcode.StaleSequence) && p.topicDrops() { // see noteRetry; the outcome is unknown
		p.w.counts["retries_too_old"]++
		p.pending, p.sent, p.gone = nil, 0, true
		return
	}
	b.refusals, b.refusal, p.sent = b.refusals+1, err, 0
}

// giveUp is called when a batch has found its topic gone. If every try was refused, the batch must be nowhere.
func (p *producer) giveUp(b *batch) {
	b.refusals++
	if b.refusals == b.sends {
		for i := range p.records(b) {
			p.records(b)[i].Outcome = clustercheck.Refused
		}
	}
	p.pending, p.sent, p.gone = nil, 0, true
}
