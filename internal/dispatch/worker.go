package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// WorkerID names a worker. The caller chooses it.
type WorkerID uint64

// WorkerSpec is what a worker says of itself on joining.
type WorkerSpec struct {
	Name string
	// Slots is how many deliveries it can run at once, and Batch the most records in one.
	Slots, Batch int
	// Lease is how long its leases last. With 0 they last until it leaves.
	Lease time.Duration
}

type worker struct {
	WorkerSpec
	id            WorkerID
	subscriptions []*subscription
	lastServed    int       // the index of the subscription that last gave it a delivery
	asks          line[int] // the size of each delivery that it has asked for
	leases        []*job
	retired       bool   // it takes no new leases
	runsSolo      bool   // its one lease is for a solo job
	drainsFor     *topic // the topic that is emptying it for a solo job, or nil
}

type subscription struct {
	topic  *topic
	asking bool // the worker is in the topic's asking line
}

// Join adds a worker. It gets nothing until it has subscribed and asked.
func (g *Group) Join(id WorkerID, spec WorkerSpec) {
	g.workers[id] = &worker{WorkerSpec: spec, id: id}
}

// Subscribe lets a worker have the jobs of a topic that the group has begun.
func (g *Group) Subscribe(id WorkerID, topic TopicID) {
	w, t := g.workers[id], g.topics[topic]
	if w == nil || w.retired || w.subscription(t) != nil {
		return
	}
	w.subscriptions = append(w.subscriptions, &subscription{topic: t})
	t.workers = append(t.workers, w)
	t.slots += w.Slots
	t.capacity += w.Slots * w.Batch
	g.offer(w)
}

func (g *Group) unsubscribe(w *worker, t *topic) {
	w.subscriptions = slices.DeleteFunc(w.subscriptions, func(s *subscription) bool { return s.topic == t })
	t.workers = slices.DeleteFunc(t.workers, func(other *worker) bool { return other == w })
	t.asking.remove(w)
	t.slots -= w.Slots
	t.capacity -= w.Slots * w.Batch
	if t.draining == w {
		g.stopDraining(t)
		g.mayServe(t)
	}
}

func (w *worker) subscription(t *topic) *subscription {
	for _, s := range w.subscriptions {
		if s.topic == t {
			return s
		}
	}
	return nil
}

// Ask requests one delivery of up to size records. It reports false, and does
// nothing, if that is more than the worker said it could run.
func (g *Group) Ask(id WorkerID, size int) bool {
	w := g.workers[id]
	if w == nil || w.retired {
		return true
	}
	if size < 1 || size > w.Batch || w.asks.len() >= w.Slots || len(w.leases) >= w.Slots*w.Batch {
		return false
	}
	w.asks.push(size)
	g.offer(w)
	return true
}

// offer puts a worker that has room in line, in each of its topics. It begins
// after the topic that served the worker last, so that its topics take turns.
func (g *Group) offer(w *worker) {
	if w.asks.len() == 0 {
		return
	}
	for i := range w.subscriptions {
		s := w.subscriptions[(w.lastServed+1+i)%len(w.subscriptions)]
		if !s.asking {
			s.asking = true
			s.topic.asking.push(w)
		}
		g.mayServe(s.topic)
	}
}

// Retire gives a worker no more leases. The worker keeps the leases that it has. A worker with
// timed leases leaves the group when its last lease ends.
func (g *Group) Retire(id WorkerID) {
	w := g.workers[id]
	if w == nil {
		return
	}
	w.retired, w.asks = true, line[int]{}
	for len(w.subscriptions) > 0 {
		g.unsubscribe(w, w.subscriptions[0].topic)
	}
	g.removeIfDone(w)
}

func (g *Group) removeIfDone(w *worker) {
	if w.retired && w.Lease > 0 && len(w.leases) == 0 {
		delete(g.workers, w.id)
	}
}

// Leave removes a worker that has stopped cleanly. Its leases do not count as attempts.
func (g *Group) Leave(now Time, id WorkerID) {
	for _, j := range g.remove(id) {
		g.giveBack(now, j)
	}
}

// Lose removes a worker that has died or gone silent. Its leases count as attempts.
func (g *Group) Lose(now Time, id WorkerID, why string) {
	for _, j := range g.remove(id) {
		g.lose(now, j, why)
	}
}

// remove takes a worker out of the group, and returns the jobs that it held, oldest lease first.
func (g *Group) remove(id WorkerID) []*job {
	w := g.workers[id]
	if w == nil {
		return nil
	}
	g.Retire(id)
	delete(g.workers, id)
	held := slices.SortedFunc(slices.Values(w.leases), func(x, y *job) int { return cmp.Compare(x.lease, y.lease) })
	for _, j := range held {
		g.release(j)
	}
	return held
}

// Workers lists the workers, sorted. It includes those that only hold leases.
func (g *Group) Workers() []WorkerID {
	return slices.Sorted(maps.Keys(g.workers))
}

// HasWorkers reports whether any worker has joined or holds a lease.
func (g *Group) HasWorkers() bool { return len(g.workers) > 0 }

// Holds is how many leases a worker has.
func (g *Group) Holds(id WorkerID) int {
	if w := g.workers[id]; w != nil {
		return len(w.leases)
	}
	return 0
}
