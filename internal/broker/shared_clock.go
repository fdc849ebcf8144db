package broker

import (
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/queuelog"
)

// The dispatchers' time does not follow a step of the date, and after a restart it begins again
// at the date. So a job's times are stored as dates, and stored again after a step.

// redateQueues stores the waiting jobs again after a step to a trusted date. A date that is
// behind would only spoil the stored times. skew is the new date minus the monotonic time.
func (b *Broker) redateQueues(skew time.Duration) {
	b.queues.store.SetStep(skew - b.queues.zero)
	b.eachShared((*sharedGroup).restateBackoffs)
}

// restateBackoffs stores the group's waiting jobs again.
func (s *sharedGroup) restateBackoffs() {
	var waiting []dispatch.Entry
	for e := range s.state.Snapshot() {
		if e.Kind == dispatch.EntryJob && e.Job.State == dispatch.Waiting {
			waiting = append(waiting, e)
		}
	}
	if len(waiting) > 0 {
		s.b.queues.store.Submit(s.name, waiting, queuelog.Waiter{})
	}
}
