package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// WorkerSpec is what a worker asks for on joining a shared group.
type WorkerSpec struct {
	MemberSpec                   // its Release is unused
	From       settings.Position // where the group begins a topic that is new to it
	Changes    QueueChanges      // to the group's settings in each of the topics
	// Slots is how many deliveries the worker can run at once, and Batch the most records in one.
	Slots, Batch int

	lease time.Duration // if set, its leases run out by time, and it has no session
}

// Worker is one worker in a shared group, until it leaves or is lost.
type Worker struct {
	Name string

	s     *sharedGroup
	id    dispatch.WorkerID
	spec  WorkerSpec
	inbox inbox

	// Guarded by the group's mu.
	topics  map[uint64]bool // the topics that the worker has subscribed to
	session *time.Timer
	heard   time.Duration // its last sign of life
}

// Work adds a worker to a shared group, making the group if need be. Its topics need not exist
// yet. The worker gets nothing until it asks. When Work returns, any change to the group's
// settings, and the group's beginning in each topic, are on the disk.
func (b *Broker) Work(ctx context.Context, spec WorkerSpec) (*Worker, error) {
	w, changed, err := b.addWorker(ctx, spec)
	if err != nil || !changed {
		return w, err
	}
	if err := b.SyncQueues(ctx); err != nil {
		w.Leave()
		return nil, errcode.New(errcode.Unavailable, "cannot store group %q: %v", spec.Group, err)
	}
	return w, nil
}

func (b *Broker) addWorker(ctx context.Context, spec WorkerSpec) (w *Worker, changed bool, err error) {
	if err := spec.check(); err != nil {
		return nil, false, err
	}
	var topics []*Topic
	for _, name := range spec.Topics {
		if t, err := b.Topic(name); err == nil {
			topics = append(topics, t)
		}
	}
	// A topic that was made while the worker was away holds only newer records.
	from := func(t *Topic) settings.Position {
		if id, said := spec.Seen[t.Name]; said && id != t.ID {
			return settings.Position{Kind: settings.AtStart}
		}
		return spec.From
	}
	if err := b.countSubscriptions(len(spec.Topics)); err != nil {
		return nil, false, err
	}
	err = b.enterShared(ctx, spec.Group, topics, from, spec.Changes, func(s *sharedGroup, beginnings map[uint64][]int64) {
		w = s.newWorker(spec)
		for _, name := range spec.Topics { // look again, since a topic may have been made or deleted meanwhile
			if t, err := b.Topic(name); err == nil {
				changed = w.subscribe(t, beginnings[t.ID]) || changed
			}
		}
	})
	if w == nil {
		b.groups.subscriptions.Add(int64(-len(spec.Topics)))
	}
	return w, changed, err
}

func (spec *WorkerSpec) check() error {
	if err := spec.MemberSpec.check(); err != nil {
		return err
	}
	if spec.Slots < 1 || spec.Slots > limits.WorkerSlots || spec.Batch < 1 || spec.Batch > limits.LeaseBatch {
		return errcode.New(errcode.Invalid, "a worker runs from 1 to %d deliveries at once, each of 1 to %d records; it asked for %d of %d",
			limits.WorkerSlots, limits.LeaseBatch, spec.Slots, spec.Batch)
	}
	return spec.Changes.Check(spec.Topics)
}

func (s *sharedGroup) newWorker(spec WorkerSpec) *Worker {
	spec.Seen = nil // Seen is large, and is no longer needed
	id := s.b.groups.joins.Add(1)
	w := &Worker{
		Name: fmt.Sprintf("%s-%d", cmp.Or(spec.Client, "worker"), id),
		s:    s, id: dispatch.WorkerID(id), spec: spec, topics: map[uint64]bool{}, heard: now(),
	}
	w.inbox.signal = make(chan struct{}, 1)
	s.workers[w.id] = w
	s.follow(spec.Topics...)
	s.state.Join(w.id, dispatch.WorkerSpec{Name: w.Name, Slots: spec.Slots, Batch: spec.Batch, Lease: spec.lease})
	if spec.lease == 0 {
		w.session = time.AfterFunc(spec.Session, w.checkSession)
	}
	return w
}

// awaits reports whether t is one of the worker's topics that the worker has yet to subscribe to.
func (w *Worker) awaits(t *Topic) bool {
	_, named := slices.BinarySearch(w.spec.Topics, t.Name)
	return named && !w.topics[t.ID]
}

// subscribe subscribes the worker to a topic, and begins the topic if the group has not. It
// reports whether beginning the topic or changing the settings made an entry.
func (w *Worker) subscribe(t *Topic, beginning []int64) (changed bool) {
	changed = w.s.configure(t, beginning, w.spec.Changes)
	w.topics[t.ID] = true
	w.s.state.Subscribe(w.id, t.ID)
	return changed
}

// whileWorker runs f under the group's lock and carries out what the dispatcher decides, unless
// the worker has ended.
func (w *Worker) whileWorker(f func(s *sharedGroup)) error {
	ran := false
	w.s.whileShared(func() {
		if ran = w.s.workers[w.id] == w; ran {
			f(w.s)
			w.s.carryOut()
		}
	})
	if !ran {
		return w.inbox.ended()
	}
	return nil
}

