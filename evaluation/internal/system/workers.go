package system

import "context"

// Queue is a Client whose topics of one partition can be queues of jobs. Any number
// of workers take from one queue, and each job has an acknowledgement of its own.
type Queue interface {
	// Work is one worker, on a connection of its own. It acknowledges each job after run
	// has returned, and run may not keep the value. Once ctx ends, Work sends its last
	// acknowledgements and returns nil.
	Work(ctx context.Context, t Topic, w Worker, run func(value []byte)) error
	// Unfinished is the server's count of jobs that are not acknowledged. No worker may be running.
	Unfinished(ctx context.Context, t Topic) (int, error)
}

// Worker says how a worker takes and acknowledges jobs.
type Worker struct {
	Batch int // the most jobs that it takes at a time
	// Confirms is the System's field of that name.
	Confirms bool

	// The rest is for Weir alone.
	Postpones bool // each job fails, and is to be retried in an hour
	Silent    bool // the session is the longest allowed, so that heartbeats are rare
}

// BulkStyle is a Topic's Style that loads a backlog quickly at any setting. Only NATS has styles.
const BulkStyle = natsAtomic
