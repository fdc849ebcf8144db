package dispatch

import (
	"slices"
	"time"
)

// Lease is one worker's hold on one record.
type Lease struct {
	Place
	Number uint64
}

// Delivery answers one Ask. Its records are all of one topic.
type Delivery struct {
	Worker   WorkerID
	Asked    int // the size in that Ask
	Attempts []Attempt
	Bytes    int // of the records
}

// Attempt is a lease, with the number of the attempt at its record. The first attempt is 1.
type Attempt struct {
	Lease
	Count uint32
}

// Revocation is a lease that an operator or a topic's deletion has ended.
type Revocation struct {
	Worker WorkerID
	Lease
}

// serve makes one delivery from a topic, and reports whether it could.
func (g *Group) serve(now Time, t *topic) bool {
	if g.serveSolo(now, t) {
		return true
	}
	if t.ready() == 0 {
		return false
	}
	w := t.takeAsking()
	if w == nil {
		return false
	}
	// A worker takes no more than its share, so that the others are not left idle.
	share := (t.ready() + t.slots - 1) / t.slots
	size := min(w.asks.peek(), share)
	jobs := make([]*job, 0, size)
	for bytes := 0; len(jobs) < size; {
		next := t.nextLine()
		bytes += int(next.first().Size)
		if bytes > g.cfg.DeliveryBytes && len(jobs) > 0 {
			break
		}
		t.retriedLast = next == &t.retries
		jobs = append(jobs, next.take())
	}
	g.deliver(now, w, jobs)
	return true
}

// takeAsking returns the longest-waiting worker that may have a delivery now, or nil. A worker
// that may not have one leaves the line until offer puts it back.
func (t *topic) takeAsking() *worker {
	for t.asking.len() > 0 {
		w := t.asking.pop()
		w.subscription(t).asking = false
		if w.asks.len() > 0 && !w.runsSolo && w.drainsFor == nil {
			return w
		}
	}
	return nil
}

// serveSolo gives a solo job to a worker that holds no lease. If there is no such worker, it
// makes one worker drain, since under a backlog no worker would ever become empty by itself.
func (g *Group) serveSolo(now Time, t *topic) bool {
	if t.solo.count == 0 {
		g.stopDraining(t)
		return false
	}
	i := slices.IndexFunc(t.workers, func(w *worker) bool { return len(w.leases) == 0 && w.asks.len() > 0 })
	if i < 0 {
		t.startDraining()
		return false
	}
	w := t.workers[i]
	w.runsSolo = true
	g.deliver(now, w, []*job{t.solo.take()})
	if t.draining == w {
		g.stopDraining(t)
	}
	return true
}

// startDraining makes the worker with the fewest leases drain, unless a worker is draining already.
func (t *topic) startDraining() {
	if t.draining != nil {
		return
	}
	for _, w := range t.workers {
		if w.drainsFor == nil && (t.draining == nil || len(w.leases) < len(t.draining.leases)) {
			t.draining = w
		}
	}
	if t.draining != nil {
		t.draining.drainsFor = t
	}
}

func (g *Group) stopDraining(t *topic) {
	if w := t.draining; w != nil {
		t.draining, w.drainsFor = nil, nil
		g.offer(w)
	}
}

// deliver leases jobs to a worker, in answer to its oldest ask.
func (g *Group) deliver(now Time, w *worker, jobs []*job) {
	if len(w.leases) == 1 && w.leases[0].Alone {
		w.leases[0].Alone = false
		g.logJob(w.leases[0])
	}
	alone := len(w.leases)+len(jobs) == 1
	d := Delivery{Worker: w.id, Asked: w.asks.pop(), Attempts: make([]Attempt, len(jobs))}
	for i, j := range jobs {
		g.lastLease++
		j.worker, j.lease, j.slot = w, g.lastLease, int32(len(w.leases))
		w.leases = append(w.leases, j)
		j.Attempts++
		j.Alone, j.resumed = alone, false
		g.change(now, j, Running)
		if w.Lease > 0 {
			g.timers.set(j, now+w.Lease)
		}
		d.Attempts[i] = Attempt{Lease{j.place(), j.lease}, j.Attempts}
		d.Bytes += int(j.Size)
	}
	g.decided.Deliveries = append(g.decided.Deliveries, d)

	t := jobs[0].partition.topic
	w.lastServed = slices.IndexFunc(w.subscriptions, func(s *subscription) bool { return s.topic == t })
	g.offer(w)
}

// leased returns the job under a lease that has not ended, or nil.
func (g *Group) leased(l Lease) *job {
	if j := g.find(l.Place); j != nil && j.worker != nil && j.lease == l.Number {
		return j
	}
	return nil
}

// Holder returns the worker that holds a lease, or false if the lease has ended.
func (g *Group) Holder(l Lease) (WorkerID, bool) {
	if j := g.leased(l); j != nil {
		return j.worker.id, true
	}
	return 0, false
}

// Extend makes a timed lease last for d from now. It reports false if the lease has ended.
func (g *Group) Extend(now Time, l Lease, d time.Duration) bool {
	j := g.leased(l)
	if j == nil || j.worker.Lease == 0 {
		return false
	}
	g.timers.set(j, now+d)
	return true
}

// release takes a job from its worker. The caller then gives the job its next state.
func (g *Group) release(j *job) {
	w := j.worker
	last := w.leases[len(w.leases)-1]
	w.leases[j.slot], last.slot = last, j.slot
	w.leases[len(w.leases)-1] = nil
	w.leases = w.leases[:len(w.leases)-1]
	j.worker, w.runsSolo = nil, false
	g.offer(w)
	g.removeIfDone(w)
}

// revoke ends a job's lease, if it has one, and records the revocation for the worker.
func (g *Group) revoke(j *job) {
	if j.worker != nil {
		g.decided.Revoked = append(g.decided.Revoked, Revocation{j.worker.id, Lease{j.place(), j.lease}})
		g.release(j)
	}
}