// Heartbeat keeps the session alive, as an Answer does too. It never waits for the disk.
func (w *Worker) Heartbeat() error { return w.whileWorker(func(*sharedGroup) { w.heard = now() }) }

func (w *Worker) checkSession() {
	_ = w.whileWorker(func(s *sharedGroup) { // a worker that has ended has no session
		if left := w.heard + w.spec.Session - now(); left > 0 {
			w.session.Reset(left)
			return
		}
		s.b.cfg.Logger.Warn("dropped a worker", "group", s.name, "worker", w.Name, "reason", "session expired")
		s.state.Lose(s.b.queueTime(), w.id, fmt.Sprintf("its worker, %s, sent no heartbeat for %v", w.Name, w.spec.Session))
		w.end(errcode.New(errcode.MemberDropped, "dropped from group %q, with all its leases: session expired", s.name))
	})
}

// Leave ends a worker that is not at fault. Its leases go back, and do not count as attempts.
func (w *Worker) Leave() { _ = w.whileWorker(w.leave) } // leaving twice is harmless

func (w *Worker) leave(s *sharedGroup) {
	s.state.Leave(s.b.queueTime(), w.id)
	w.end(errcode.New(errcode.MemberDropped, "this worker has left group %q", s.name))
}

// Lose ends a worker whose connection has broken. Its leases go back, and count as attempts.
func (w *Worker) Lose() {
	_ = w.whileWorker(func(s *sharedGroup) { // a worker that has ended holds nothing
		s.state.Lose(s.b.queueTime(), w.id, fmt.Sprintf("its worker, %s, died or lost its connection", w.Name))
		w.end(errcode.New(errcode.MemberDropped, "this worker has lost its connection"))
	})
}

// end is called after the worker has been removed from the dispatcher, or retired.
func (w *Worker) end(why error) {
	if w.session != nil {
		w.session.Stop()
	}
	delete(w.s.workers, w.id)
	w.s.unfollow(w.spec.Topics...)
	w.s.b.groups.subscriptions.Add(int64(-len(w.spec.Topics)))
	w.inbox.end(why)
	if len(w.s.workers) == 0 {
		w.s.wakeFeeder()
	}
}

// Answer is what a worker has to say: how attempts ended, and what it has room for.
type Answer struct {
	Outcomes []dispatch.Outcome
	Asks     []int // each is for one delivery, of up to that many records
	// Retire takes back the worker's asks, for good. Leave also gives back all the leases that
	// the worker still holds.
	Retire, Leave bool
	// Confirm holds back the reply, and the deliveries that this answer brings at
	// once, until every outcome that the group has had so far is on the disk.
	Confirm bool
}

// Answer applies a worker's answer. done, which must not block, gets the indexes of the outcomes
// that were refused because their leases had ended.
func (w *Worker) Answer(a Answer, done func(refused []int32, err error)) {
	for i := range a.Outcomes {
		if err := checkOutcome(&a.Outcomes[i]); err != nil {
			done(nil, err)
			return
		}
	}
	var refused []int32
	var misuse error
	err := w.whileWorker(func(s *sharedGroup) {
		w.heard = now()
		refused = w.applyOutcomes(a.Outcomes)
		if misuse = w.applyAsks(a); misuse == nil && a.Confirm {
			s.carryOutFor(w, func(err error) { done(refused, err) })
		}
	})
	if err = cmp.Or(err, misuse); err != nil || !a.Confirm {
		done(refused, err)
	}
}

func (w *Worker) applyOutcomes(outcomes []dispatch.Outcome) (refused []int32) {
	state, at := w.s.state, w.s.b.queueTime()
	for i, o := range outcomes {
		if holder, held := state.Holder(o.Lease); !held || holder != w.id {
			refused = append(refused, int32(i))
			continue
		}
		state.Answer(at, o)
	}
	return refused
}

// applyAsks drops a worker that asks for more than it has room for, since the worker and the
// group would disagree about its asks from then on.
func (w *Worker) applyAsks(a Answer) error {
	s := w.s
	for _, size := range a.Asks {
		if !s.state.Ask(w.id, size) {
			err := errcode.New(errcode.Invalid, "the worker joined to run %d deliveries of up to %d records, and has asked for more", w.spec.Slots, w.spec.Batch)
			err.Class = errcode.Unknown // the answer's outcomes have been applied
			s.state.Leave(s.b.queueTime(), w.id)
			w.end(err)
			return err
		}
	}
	switch {
	case a.Leave:
		w.leave(s)
	case a.Retire:
		s.state.Retire(w.id)
	}
	return nil
}

// checkOutcome refuses an outcome that a worker may not report, and bounds its text.
func checkOutcome(o *dispatch.Outcome) error {
	switch {
	case o.Kind > dispatch.GivenBack:
		return errcode.New(errcode.Invalid, "there is no outcome of kind %d", o.Kind)
	case o.Delay < 0 || o.Delay > limits.MaxDelay:
		return errcode.New(errcode.Invalid, "the delay before a retry is %v; it must be from 0 to 10 years", o.Delay)
	}
	o.Error = errorText(o.Error)
	return nil
}

// errorText cuts a failure's text to the length that is kept, as valid UTF-8.
func errorText(text string) string {
	if len(text) <= limits.ErrorBytes && utf8.ValidString(text) {
		return text
	}
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limits.ErrorBytes)], ""))
}
