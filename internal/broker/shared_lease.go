package broker

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// A client with no lasting connection takes leases that run out by time, and refers to each lease
// by name. Each request for leases is a worker of its own.

// LeaseRequest asks for leases that run out by time.
type LeaseRequest struct {
	Group, Topic string
	Client, Addr string // so that people can recognise the worker
	Limit        int
	Duration     time.Duration
	Wait         time.Duration // how long to wait for a record, if none is ready
	Reserve      Reserve
}

// TimedLease is a record under a lease that runs out by time.
type TimedLease struct {
	Leased
	Name   string
	Record record.Record
}

// Lease takes up to req.Limit records, making the group if need be. It returns no leases if no
// record is ready within req.Wait.
func (b *Broker) Lease(ctx context.Context, req LeaseRequest) ([]TimedLease, error) {
	t, err := b.checkLeaseRequest(req)
	if err != nil {
		return nil, err
	}
	w, err := b.Work(ctx, WorkerSpec{
		MemberSpec: MemberSpec{Group: req.Group, Client: req.Client, Addr: req.Addr, Topics: []string{req.Topic}},
		Slots:      1, Batch: req.Limit,
		lease: limits.MaxLease, // until the lease is handed over, so that the broker's own delays cost no job an attempt
	})
	if err != nil {
		return nil, err
	}
	news, err := w.awaitDelivery(ctx, t, req)
	if err != nil || len(news.Leases) == 0 {
		w.Leave()
		return nil, err
	}
	leases := make([]TimedLease, len(news.Leases))
	records := news.Records.Records()
	for i, l := range news.Leases {
		leases[i] = TimedLease{Leased: l, Name: b.leaseName(req.Group, l.Lease)}
		records.Next(&leases[i].Record)
	}
	return leases, w.whileWorker(func(s *sharedGroup) {
		for _, l := range leases {
			s.state.Extend(b.queueTime(), l.Lease, req.Duration)
		}
		s.state.Retire(w.id)
		w.end(errcode.New(errcode.MemberDropped, "the request has been answered"))
	})
}

func (b *Broker) checkLeaseRequest(req LeaseRequest) (*Topic, error) {
	switch {
	case req.Limit < 1 || req.Limit > limits.LeaseBatch:
		return nil, errcode.New(errcode.Invalid, "the limit is %d; it must be from 1 to %d", req.Limit, limits.LeaseBatch)
	case req.Wait < 0 || req.Wait > limits.FetchWait:
		return nil, errcode.New(errcode.Invalid, "the wait is %v; it must be from 0 to %v", req.Wait, limits.FetchWait)
	}
	if err := cmp.Or(checkLeaseDuration(req.Duration), b.queues.store.Problem()); err != nil {
		return nil, err
	}
	return b.Topic(req.Topic)
}

func checkLeaseDuration(d time.Duration) error {
	if d < time.Millisecond || d > limits.MaxLease {
		return errcode.New(errcode.Invalid, "a lease's duration is %v; it must be from 1ms to %v", d, limits.MaxLease)
	}
	return nil
}

// awaitDelivery asks for one delivery. Even with no wait, it gets a record that was acknowledged
// before the call and is ready. If nothing is ready, the news has no records.
func (w *Worker) awaitDelivery(ctx context.Context, t *Topic, req LeaseRequest) (News, error) {
	if t.Settings().Durability == settings.Fast {
		for _, p := range t.Partitions() {
			if _, _, err := p.SyncedRange(ctx); err != nil {
				return News{}, err
			}
		}
	}
	w.s.feed() // first, so that the delivery is as full as it can be
	if err := w.whileWorker(func(s *sharedGroup) { s.state.Ask(w.id, w.spec.Batch) }); err != nil {
		return News{}, err
	}
	timeout := time.NewTimer(req.Wait)
	defer timeout.Stop()
	for late := false; ; {
		news, ok, err := w.Poll(req.Reserve)
		switch {
		case err != nil || len(news.Leases) > 0:
			return news, err
		case ok: // a lease was revoked before it was sent
			continue
		case late && !w.holdsLeases():
			return News{}, nil
		}
		select {
		case <-w.Changed():
		case <-timeout.C:
			if err := w.s.b.queues.store.Problem(); err != nil {
				return News{}, err
			}
			late = true
			timeout.Reset(100 * time.Millisecond) // a delivery may be on its way, and its write may fail
		case <-ctx.Done():
			return News{}, ctx.Err()
		}
	}
}

func (w *Worker) holdsLeases() (holds bool) {
	_ = w.whileWorker(func(s *sharedGroup) { holds = s.state.Holds(w.id) > 0 }) // a worker that has ended holds none
	return holds
}

