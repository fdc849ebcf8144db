package clustersim

import (
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/limits"
)

const ms = time.Millisecond

// A world is one cluster, its clients and its queue of events.
type world struct {
	rand      *rand.Rand
	now       time.Duration
	queue     events
	scheduled int64

	limits   limits.Limits
	machines []*machine
	byID     map[uint64]*machine // has the ids of the past too
	weather  weather
	// filter, if it is set, sees each message as it is sent, and returns false to drop it.
	filter      func(from, to *machine, m message) bool
	unanswering *machine // no pull reaches it

	clients
	history clustercheck.History
	stamps  int64

	unmet  error // what a script has required in vain
	counts map[string]int64
	digest hash.Hash64 // of every message, disk operation and answer, with its time
	trace  io.Writer   // or nil
}

func newWorld(seed uint64, trace io.Writer) *world {
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 0)), byID: map[uint64]*machine{}, counts: map[string]int64{}, digest: fnv.New64a(), trace: trace,
		limits: limits.Limits{JournalBytes: 4 << 10, ReserveBytes: 16 << 10, MinFree: 32 << 10},
	}
	w.history.Capacities = map[string]int64{}
	return w
}

type event struct {
	at    time.Duration
	order int64
	do    func()
}

// events is a heap. Events of the same time run in the order in which they were scheduled.
type events []*event

func (q events) Len() int      { return len(q) }
func (q events) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *events) Push(e any)   { *q = append(*q, e.(*event)) }

func (q events) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].order < q[j].order
}

func (q *events) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) {
	w.scheduled++
	heap.Push(&w.queue, &event{w.now + d, w.scheduled, do})
}

// repeat calls do about once in each period, until it returns false.
func (w *world) repeat(period time.Duration, do func() bool) {
	w.after(w.between(period/2, period*3/2), func() {
		if do() {
			w.repeat(period, do)
		}
	})
}

// runUntil runs events until done holds or the limit has passed, and reports whether done holds.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	deadline := w.now + limit
	for !done() {
		if len(w.queue) == 0 || w.queue[0].at > deadline {
			w.now = max(w.now, deadline)
			return false
		}
		e := heap.Pop(&w.queue).(*event)
		w.now = max(w.now, e.at)
		e.do()
	}
	return true
}

// runFor lets time pass. An event may call it too: that is how the rest of the world goes on while
// a worker waits for an fsync or for a peer.
func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// await is runUntil for something that must happen.
func (w *world) await(what string, limit time.Duration, done func() bool) {
	if !w.runUntil(limit, done) {
		w.failf("waited %v in vain until %s\n%s", limit, what, w.describe())
	}
}

// poll is await for a condition that lasts, and that costs too much to test after every event.
func (w *world) poll(what string, limit time.Duration, done func() bool) {
	for deadline := w.now + limit; !done(); w.runFor(50 * ms) {
		if w.now > deadline {
			w.failf("waited %v in vain until %s\n%s", limit, what, w.describe())
		}
	}
}

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rand.Int64N(int64(most-least)+1))
}

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

func pick[T any](w *world, from ...T) T { return from[w.rand.IntN(len(from))] }

// stamp is the time of a call or a return in the history.
func (w *world) stamp() int64 {
	w.stamps++
	w.note(binary.BigEndian.AppendUint64(nil, uint64(w.stamps)))
	return w.stamps
}

// note adds to the digest.
func (w *world) note(data []byte) {
	_, _ = w.digest.Write(binary.BigEndian.AppendUint64(data, uint64(w.now))) // a hash never fails
}

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%9.4f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...)) // only for people to read
	}
}

// A failure is the panic that ends a run.
type failure struct{ error }

func (w *world) failf(format string, args ...any) {
	panic(failure{fmt.Errorf("at %v: %s", w.now.Round(ms), fmt.Sprintf(format, args...))})
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}

// play runs a script, and returns its failure. A node's panic is a failure too.
func (w *world) play(script func()) (err error) {
	defer func() {
		switch panicked := recover().(type) {
		case nil:
		case failure:
			err = panicked.error
		default:
			err = fmt.Errorf("at %v: panic: %v\n%s", w.now.Round(ms), panicked, debug.Stack())
		}
		err = errors.Join(w.unmet, err)
	}()
	script()
	return nil
}

// countedMessages names the counts that are taken from the nodes' logs.
var countedMessages = map[string]string{
	"leading the cluster":                   "leaderships",
	"catching up":                           "catch_ups",
	"mended damage from a peer":             "segments_mended",
	"the members have changed":              "member_changes",
	"giving way, as this node cannot serve": "leaders_giving_way",
}

// A logbook is the slog.Handler of a machine.
type logbook struct{ *machine }

func (l logbook) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l logbook) WithGroup(string) slog.Handler      { return l }

func (l logbook) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || l.w.trace != nil
}

func (l logbook) Handle(_ context.Context, r slog.Record) error {
	if name, counted := countedMessages[r.Message]; counted {
		l.w.counts[name]++
	}
	l.said[r.Message]++
	line := r.Message
	r.Attrs(func(a slog.Attr) bool {
		if a.Key == "why" {
			l.said[a.Value.String()]++
		}
		if l.w.trace != nil {
			line += " " + a.String()
		}
		return true
	})
	l.w.tracef("%s: %s", l.name, line)
	return nil
}
