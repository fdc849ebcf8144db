package jobsim

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

const (
	connections = 2 // workers whose leases last as long as they do
	slots       = 2
	batchSize   = 2
)

// A crew is the clients of the present broker.
type crew struct {
	topic     *broker.Topic
	connected [connections]*worker
	held      []lease // not yet answered
	ended     []lease // certainly over, and never answered
}

// A worker is a connection's worker.
type worker struct {
	*broker.Worker
	id   jobcheck.Worker
	asks int // that have had no delivery
}

// A lease is held by a connection's worker, or else runs out by time and has a name.
type lease struct {
	jobcheck.Lease
	raw    dispatch.Lease
	worker *worker
	name   string
}

func unbounded(int) error { return nil }

// endLeases notes that some of the held leases have ended.
func (w *world) endLeases(which func(lease) bool) {
	for _, l := range w.held {
		if which(l) {
			w.ended = append(w.ended, l)
		}
	}
	w.held = slices.DeleteFunc(w.held, which)
}

// forgetWorkers follows the end of a broker.
func (w *world) forgetWorkers() {
	w.endLeases(func(lease) bool { return true })
	w.ended = slices.DeleteFunc(w.ended, func(l lease) bool { return l.worker != nil })
	w.connected = [connections]*worker{}
}

func (w *world) receive(l lease, a dispatch.Attempt, r record.Record) {
	l.raw, l.Attempt = a.Lease, int(a.Count)
	l.Place = jobcheck.Place{Partition: int(a.Partition), Offset: a.Offset}
	w.recorder.Answer(l.String(), "leased to worker %d, as attempt %d", l.Worker, l.Attempt)
	w.ledger.Delivered(l.Lease, jobcheck.Record{Place: l.Place, Key: r.Key, Value: r.Value, Seen: w.clock.Wall()})
	w.held = append(w.held, l)
}

// ask has a connection's worker ask for a delivery, and take those that have come.
func (w *world) ask(ctx context.Context) error {
	i := w.rand.IntN(connections)
	if w.connected[i] == nil {
		joined, err := w.broker.Work(ctx, broker.WorkerSpec{
			MemberSpec: broker.MemberSpec{Group: group, Topics: []string{topic}, Session: time.Hour}, Slots: 100, Batch: batchSize,
		})
		if err != nil {
			return err
		}
		w.connected[i] = &worker{Worker: joined, id: w.ledger.NewWorker()}
	}
	k := w.connected[i]
	if k.asks < slots {
		k.asks++
		if _, err := k.say(ctx, broker.Answer{Asks: []int{1 + w.rand.IntN(batchSize)}}); err != nil {
			return err
		}
	}
	select { // nothing depends on the delivery coming in time: a later step takes it
	case <-k.Changed():
	case <-time.After(time.Millisecond):
	}
	return w.collect()
}

func (k *worker) say(ctx context.Context, a broker.Answer) (refused []int32, err error) {
	return await(ctx, func(done func([]int32, error)) { k.Answer(a, done) })
}

// collect takes the deliveries that have reached the connections' workers.
func (w *world) collect() error {
	for _, k := range w.connected {
		for k != nil {
			news, ok, err := k.Poll(unbounded)
			if err != nil {
				return err
			}
			if !ok {
				break
			}
			w.takeDelivery(k, news)
		}
	}
	return nil
}

func (w *world) takeDelivery(k *worker, news broker.News) {
	if len(news.Leases) == 0 {
		return
	}
	k.asks--
	records := news.Records.Records()
	for _, l := range news.Leases {
		var r record.Record
		records.Next(&r)
		w.receive(lease{Lease: jobcheck.Lease{Worker: k.id}, worker: k}, l.Attempt, r)
	}
}

// takeLeases takes leases that run out by time, as a worker over HTTP does.
func (w *world) takeLeases(ctx context.Context, limit int) (count int, err error) {
	leases, err := w.broker.Lease(ctx, broker.LeaseRequest{Group: group, Topic: topic, Limit: limit, Duration: time.Hour, Reserve: unbounded})
	if err != nil {
		return 0, err
	}
	id := w.ledger.NewWorker()
	for _, l := range leases {
		w.receive(lease{Lease: jobcheck.Lease{Worker: id}, name: l.Name}, l.Attempt, l.Record)
	}
	return len(leases), nil
}

// lease takes some leases. If it gets none, no record may have been ready.
func (w *world) lease(ctx context.Context) error {
	before, err := w.audit()
	if err != nil {
		return err
	}
	count, err := w.takeLeases(ctx, 1+w.rand.IntN(3))
	if err != nil || count > 0 {
		return err
	}
	after, err := w.audit()
	if err == nil && !w.fault.pending() {
		w.ledger.Idle(before, after)
	}
	return err
}

// outcomes is how the checker sees each kind of outcome.
var outcomes = map[dispatch.OutcomeKind]jobcheck.Outcome{
	dispatch.Done: jobcheck.Done, dispatch.FailedOnce: jobcheck.Failed, dispatch.FailedUntil: jobcheck.Failed,
	dispatch.FailedForGood: jobcheck.Permanent, dispatch.Outage: jobcheck.GivenBack, dispatch.GivenBack: jobcheck.GivenBack,
}