// LeaseRef is what a lease's name says.
type LeaseRef struct {
	Group string
	dispatch.Lease
	signed bool // this process signed the name, so it is not from before a restart
}

// A lease's name is these fields, in base64 for URLs:
//
//	0  u64   topic
//	8  u32   partition
//	12 i64   offset
//	20 u64   the lease's number
//	28       the group's name
//	   [12]  a signature of all that, so that a name cannot be guessed
//	   u32   CRC-32C of all that, so that a mistyped name can be told from an ended lease
//
// The name says which record the lease was for, so the broker need not remember a lease that has ended.
const (
	leaseFields    = 28
	leaseSignature = 12
	leaseChecksum  = 4
)

var leaseEncoding = base64.RawURLEncoding.Strict()

func (b *Broker) leaseName(group string, l dispatch.Lease) string {
	name := binary.BigEndian.AppendUint64(nil, l.Topic)
	name = binary.BigEndian.AppendUint32(name, uint32(l.Partition))
	name = binary.BigEndian.AppendUint64(name, uint64(l.Offset))
	name = binary.BigEndian.AppendUint64(name, l.Number)
	name = append(name, group...)
	name = append(name, b.signLease(name)...)
	return leaseEncoding.EncodeToString(binary.BigEndian.AppendUint32(name, record.Checksum(0, name)))
}

func (b *Broker) signLease(fields []byte) []byte {
	mac := hmac.New(sha256.New, b.queues.leaseKey[:])
	mac.Write(fields)
	return mac.Sum(nil)[:leaseSignature]
}

// ParseLease reads a lease's name. The lease may have ended.
func (b *Broker) ParseLease(name string) (LeaseRef, error) {
	data, err := leaseEncoding.DecodeString(name)
	end := len(data) - leaseChecksum
	if err != nil || len(name) != leaseEncoding.EncodedLen(len(data)) || // the decoder passes over line ends
		end <= leaseFields+leaseSignature || binary.BigEndian.Uint32(data[end:]) != record.Checksum(0, data[:end]) {
		return LeaseRef{}, errcode.New(errcode.Invalid, "%.100q is not the name of a lease", name)
	}
	fields, signature := data[:end-leaseSignature], data[end-leaseSignature:end]
	ref := LeaseRef{Group: string(fields[leaseFields:]), signed: hmac.Equal(signature, b.signLease(fields))}
	ref.Topic = binary.BigEndian.Uint64(fields)
	ref.Partition = int32(binary.BigEndian.Uint32(fields[8:]))
	ref.Offset = int64(binary.BigEndian.Uint64(fields[12:]))
	ref.Number = binary.BigEndian.Uint64(fields[20:])
	return ref, nil
}

var errLeaseEnded = errcode.New(errcode.LeaseEnded,
	"the lease has ended, so nothing was changed: it ran out or was answered, an operator moved its record, or the broker restarted")

// AnswerLease applies an outcome to the lease ref, and returns once the outcome is on the disk.
// It ignores the outcome's own Lease field. Acknowledging a finished record is not an error, even
// under a lease that has ended, so a client may repeat its request.
func (b *Broker) AnswerLease(ctx context.Context, ref LeaseRef, o dispatch.Outcome) error {
	o.Lease = ref.Lease
	if err := checkOutcome(&o); err != nil {
		return err
	}
	err := b.withLease(ref, func(state *dispatch.Group) bool {
		return ref.signed && state.Answer(b.queueTime(), o) || o.Kind == dispatch.Done && state.IsFinished(ref.Place)
	})
	if err != nil {
		return err
	}
	return b.SyncQueues(ctx)
}

// ExtendLease makes a lease last for d from now.
func (b *Broker) ExtendLease(ref LeaseRef, d time.Duration) error {
	if err := checkLeaseDuration(d); err != nil {
		return err
	}
	return b.withLease(ref, func(state *dispatch.Group) bool { return ref.signed && state.Extend(b.queueTime(), ref.Lease, d) })
}

// withLease runs use on a lease's dispatcher. use reports whether the lease was still held.
func (b *Broker) withLease(ref LeaseRef, use func(*dispatch.Group) bool) error {
	if err := b.running(); err != nil {
		return err
	}
	s, err := b.lockShared(ref.Group)
	if err != nil {
		return errLeaseEnded
	}
	defer s.unlock()
	defer s.carryOut()
	s.state.Tick(b.queueTime()) // so that a lease ends on time, however late its alarm is
	if !use(s.state) {
		return errLeaseEnded
	}
	return nil
}
