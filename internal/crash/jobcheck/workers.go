package jobcheck

import "maps"

// Worker is one connection's worker, or one request for leases that run out by time.
type Worker int

// Lease is one attempt at a record.
type Lease struct {
	Place
	Worker  Worker
	Attempt int
}

// Outcome is what a worker says of an attempt.
type Outcome int

// The outcomes.
const (
	Done      Outcome = iota
	Failed            // to be tried again, if it has attempts left
	Permanent         // it can never succeed
	GivenBack         // the attempt does not count
)

// NewWorker names a worker.
func (l *Ledger) NewWorker() Worker {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost = append(l.lost, false)
	return Worker(len(l.lost) - 1)
}

// Delivered checks a delivery. It reports false if the worker has been lost: the
// delivery may then be older than another worker's, and the worker must not answer it.
func (l *Ledger) Delivered(lease Lease, r Record) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost[lease.Worker] {
		return false
	}
	l.tally.Deliveries++
	e := l.learn(r)
	if e == nil {
		return true
	}
	if e.finished {
		l.violate(AckHolds, "%v came back, though it was confirmed as finished", lease.Place)
	}
	if holder, held := l.holders[lease.Place]; held {
		l.violate(OneHolder, "%v went to worker %d while worker %d held it", lease.Place, lease.Worker, holder)
	}
	e.mayBeFinished = false
	l.checkKey(lease.Place, string(r.Key))
	l.countAttempt(lease, e)
	for other, holder := range l.holders {
		if holder == lease.Worker {
			beside := &l.entries[other.Partition][other.Offset]
			e.besideAt, beside.besideAt = e.attempts, beside.attempts
		}
	}
	l.holders[lease.Place] = lease.Worker
	return true
}

// checkKey is half of the rule for keys. The audit checks that all before a key's front is finished.
func (l *Ledger) checkKey(at Place, key string) {
	if key == "" {
		return
	}
	in := keyIn{at.Partition, key}
	front, begun := l.fronts[in]
	_, running := l.holders[Place{at.Partition, front}]
	switch {
	case begun && at.Offset < front:
		l.violate(OrderByKey, "%v was delivered after offset %d, which has the same key", at, front)
	case begun && at.Offset > front && running:
		l.violate(OrderByKey, "%v was delivered while offset %d, which has the same key, was running", at, front)
	}
	l.fronts[in] = max(front, at.Offset)
}

func (l *Ledger) countAttempt(lease Lease, e *entry) {
	e.revived = e.revived || e.dead // a crash came between its dead letter and its finishing
	switch {
	case lease.Attempt <= e.attempts:
		l.violate(AttemptsCount, "%v was delivered as attempt %d, after attempt %d had counted", lease.Place, lease.Attempt, e.attempts)
	case e.revived:
	case e.failed:
		l.violate(AttemptsCount, "%v was delivered after it had failed for good", lease.Place)
	case lease.Attempt-1 > l.mostAttempts: // one more is for a record that did not run alone
		l.violate(AttemptsCount, "%v was delivered as attempt %d, and the limit is %d", lease.Place, lease.Attempt, l.mostAttempts)
	}
	e.attempts, e.besideAt = lease.Attempt, 0
	e.mayFail = e.mayFail || lease.Attempt >= l.leastAttempts
}

// Answering comes before a worker sends an outcome. It reports whether the broker must accept it.
func (l *Ledger) Answering(lease Lease, o Outcome) (held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if holder, ok := l.holders[lease.Place]; ok && holder == lease.Worker {
		held = true
		delete(l.holders, lease.Place)
	}
	e := l.entry(lease.Place)
	e.besideAt = 0
	switch o {
	case Done:
		e.mayBeFinished = true
	case Permanent:
		e.mayFail, e.condemned = true, true
	case GivenBack:
		e.attempts = min(e.attempts, lease.Attempt-1)
	case Failed:
	}
	return held
}

// Confirmed notes that the broker has accepted an outcome, and said that it is on the disk.
func (l *Ledger) Confirmed(lease Lease, o Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entry(lease.Place)
	switch o {
	case Done:
		l.tally.Confirmed++
		e.finished = true
	case Failed, Permanent:
		e.syncedAttempts = max(e.syncedAttempts, lease.Attempt)
		e.failed = e.failed || o == Permanent
	case GivenBack:
	}
}

// Losing comes before a worker's connection is cut, or its leases are left to run out.
func (l *Ledger) Losing(w Worker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost[w] = true
	held := len(l.holders)
	maps.DeleteFunc(l.holders, func(_ Place, holder Worker) bool { return holder == w })
	l.tally.LostLeases += held - len(l.holders)
}

// Leaving comes before a worker stops cleanly, which gives its attempts back.
func (l *Ledger) Leaving(w Worker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBack(func(holder Worker) bool { return holder == w })
}

// Stopping comes before the broker stops cleanly, or a backup of it is restored. Either gives every attempt back.
func (l *Ledger) Stopping() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBack(func(Worker) bool { return true })
}

func (l *Ledger) giveBack(of func(Worker) bool) {
	for at, holder := range l.holders {
		if of(holder) {
			e := l.entry(at)
			e.attempts, e.besideAt = e.attempts-1, 0
			delete(l.holders, at)
		}
	}
}
