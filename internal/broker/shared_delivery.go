package broker

import (
	"errors"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// A delivery reaches its worker in three steps. The dispatcher decides it. Once its attempts are
// written, it goes into the worker's inbox. Then the goroutine that calls Poll reads its records.
// So a worker that stops reading holds only one delivery in memory.

// A notice is something that a worker is to be told: a delivery, or else a revoked lease.
type notice struct {
	worker   *Worker
	delivery dispatch.Delivery
	revoked  dispatch.Lease
}

func (s *sharedGroup) notices(d dispatch.Decisions) (notices []notice) {
	for _, r := range d.Revoked {
		if w := s.workers[r.Worker]; w != nil {
			notices = append(notices, notice{worker: w, revoked: r.Lease})
		}
	}
	for _, delivery := range d.Deliveries {
		notices = append(notices, notice{worker: s.workers[delivery.Worker], delivery: delivery})
	}
	return notices
}

// send puts notices in their workers' inboxes, unless err says that their entries were not stored.
func send(notices []notice, err error) {
	if err != nil {
		return // the broker is stopping, and will end the workers
	}
	for _, n := range notices {
		n.worker.inbox.add(n)
	}
}

// An inbox holds what a worker has yet to be told.
type inbox struct {
	signal chan struct{}

	mu      sync.Mutex // guards the rest; nothing else is locked under it
	notices []notice
	err     error // why the worker has ended
}

func (in *inbox) add(n notice) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.err == nil {
		in.notices = append(in.notices, n)
		in.wake()
	}
}

func (in *inbox) end(why error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.err, in.notices = why, nil
	in.wake()
}

func (in *inbox) ended() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.err
}

func (in *inbox) wake() {
	select {
	case in.signal <- struct{}{}:
	default:
	}
}

// take returns the oldest notice, if there is one.
func (in *inbox) take() (n notice, ok bool, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.notices) == 0 {
		return n, false, in.err
	}
	n = in.notices[0]
	in.notices[0] = notice{}
	if len(in.notices) == 1 {
		in.notices = in.notices[:0] // in the usual case, keep the slice's memory
	} else {
		in.notices = in.notices[1:]
	}
	return n, true, nil
}

// News is one thing that a worker is told: a delivery, or else that a lease has been revoked.
type News struct {
	Topic   *Topic
	Asked   int          // the size in the ask that the delivery answers
	Leases  []Leased     // one for each record
	Records record.Batch // its offsets and time mean nothing
	Revoked dispatch.Lease
}

// Leased is a lease, and when its record was appended, in Unix ms.
type Leased struct {
	dispatch.Attempt
	Appended int64
}

// Reserve waits until the caller may hold that many more bytes in memory.
type Reserve func(bytes int) error

// leaseBytes is what a lease takes in memory on its way to a worker, beyond its record.
const leaseBytes = 192

// Changed is signalled when Poll may have something to return.
func (w *Worker) Changed() <-chan struct{} { return w.inbox.signal }

// Poll returns the worker's next news, or false if there is none yet. After an error the worker
// has ended, or the caller must end it. Only one goroutine may call Poll.
func (w *Worker) Poll(reserve Reserve) (News, bool, error) {
	for {
		n, ok, err := w.inbox.take()
		switch {
		case !ok:
			return News{}, false, err
		case len(n.delivery.Attempts) == 0:
			return News{Revoked: n.revoked}, true, nil
		}
		if err := reserve(n.delivery.Bytes + leaseBytes*len(n.delivery.Attempts)); err != nil {
			return News{}, false, err
		}
		if news := w.load(n.delivery); len(news.Leases) > 0 {
			return news, true, nil
		}
	}
}

// load reads a delivery's records. It leaves out those whose leases have ended meanwhile, and
// those that cannot be read. If no record is left, it asks for another delivery on the worker's
// behalf.
func (w *Worker) load(d dispatch.Delivery) News {
	news := News{Asked: d.Asked, Leases: make([]Leased, 0, len(d.Attempts))}
	news.Records = record.Begin(make([]byte, 0, record.HeaderSize+d.Bytes))
	var held []dispatch.Attempt
	news.Topic, held = w.stillHeld(d.Attempts)
	var unread []dispatch.Outcome
	for _, a := range held {
		stored, err := w.s.b.readRecord(a.Place)
		if stored == nil {
			unread = append(unread, unreadable(a.Lease, err))
			continue
		}
		news.Leases = append(news.Leases, Leased{a, stored.appended})
		news.Records = news.Records.Append(&stored.Record)
		p := news.Topic.Partitions()[a.Partition]
		p.RecordsOut.Add(1)
		p.BytesOut.Add(int64(stored.size))
	}
	news.Records.Seal(0, 0, len(news.Leases))

	if len(unread) > 0 || len(news.Leases) == 0 {
		_ = w.whileWorker(func(s *sharedGroup) { // if the worker has ended, the next Poll says so
			w.applyOutcomes(unread)
			if len(news.Leases) == 0 {
				s.state.Ask(w.id, d.Asked)
			}
		})
	}
	return news
}

// stillHeld returns those of a delivery's attempts whose leases have not ended, and their topic.
func (w *Worker) stillHeld(attempts []dispatch.Attempt) (t *Topic, held []dispatch.Attempt) {
	s := w.s
	s.whileShared(func() {
		held = slices.DeleteFunc(attempts, func(a dispatch.Attempt) bool {
			_, ok := s.state.Holder(a.Lease)
			return !ok
		})
		if len(held) > 0 {
			t = s.queues[held[0].Topic].topic
		}
	})
	return t, held
}

// readRecord returns the record at a place, or nil if it has expired or is in a gap.
func (b *Broker) readRecord(at dispatch.Place) (*storedRecord, error) {
	t, err := b.TopicByID(at.Topic)
	if err == nil {
		t, err = t.Usable()
	}
	if err != nil {
		return nil, errcode.New(errcode.Unavailable, "its topic is out of service: %v", err)
	}
	p, err := t.Partition(at.Partition)
	if err != nil {
		return nil, err
	}
	return b.queues.cache.readOne(p, at.Offset)
}

// unreadable is the outcome of a lease whose record could not be read. err is the reason, or nil
// if the record is gone.
func unreadable(l dispatch.Lease, err error) dispatch.Outcome {
	switch {
	case err == nil:
		return dispatch.Outcome{Lease: l, Kind: dispatch.Gone}
	case errcode.Is(err, errcode.Damaged) && !isOnNode(err):
		return dispatch.Outcome{Lease: l, Kind: dispatch.FailedForGood, Error: errorText(err.Error())}
	}
	return dispatch.Outcome{Lease: l, Kind: dispatch.Outage, Error: errorText("the broker could not read it: " + err.Error())}
}

// isOnNode reports whether damage may yet be mended from a peer, so that it must fail no job.
func isOnNode(err error) bool {
	d, _ := errors.AsType[commitlog.Damage](err)
	return d.OnNode
}
