package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/weirmq/weir/internal/wire"
)

// A member is one membership of a group, which lasts as long as its connection.
//
// The connection's reader brings assignments, the fetcher brings records, workers
// handle them, and the goroutine that called run sends the commits.
//
// What must stay true:
//
//   - A claim's handled offset never passes a record whose handler has not succeeded.
//   - A partition has one claim at a time, so one handler call at a time, even
//     across a seek. A member's workers end before the next member begins.
//   - A grant is released only after its last commit has been sent.
type member struct {
	*groupConsumer
	conn          *conn
	fetcher       *fetcher
	wakeCommitter chan struct{} // gets a token when there is something to send, or an answer came
	assigned      chan struct{} // gets a token when an assignment came

	handlerCtx     context.Context // the parent of every handler's context
	cancelHandlers context.CancelFunc
	stopFetching   context.CancelFunc

	// mu guards the fields below, the shared half of each claim, and the fields
	// of the groupConsumer that change.
	mu       sync.Mutex
	progress sync.Cond    // signalled when a commit is sent or answered, a claim halts, or the limit moves
	joined   bool         // the first assignment has come
	grants   []wire.Grant // the latest assignment
	claims   map[claimKey]*claim
	due      []*claim // the claims with a commit or a release to send
	inFlight int      // commits and releases
	reserved int64    // records of the limit that running handlers hold

	// unreached holds the ends of UntilEnd that the group is not known to have reached.
	unreached map[partitionID]int64

	halted  bool  // the membership is ending, so no handler call may start
	stopped bool  // stop was called, so Consume is to return rather than join again
	result  error // what Consume returns if stopped
	lostErr error // why the membership was lost, if it was
}

func newMember(g *groupConsumer, cn *conn) *member {
	m := &member{
		groupConsumer: g,
		conn:          cn,
		fetcher:       newFetcher(g.client),
		wakeCommitter: make(chan struct{}, 1),
		assigned:      make(chan struct{}, 1),
		claims:        map[claimKey]*claim{},
		unreached:     maps.Clone(g.ends),
	}
	m.progress.L = &m.mu
	return m
}

// run joins the group, works and leaves. If stopped, Consume is to return err.
// Otherwise err says how the membership was lost.
func (m *member) run(ctx context.Context, retry *retrier) (stopped bool, err error) {
	var helpers, workers sync.WaitGroup
	var fetching context.Context
	m.handlerCtx, m.cancelHandlers = context.WithCancel(m.drainCtx)
	fetching, m.stopFetching = context.WithCancel(context.WithoutCancel(ctx)) // only haltAll ends it
	defer helpers.Wait()
	defer m.conn.close() // a member leaves by closing its connection
	defer m.cancelHandlers()
	defer m.stopFetching()
	defer context.AfterFunc(ctx, func() { m.stop(nil) })()

	if err := m.join(); err != nil {
		return false, err
	}
	fetchRetry := m.client.newRetrier(m.opts.retryFor(m.client))
	fetchRetry.quiet = true // retry logs the same outage
	helpers.Go(func() { m.fetcher.run(fetching, fetchRetry) })
	helpers.Go(func() { m.reportStandby(fetching) })
	if m.opts.UntilEnd {
		helpers.Go(func() { m.pollGroup(fetching) })
	}
	for range m.opts.Concurrency {
		workers.Go(func() { m.work(fetching) })
	}
	workersDone := make(chan struct{})
	helpers.Go(func() {
		workers.Wait()
		close(workersDone)
	})

	m.commitLoop(workersDone, retry)
	return m.leave()
}

// join sends the request that stays open for the whole membership. Each part of
// its answer is an assignment.
func (m *member) join() error {
	request := wire.Join{
		Group:     m.group,
		Topics:    m.opts.Topics,
		From:      m.opts.From,
		Seen:      m.initialIDs,
		SessionMs: uint32(m.opts.SessionTimeout.Milliseconds()),
		ReleaseMs: uint32(m.opts.ReleaseTimeout.Milliseconds()),
	}
	return m.conn.send(wire.TypeJoin, &request, &exchange{reply: &wire.Empty{}, onPart: m.handleAssignment, onDone: m.lose})
}

// work runs one worker. If a handler ends the worker's goroutine, as t.Fatal
// does, work stops the consumer, since the partition would stay busy for good.
func (m *member) work(fetching context.Context) {
	returned := false
	defer func() {
		if !returned {
			m.stop(errGoexit)
		}
	}()
	m.runWorker(fetching, m)
	returned = true
}

// leave commits what is handled, once the workers have ended. Its results are run's.
func (m *member) leave() (stopped bool, err error) {
	err = m.commitLast()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !m.stopped:
		return false, m.lostErr
	case err == nil:
		return true, m.result
	}
	err = fmt.Errorf("the last records handled may not be committed, and would be delivered again: %w", err)
	return true, errors.Join(m.result, m.client.public(err, true))
}

// stop ends Consume with a result, once the running handlers have returned.
func (m *member) stop(result error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopLocked(result)
}

func (m *member) stopLocked(result error) {
	m.stopped = true
	if m.result == nil {
		m.result = result
	}
	m.haltAll()
}

// lose ends the membership at once, since another member may have the partitions by now.
func (m *member) lose(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loseLocked(err)
}

func (m *member) loseLocked(err error) {
	if m.lostErr == nil {
		m.lostErr = m.conn.membershipError(err)
	}
	m.cancelHandlers()
	m.haltAll()
	m.conn.kill(m.lostErr)
	signal(m.wakeCommitter)
}

// haltAll lets the running handlers finish, and starts no others. m.mu is held.
func (m *member) haltAll() {
	m.halted = true
	for _, cl := range m.claims {
		cl.halted.Store(true)
	}
	m.stopFetching()
	m.progress.Broadcast()
}
