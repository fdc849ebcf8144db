package commitlog

import (
	"sync"
	"sync/atomic"
)

// runners are goroutines that are used again. A new goroutine for each round would
// grow its stack each time, which doubles what a lone producer's batch costs the processor.
type runners struct {
	tasks   chan func() // unbuffered, so a send succeeds only if a runner is idle
	closing chan struct{}
	idle    atomic.Int64
	all     sync.WaitGroup
}

// idleRunners is how many runners wait for work: one for the rounds, and one for a log's own turn.
const idleRunners = 2

// run starts a task at once, and does not wait for it.
func (r *runners) run(task func()) {
	select {
	case r.tasks <- task:
	default:
		r.all.Go(func() {
			for next := task; next != nil; next = r.awaitTask() {
				next()
			}
		})
	}
}

// awaitTask returns nil if the runner is not needed.
func (r *runners) awaitTask() func() {
	defer r.idle.Add(-1)
	if r.idle.Add(1) > idleRunners {
		return nil
	}
	select {
	case task := <-r.tasks:
		return task
	case <-r.closing:
		return nil
	}
}

// close waits until every task has ended.
func (r *runners) close() {
	close(r.closing)
	r.all.Wait()
}
