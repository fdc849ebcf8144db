package clustersim

import (
	"time"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// A session stands for the broker of one leadership, and for the connections to it. A real broker
// has goroutines, so it cannot run here. Requests and answers keep their order, as on a socket.
type session struct {
	*node.Leadership
	p       *process
	w       *world
	latency time.Duration
	closing bool

	unanswered int              // queries: see isBusy
	changing   bool             // a change is under way; a broker makes one at a time
	commits    map[cursor]int64 // as of replayed
	replayed   int64            // an offset of __offsets
}

func newSession(p *process, l *node.Leadership) *session {
	return &session{Leadership: l, p: p, w: p.w, latency: p.w.between(ms/10, 2*ms), commits: map[cursor]int64{}}
}

func (s *session) isOver() bool { return s.p.dead || s.Context().Err() != nil }

// request sends a request, which is lost if the leadership ends first.
func (s *session) request(serve func()) {
	s.w.after(s.latency, func() {
		s.p.run(&s.p.requests, func() {
			if !s.isOver() {
				serve()
			}
		})
	})
}

// query is request for a call that the checker must find a place for in one order.
func (s *session) query(serve func()) {
	s.unanswered++
	s.request(func() {
		s.unanswered--
		serve()
	})
}

// isBusy tells the clients to begin no query. The checker's search doubles with each that is under way at once.
func (s *session) isBusy() bool { return s.unanswered >= 7 }

// answer sends an answer, unless the leadership has ended.
func (s *session) answer(receive func()) {
	if !s.isOver() {
		s.w.after(s.latency, receive)
	}
}

// answerSuccess sends a success even after the leadership has ended. A broker would not, but a
// node must never report a false success, and the checker should not depend on the broker's silence.
func (s *session) answerSuccess(receive func()) {
	if !s.p.dead {
		s.w.after(s.latency, receive)
	}
}

// answerConfirmed sends what has just been read, once a majority has confirmed the leadership.
func (s *session) answerConfirmed(receive func()) {
	s.unanswered++
	s.ConfirmThen(func(err error) {
		s.unanswered--
		if err == nil {
			s.answerSuccess(receive)
		}
	})
}

// hasRoom is a broker's test of min-free, on its own disk and on its followers'.
func (s *session) hasRoom() bool {
	own, err := s.p.Storage.Spare()
	s.w.must(err)
	followers, _ := s.Spare()
	return min(own, followers) >= 0
}

func logID(p clustercheck.Partition) commitlog.LogID {
	return commitlog.LogID{Topic: p.Life, Partition: int32(p.Index)}
}

// log finds a partition's log, or returns nil.
func (p *process) log(part clustercheck.Partition) *commitlog.Log {
	return p.Storage.Logs().Log(logID(part))
}

// sessions lists the sessions that have not ended. A paused or cut-off leader still has one.
func (w *world) sessions() (all []*session) {
	for _, m := range w.machines {
		if m.proc != nil && m.proc.session != nil && !m.proc.session.isOver() {
			all = append(all, m.proc.session)
		}
	}
	return all
}

// anySession is where a client that dials now ends up, or nil.
func (w *world) anySession() *session {
	all := w.sessions()
	if len(all) == 0 {
		return nil
	}
	return pick(w, all...)
}
