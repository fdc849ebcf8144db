package server

import (
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

var errNotWorker = errcode.New(errcode.Invalid, "this connection is not a worker: send work, and wait for its first part")

// work makes the connection a worker in a shared group. The request stays open,
// and each delivery is pushed as a part of its answer.
func (c *conn) work(r request, body []byte) error {
	var m wire.Work
	if err := wire.Decode(body, &m); err != nil {
		return err
	}
	member, err := c.memberSpec(m.Group, m.Topics, m.Seen, m.SessionMs)
	if err != nil {
		return err
	}
	changes, err := c.queueChanges(m.Changes)
	if err != nil {
		return err
	}
	spec := broker.WorkerSpec{MemberSpec: member, From: m.From, Changes: changes, Slots: int(m.Slots), Batch: int(m.Batch)}
	c.joined = true
	c.workers.Go(func() { c.reply(r, nil, c.serveWorker(r, spec)) })
	return nil
}

// serveWorker returns why the worker has ended.
func (c *conn) serveWorker(r request, spec broker.WorkerSpec) error {
	w, err := c.b.Work(c.ctx, spec)
	if err != nil {
		return err
	}
	r.charge.Release() // the request stays open for long, and the broker has what it needs of it
	c.worker.Store(w)
	err = c.part(r, &wire.News{Worker: w.Name})
	for err == nil {
		select {
		case <-w.Changed():
			err = c.pushNews(r, w)
		case <-c.ctx.Done():
			err = c.ctx.Err()
		}
	}
	// The reader may still be applying answers that came before the connection broke.
	select {
	case <-c.ctx.Done():
		<-c.readerDone
	case <-c.Closed():
		<-c.readerDone
	default:
	}
	if c.Listeners.Stopping() {
		w.Leave()
	} else {
		w.Lose()
	}
	return err
}

// pushNews sends all that the worker has yet to be told.
func (c *conn) pushNews(r request, w *broker.Worker) error {
	reserve := func(bytes int) error { return c.reserve(r, 2*bytes) } // once as records, and once as a frame
	for {
		news, ok, err := w.Poll(reserve)
		if ok {
			err = c.part(r, newsMessage(news))
		}
		r.charge.Release()
		if !ok || err != nil {
			return err
		}
	}
}

func newsMessage(news broker.News) *wire.News {
	if len(news.Leases) == 0 {
		l := news.Revoked
		return &wire.News{Revoked: []wire.Lease{{Topic: l.Topic, Partition: l.Partition, Offset: l.Offset, Number: l.Number}}}
	}
	m := &wire.News{
		TopicName: news.Topic.Name, Topic: news.Topic.ID, Asked: int32(news.Asked),
		Leases: make([]wire.Leased, len(news.Leases)), Records: news.Records,
	}
	for i, l := range news.Leases {
		m.Leases[i] = wire.Leased{Partition: l.Partition, Offset: l.Offset, Number: l.Number, Attempt: l.Count, Appended: l.Appended}
	}
	return m
}

// answerCost is small for the usual answer, which needs no goroutine.
func answerCost(_ *limits.Limits, body []byte) int { return 24 * len(body) }

// answer applies a worker's outcomes and asks, on the reader's goroutine and so in the order sent.
func (c *conn) answer(r request, body []byte) error {
	var m wire.Answer
	if err := wire.Decode(body, &m); err != nil {
		return err
	}
	w := c.worker.Load()
	if w == nil {
		return errNotWorker
	}
	a := broker.Answer{
		Outcomes: make([]dispatch.Outcome, len(m.Outcomes)), Asks: make([]int, len(m.Asks)),
		Confirm: m.Confirm, Retire: m.Retire, Leave: m.Leave,
	}
	for i, o := range m.Outcomes {
		a.Outcomes[i] = dispatch.Outcome{
			Lease: dispatch.Lease{Place: dispatch.Place{Topic: o.Topic, Partition: o.Partition, Offset: o.Offset}, Number: o.Number},
			Kind:  dispatch.OutcomeKind(o.Kind), Delay: milliseconds(o.DelayMs), Error: o.Error,
		}
	}
	for i, size := range m.Asks {
		a.Asks[i] = int(size)
	}
	w.Answer(a, func(refused []int32, err error) {
		if len(refused) > 0 {
			c.Listeners.OnError(r.kind.String(), errcode.LeaseEnded)
		}
		if err == nil && len(a.Asks) > 0 { // a delivery is likely to follow
			c.holdReply(r, &wire.Answered{Refused: refused})
			return
		}
		c.reply(r, &wire.Answered{Refused: refused}, err)
	})
	return nil
}

// milliseconds does not overflow: what is too long for a Duration stays too long for the broker.
func milliseconds(ms int64) time.Duration { return time.Duration(min(ms, 1<<42)) * time.Millisecond }

func (c *conn) remainder(_ request, m *wire.Remainder) (wire.Message, error) {
	w := c.worker.Load()
	if w == nil {
		return nil, errNotWorker
	}
	ends := make([]dispatch.Place, len(m.Ends))
	for i, end := range m.Ends {
		ends[i] = dispatch.Place(end)
	}
	if err := c.b.SyncQueues(c.ctx); err != nil { // so that the worker's last outcomes count
		return nil, errcode.New(errcode.Unavailable, "%v", err)
	}
	left, err := w.Remainder(ends)
	return &wire.Remaining{Active: left == broker.SomeActive, Failed: left == broker.OnlyFailed}, err
}

// queueChanges checks that the client may produce to a dead-letter topic that it names.
func (c *conn) queueChanges(m wire.QueueChanges) (changes broker.QueueChanges, err error) {
	if m.SetAttempts {
		changes.Attempts = &m.Attempts
	}
	if m.SetBackoff {
		changes.Backoff = &broker.Backoff{First: milliseconds(m.FirstBackoffMs), Most: milliseconds(m.MaxBackoffMs)}
	}
	if m.SetDeadLetter {
		changes.DeadLetter = &m.DeadLetter
	}
	if m.SetDeadLetter && m.DeadLetter != "" {
		err = c.Allow(access.Produce, m.DeadLetter)
	}
	return changes, err
}