// outcomeWords is how a story tells each outcome.
var outcomeWords = map[jobcheck.Outcome]string{
	jobcheck.Done: "is done", jobcheck.Failed: "failed", jobcheck.Permanent: "failed for good", jobcheck.GivenBack: "is given back",
}

func (w *world) answer(ctx context.Context) error {
	if err := w.collect(); err != nil || len(w.held) == 0 {
		return err
	}
	kind := dispatch.Done
	if w.rand.IntN(2) == 0 {
		kind = pick(w.rand, dispatch.FailedOnce, dispatch.FailedUntil, dispatch.FailedUntil, dispatch.FailedForGood, dispatch.Outage, dispatch.GivenBack)
	}
	return w.answerHeld(ctx, w.rand.IntN(len(w.held)), kind, w.rand.IntN(2) == 0)
}

func (w *world) answerHeld(ctx context.Context, i int, kind dispatch.OutcomeKind, confirm bool) error {
	l := w.held[i]
	w.held = slices.Delete(w.held, i, i+1)
	confirm = confirm || l.worker == nil
	held := w.ledger.Answering(l.Lease, outcomes[kind])
	accepted, err := w.send(ctx, l, kind, confirm)
	if err == nil {
		w.recorder.Answer(l.String(), "worker %d says that it %s (accepted: %v, confirmed: %v)", l.Worker, outcomeWords[outcomes[kind]], accepted, accepted && confirm)
	}
	switch {
	case err != nil:
		w.mayBeGivenBack(l)
	case accepted && confirm:
		w.ledger.Confirmed(l.Lease, outcomes[kind])
	case held && !accepted:
		w.ledger.Violate(jobcheck.OneHolder, "%v was taken from the worker that held it", l.Place)
	}
	return err
}

// mayBeGivenBack follows a failed request. If the broker is stopping, it still has the lease, and will give it back.
func (w *world) mayBeGivenBack(leases ...lease) {
	for _, l := range leases {
		w.ledger.Answering(l.Lease, jobcheck.GivenBack)
	}
}

// send reports an outcome, by whichever way the lease was taken.
func (w *world) send(ctx context.Context, l lease, kind dispatch.OutcomeKind, confirm bool) (accepted bool, err error) {
	o := dispatch.Outcome{Lease: l.raw, Kind: kind, Delay: pick(w.rand, 0, time.Second), Error: "it broke"}
	if l.worker != nil {
		refused, err := l.worker.say(ctx, broker.Answer{Outcomes: []dispatch.Outcome{o}, Confirm: confirm})
		return len(refused) == 0, err
	}
	ref, err := w.broker.ParseLease(l.name)
	if err == nil {
		err = w.broker.AnswerLease(ctx, ref, o)
	}
	if errcode.Is(err, errcode.LeaseEnded) {
		return false, nil
	}
	return err == nil, err
}

// answerLate answers under a lease that has ended.
func (w *world) answerLate(ctx context.Context) error {
	if len(w.ended) == 0 {
		return nil
	}
	l, kind := pick(w.rand, w.ended...), pick(w.rand, dispatch.Done, dispatch.FailedOnce)
	if l.worker != nil { // its own worker may be gone, and no other may answer for it
		if l.worker = pick(w.rand, w.connected[:]...); l.worker == nil {
			return nil
		}
	}
	accepted, err := w.send(ctx, l, kind, false)
	switch {
	case err != nil || !accepted:
	case l.worker == nil && kind == dispatch.Done: // the broker says that the record is finished
		w.ledger.Confirmed(l.Lease, jobcheck.Done)
	default:
		w.ledger.Violate(jobcheck.OneHolder, "an answer for %v was accepted under a lease that had ended", l.Place)
	}
	return err
}

// loseWorker cuts the connection of a worker that holds something, or lets its leases run out.
func (w *world) loseWorker(context.Context) error {
	if len(w.held) == 0 {
		return nil
	}
	return w.lose(pick(w.rand, w.held...))
}

// lose loses the worker that holds a lease.
func (w *world) lose(victim lease) error {
	itsOwn := func(l lease) bool { return l.Worker == victim.Worker }
	w.ledger.Losing(victim.Worker)
	if victim.worker != nil {
		victim.worker.Lose()
		w.connected[slices.Index(w.connected[:], victim.worker)] = nil
		w.endLeases(itsOwn)
		return nil
	}
	for _, l := range w.held {
		if !itsOwn(l) {
			continue
		}
		ref, err := w.broker.ParseLease(l.name)
		if err == nil {
			err = w.broker.ExtendLease(ref, time.Millisecond)
		}
		if err != nil && !errcode.Is(err, errcode.LeaseEnded) {
			w.mayBeGivenBack(w.held...)
			return err
		}
	}
	w.clock.Add(int64(time.Millisecond))
	w.broker.Retain()
	w.endLeases(itsOwn)
	return nil
}

// leave stops the connections' workers cleanly.
func (w *world) leave(context.Context) error {
	for i, k := range w.connected {
		if k != nil {
			w.ledger.Leaving(k.id)
			k.Leave()
			w.connected[i] = nil
		}
	}
	w.endLeases(func(l lease) bool { return l.worker != nil })
	return nil
}

// dismiss leaves the group with no worker and no lease.
func (w *world) dismiss(ctx context.Context) error {
	err := w.leave(ctx)
	for err == nil && len(w.held) > 0 {
		err = w.lose(w.held[0])
	}
	return err
}
