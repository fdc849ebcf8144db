package weir

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// A member is one stay in a group, which lasts as long as its link.
//
// The link's reader brings assignments, the feed brings records, workers
// (worker.go) handle them, and run sends the commits (commit.go).
//
// What must stay true:
//
//   - A claim's done never passes a record whose handler has not succeeded.
//   - A partition has one claim at a time, so one handler call at a time, even
//     across a seek. A member's workers end before the next member begins.
//   - A grant is released only after its last commit has been sent.
type member struct {
	*consumer
	link *link
	feed *feed
	wake chan struct{} // for run: there is something to send, or an answer came

	handlers       context.Context // the parent of every handler's context
	cancelHandlers context.CancelFunc
	stopFeed       context.CancelFunc

	mu       sync.Mutex // guards the rest, the shared half of each claim, and the consumer
	progress sync.Cond  // a commit was sent or answered, a claim halted, or the limit moved
	joined   bool
	grants   []wire.Grant // the latest assignment
	claims   map[claimKey]*claim
	due      []*claim // those with a commit or a release to send
	flying   int      // commits and releases
	reserved int64    // of the limit, by handlers that are running

	short map[partitionID]int64 // the ends that the group is not known to have reached

	stopping bool
	result   error // of Consume, if it was stopped on purpose
	finished bool  // it was
	lost     error // why the membership ended by itself
}

// A claimKey goes by name, so that a topic that is made again waits its turn too.
type claimKey struct {
	topic     string
	partition int32
}

// A claim is the member's work under one grant.
type claim struct {
	held   wire.Held
	cursor *cursor
	ctx    context.Context
	cancel context.CancelFunc
	halted atomic.Bool  // start no more calls
	done   atomic.Int64 // all below this offset is handled

	// The shared half.
	busy            bool // a worker has it
	revoked         bool // it is to be released
	void            bool // it has been released or lost, and can commit no more
	due             bool
	sent, committed int64
	missed          int64 // since the last commit sent

	task // the half that belongs to the worker
}

func newMember(k *consumer, l *link) *member {
	m := &member{consumer: k, link: l, feed: newFeed(k.client), wake: make(chan struct{}, 1), claims: map[claimKey]*claim{}}
	m.progress.L = &m.mu
	m.short = maps.Clone(k.ends)
	return m
}

// run is the whole stay. If finished, Consume is to return err; otherwise err
// says how the membership was lost.
func (m *member) run(ctx context.Context, retry *retrier) (finished bool, err error) {
	var helpers, workers sync.WaitGroup
	var feeding context.Context
	m.handlers, m.cancelHandlers = context.WithCancel(ctx)
	feeding, m.stopFeed = context.WithCancel(context.WithoutCancel(ctx)) // only haltAll ends it
	defer helpers.Wait()
	defer m.link.close() // which is how a member leaves
	defer m.cancelHandlers()
	defer m.stopFeed()
	defer context.AfterFunc(ctx, func() { m.stop(nil) })()

	join := wire.Join{
		Group: m.group, Topics: m.topics, From: m.origin.position, Seen: m.surveyed,
		SessionMs: uint32(m.session.Milliseconds()), ReleaseMs: uint32(m.releaseTimeout.Milliseconds()),
	}
	if err := m.link.send(wire.TypeJoin, &join, &exchange{reply: &wire.Empty{}, part: m.assigned, done: m.lose}); err != nil {
		return false, err
	}
	feedRetry := m.client.retrier(m.patience(m.client))
	feedRetry.quiet = true // the member's own link tells the same story
	helpers.Go(func() { m.feed.run(feeding, feedRetry) })
	if m.untilEnd {
		helpers.Go(func() { m.watchOthers(feeding) })
	}
	for range m.concurrency {
		workers.Go(func() { m.work(feeding) })
	}
	idle := make(chan struct{})
	helpers.Go(func() { workers.Wait(); close(idle) })

	m.commitUntil(idle, retry)
	return m.leave()
}

