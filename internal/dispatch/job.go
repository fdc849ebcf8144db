package dispatch

// State is how far a job has come.
type State uint8

// The states. The package comment draws them.
const (
	Fresh    State = iota // no attempt has counted, and none is running
	Running               // leased
	Waiting               // for its next attempt
	Failed                // it has no attempt left
	finished              // kept only until its finishing is on the disk
)

// Job is what the log keeps of a record that has been taken up and is not finished.
type Job struct {
	Record
	State State
	// Alone says that the job's worker has held no other lease during this job's lease.
	Alone bool
	// Solo says that the job's next attempt is its last, and needs a worker to itself.
	Solo bool

	Attempts uint32 // the attempts that count, including a running one
	Outages  uint32 // attempts that were given back since the last counted attempt; they lengthen the backoff
	Losses   uint32 // leases lost in a row

	Since Time   // when it entered its state
	Due   Time   // of its next attempt, while it is waiting
	Error string // why the last attempt failed
}

// A job is a Job and its place in the group's lists.
type job struct {
	Job
	partition *partition
	offset    int64

	older, newer *job // its neighbours in the partition
	nextOfKey    *job

	worker    *worker    // holds its lease, or is nil
	lease     uint64     // that lease's number
	line      *readyLine // the line that it is in, or nil
	deadline  Time       // when its timer fires: its backoff or its lease is over
	slot      int32      // its index in worker.leases
	timerSlot int32      // its index in the group's timers, plus one; 0 if it has no timer

	heldByKey bool // an older job with its key has not been forgotten
	resumed   bool // it has had its turn or waited for its key, so it goes before fresh jobs
	beingSent bool // to the dead-letter topic
	listed    bool // it is in its topic's deadLetters
	forgotten bool
}

func (j *job) place() Place { return Place{j.partition.topic.id, j.partition.index, j.offset} }

// count adds the job to its topic's counts, or with -1 takes it out.
func (j *job) count(n int) {
	counts := &j.partition.topic.counts
	switch {
	case j.State == Running:
		counts.Running += n
	case j.State == Waiting:
		counts.Waiting += n
	case j.State == Failed:
		counts.Failed += n
	case j.State == Fresh && j.heldByKey:
		counts.HeldByKey += n
	}
}

func (j *job) setState(s State) {
	j.count(-1)
	j.State = s
	j.count(1)
}

// change moves a job to another state, logs the change, and calls place.
func (g *Group) change(now Time, j *job, s State) {
	g.withdraw(j)
	j.setState(s)
	j.Since = now
	g.logJob(j)
	g.place(j)
}

// place puts a job in a line or under a timer, as its state requires.
func (g *Group) place(j *job) {
	t := j.partition.topic
	switch {
	case j.heldByKey:
	case j.State == Fresh, j.State == Waiting && j.Due <= j.Since:
		g.makeReady(j)
	case j.State == Waiting:
		g.timers.set(j, j.Due)
	case j.State == Failed:
		t.listDeadLetter(j)
	}
}

// makeReady puts a job in line for a worker.
func (g *Group) makeReady(j *job) {
	t := j.partition.topic
	switch {
	case j.Solo:
		t.solo.push(j)
	case j.resumed:
		t.resumed.push(j)
	case j.State == Waiting:
		t.retries.push(j)
	default:
		t.fresh.push(j)
	}
	g.mayServe(t)
}

// withdraw undoes place.
func (g *Group) withdraw(j *job) {
	g.timers.cancel(j)
	if j.line != nil {
		g.mayServe(j.partition.topic) // a worker may have been draining for it
		j.line.count--
		j.line = nil
	}
}

// finish ends a job for good. The job still holds its key, until Synced.
func (g *Group) finish(j *job) {
	g.withdraw(j)
	j.setState(finished)
	j.Error = ""
	g.logJob(j)
	g.unsynced.push(j)
	g.finished++
	g.decided.Finished = g.finished
	if j.nextOfKey != nil {
		g.decided.KeyWaits = true
	}
}
