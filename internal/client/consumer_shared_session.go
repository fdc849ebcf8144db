package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// A session is one connection's time as a worker in a shared group. Its leases end with it.
type session struct {
	*sharedConsumer
	conn    *conn
	changes wire.QueueChanges // the settings that it joins with
	reached map[string]uint64 // the topics that existed to get them; nil if there are no changes
	news    wire.News         // the reader's own, reused

	// The rest is guarded by the consumer's mutex.
	joined  bool  // the broker has named the worker
	lostErr error // why the session was lost, if it was

	asks         int   // that are open
	askedRecords int64 // the sum of their sizes

	// Outcomes are numbered from 1, in the order in which they are reported.
	outcomes      []wire.Outcome // those not yet sent
	reported      int64          // the number of the last one
	lastAck       int64          // the number of the last one that is an acknowledgement
	confirmedUpTo int64          // those up to this number are on the broker's disk

	inFlight   int  // answers that await their replies
	confirmDue bool // the next answer is to ask for confirmation
	retired    bool // Retire has been sent
	leaving    bool // the last answer has been sent
}

func (sc *sharedConsumer) newSession(ctx context.Context) (*session, error) {
	changes, reached, err := sc.settingsToSend(ctx)
	if err != nil {
		return nil, err
	}
	cn, err := sc.client.dial(ctx, sc.opts.SessionTimeout, true)
	if err != nil {
		return nil, err
	}
	return &session{sharedConsumer: sc, conn: cn, changes: changes, reached: reached}, nil
}

// run joins the group and works, until the session is lost or has left. It returns why it ended.
func (s *session) run(ctx context.Context, retry *retrier) error {
	var poller sync.WaitGroup
	polling, stopPolling := context.WithCancel(ctx)
	if err := s.join(); err != nil {
		s.lose(err)
	}
	if s.waitUntilJoined() {
		retry.succeeded()
		if s.opts.UntilEnd {
			poller.Go(func() { s.pollRemainder(polling) })
		}
		s.answerLoop()
	}
	stopPolling()
	s.conn.close()
	poller.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseLocked(nil)
	if s.lastAck > s.confirmedUpTo {
		s.doubt = s.lostErr
	}
	return s.lostErr
}

// join sends the request that stays open for the whole session. Each part of its answer is news.
func (s *session) join() error {
	request := wire.Work{
		Group:     s.group,
		Topics:    s.opts.Topics,
		From:      s.opts.From,
		Seen:      s.initialIDs,
		SessionMs: uint32(s.opts.SessionTimeout.Milliseconds()),
		Slots:     int32(len(s.slots)),
		Batch:     int32(s.batch),
		Changes:   s.changes,
	}
	return s.conn.send(wire.TypeWork, &request, &exchange{reply: &wire.Empty{}, onPart: s.handleNews, onDone: s.workEnded})
}

// waitUntilJoined reports false if the session is lost, or the consumer stops, first.
func (s *session) waitUntilJoined() bool {
	for {
		s.mu.Lock()
		joined, over := s.joined, s.stopped || s.lostErr != nil
		s.mu.Unlock()
		if joined || over {
			return joined
		}
		<-s.wake
	}
}

// handleNews takes in what the broker has pushed.
func (s *session) handleNews(body []byte) error {
	if err := wire.Decode(body, &s.news); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.lostErr != nil:
	case !s.joined:
		s.joined = true
		s.doubt = nil // whatever was lost is back in the queue
		maps.Copy(s.configured, s.reached)
		signal(s.wake)
	case len(s.news.Leases) > 0:
		return s.assign()
	default:
		for _, lease := range s.news.Revoked {
			s.revoke(lease)
		}
	}
	return nil
}

// assign hands the delivery in s.news to an idle slot. s.mu is held.
func (s *session) assign() error {
	records := len(s.news.Leases)
	if s.asks == 0 || records > int(s.news.Asked) {
		return errors.New("it delivered records that were not asked for")
	}
	s.asks--
	s.askedRecords -= int64(s.news.Asked)
	if s.opts.Limit > 0 {
		signal(s.wake) // the part of the ask that went unused may be asked for again
	}
	s.noteTopic(s.news.TopicName, s.news.Topic)

	sl := s.idle[0]
	s.idle = s.idle[1:]
	s.busy++
	s.held += int64(records)
	sl.session = s
	sl.delivery, s.news = s.news, sl.delivery // the two take turns with their memory
	signal(sl.start)
	return nil
}

// noteTopic follows a topic that is new, or has been replaced. s.mu is held.
func (s *session) noteTopic(name string, id uint64) {
	known, seen := s.topicIDs[name]
	if known == id {
		return
	}
	s.topicIDs[name] = id
	if s.reached != nil {
		s.configured[name] = id
	}
	switch {
	case seen && s.opts.UntilEnd:
		s.stopLocked(s.client.public(topicGone(name), false))
	case seen:
		s.client.logTopicReplaced(name)
	}
}

// revoke cancels the handler that is running a lease, if one still is. s.mu is held.
func (s *session) revoke(lease wire.Lease) {
	for _, sl := range s.slots {
		if sl.session != s || sl.ctx.Err() != nil {
			continue
		}
		if slices.ContainsFunc(sl.delivery.Leases, func(l wire.Leased) bool { return l.Number == lease.Number }) {
			s.client.log.Warn("a lease was revoked; cancelling its handler",
				"group", s.group, "topic", sl.delivery.TopicName, "partition", lease.Partition, "offset", lease.Offset)
			sl.cancel()
			return
		}
	}
}

// workEnded is told why the broker has ended the worker. After Leave that is
// expected, and the reply to Leave is still to come.
func (s *session) workEnded(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.leaving {
		s.loseLocked(err)
	}
}

// lose ends the session at once, since other workers may have its records by now.
func (s *session) lose(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseLocked(err)
}

func (s *session) loseLocked(err error) {
	if s.lostErr != nil {
		return
	}
	s.lostErr = s.conn.membershipError(err)
	for _, sl := range s.slots {
		if sl.session == s && sl.ctx.Err() == nil {
			first := sl.delivery.Leases[0]
			s.client.log.Warn("a lease was lost; cancelling its handler",
				"group", s.group, "topic", sl.delivery.TopicName, "partition", first.Partition, "offset", first.Offset)
			sl.cancel()
		}
	}
	s.conn.kill(s.lostErr)
	s.confirmed.Broadcast()
	signal(s.wake)
}

// membershipError is why a member or a worker has lost its place in a group,
// given the error, if any, with which the broker ended one of its requests.
func (cn *conn) membershipError(err error) error {
	switch {
	case err == nil:
		return cn.lostError(errors.New("it ended the membership"), errcode.Retry)
	case CodeOf(err) == errcode.SyncFailed: // the broker is stopping, and may be started again
		return cn.lostError(err, errcode.Unknown)
	}
	return err
}
