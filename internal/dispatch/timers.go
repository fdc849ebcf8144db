package dispatch

import "container/heap"

// timers is a heap of the jobs that have a deadline, the earliest first.
type timers []*job

// Deadline returns when Tick next has work, or false if it has none.
func (g *Group) Deadline() (Time, bool) {
	if len(g.timers) == 0 {
		return 0, false
	}
	return g.timers[0].deadline, true
}

// Tick readies the jobs whose backoff is over, and ends the leases that have run out.
func (g *Group) Tick(now Time) {
	for len(g.timers) > 0 && g.timers[0].deadline <= now {
		j := g.timers[0]
		g.timers.cancel(j)
		if j.State == Waiting {
			g.makeReady(j)
			continue
		}
		g.release(j)
		g.lose(now, j, "its lease ran out")
	}
}

func (t *timers) set(j *job, deadline Time) {
	t.cancel(j)
	j.deadline = deadline
	heap.Push(t, j)
}

func (t *timers) cancel(j *job) {
	if j.timerSlot != 0 {
		heap.Remove(t, int(j.timerSlot)-1)
	}
}

// The methods of heap.Interface.

func (t *timers) Len() int { return len(*t) }

func (t *timers) Less(a, b int) bool {
	x, y := (*t)[a], (*t)[b]
	return x.deadline < y.deadline || x.deadline == y.deadline && x.offset < y.offset
}

func (t *timers) Swap(a, b int) {
	jobs := *t
	jobs[a], jobs[b] = jobs[b], jobs[a]
	jobs[a].timerSlot, jobs[b].timerSlot = int32(a)+1, int32(b)+1
}

func (t *timers) Push(item any) {
	j, _ := item.(*job)
	*t = append(*t, j)
	j.timerSlot = int32(len(*t))
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	j := (*t)[last]
	(*t)[last] = nil
	*t = (*t)[:last]
	j.timerSlot = 0
	return j
}