// leave commits what is finished, once the workers have ended.
func (m *member) leave() (finished bool, err error) {
	err = m.commitLast()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !m.finished:
		return false, m.lost
	case err == nil:
		return true, m.result
	}
	err = public(fmt.Errorf("the last records handled may not be committed, and would be delivered again: %w", err), true)
	return true, errors.Join(m.result, err)
}

// stop ends Consume with a result, once the calls that are running have finished.
func (m *member) stop(result error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopLocked(result)
}

func (m *member) stopLocked(result error) {
	if m.finished = true; m.result == nil {
		m.result = result
	}
	m.haltAll()
}

// lose ends the membership at once: the partitions may be another's by now.
func (m *member) lose(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loseLocked(err)
}

func (m *member) loseLocked(err error) {
	switch {
	case m.lost != nil:
	case err == nil:
		m.lost = m.link.lost(errors.New("it ended the membership"), errcode.Retry)
	case codeOf(err) == errcode.SyncFailed: // the broker is stopping, and may be started again
		m.lost = m.link.lost(err, errcode.Unknown)
	default:
		m.lost = err
	}
	m.cancelHandlers()
	m.haltAll()
	m.link.kill(m.lost)
	signal(m.wake)
}

func (m *member) haltAll() {
	m.stopping = true
	for _, cl := range m.claims {
		cl.halted.Store(true)
	}
	m.stopFeed()
	m.progress.Broadcast()
}

func (m *member) assigned(body []byte) error {
	var assignment wire.Assignment
	if err := wire.Decode(body, &assignment); err != nil {
		return err
	}
	m.client.log.Debug("assigned", "group", m.group, "member", assignment.Member, "partitions", len(assignment.Grants))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined, m.grants = true, assignment.Grants
	m.reconcile()
	signal(m.wake)
	return nil
}

// reconcile brings the claims as near to the latest assignment as is safe now.
func (m *member) reconcile() {
	current := make(map[wire.Held]bool, len(m.grants))
	for _, g := range m.grants {
		current[held(g)] = true
	}
	for key, cl := range m.claims {
		if !current[cl.held] {
			if m.void(cl); !cl.busy {
				delete(m.claims, key)
			}
		}
	}
	for _, g := range m.grants {
		key := claimKey{g.TopicName, g.Partition}
		cl := m.claims[key]
		if cl == nil {
			cl = m.newClaim(g)
			m.claims[key] = cl
		}
		if g.Revoked && cl.held == held(g) && !cl.revoked {
			cl.revoked = true
			m.halt(cl)
			m.schedule(cl)
		}
	}
	m.checkEnd()
}

func held(g wire.Grant) wire.Held {
	return wire.Held{Topic: g.Topic, Partition: g.Partition, Grant: g.ID}
}

func (m *member) newClaim(g wire.Grant) *claim {
	if id, seen := m.ids[g.TopicName]; seen && id != g.Topic {
		if m.untilEnd {
			m.stopLocked(public(topicGone(g.TopicName), false))
		} else {
			m.client.warnReplaced(g.TopicName)
		}
	}
	m.ids[g.TopicName] = g.Topic
	id, stop := partitionID{g.Topic, g.Partition}, int64(never)
	if m.untilEnd {
		stop = m.ends[id]
	}
	cl := &claim{held: held(g), cursor: newCursor(g.TopicName, id, g.Offset, stop), sent: g.Offset}
	cl.cursor.claim = cl
	cl.ctx, cl.cancel = context.WithCancel(m.handlers)
	cl.done.Store(g.Offset)
	m.noteCommitted(cl, g.Offset)
	if m.stopping || g.Revoked {
		cl.halted.Store(true)
	} else {
		m.feed.add(cl.cursor)
	}
	return cl
}

// halt lets a claim finish its current call, and start no other.
func (m *member) halt(cl *claim) {
	cl.halted.Store(true)
	m.feed.remove(cl.cursor)
	m.progress.Broadcast()
}

func (m *member) void(cl *claim) {
	cl.void = true
	cl.cancel()
	m.halt(cl)
}
