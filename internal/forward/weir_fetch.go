package forward

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

const (
	// mostFetched takes 1.7 s at 10 Mbit/s, so a delay of 200 ms between fetches costs little.
	mostFetched = 2 << 20
	// scanBytes is the size of a fetch that looks for a group's place.
	scanBytes = 256 << 10
)

// A weirFetch is one request for records, for the tracks that want more.
type weirFetch struct {
	backlog *backlog
	request wire.Fetch
	tracks  []*track // of each entry in request.From
	room    int      // bytes of the backlog that it may fill

	// Set by the link's reader, until the answer has come.
	served    int // entries of request.From that the broker has passed
	bytes     int
	overflown bool   // some records were dropped for lack of room, and will be fetched again
	failed    *track // a track that cannot be read further
	failure   error  // why it cannot
}

// fetchLoop reads records into the backlog, until ctx ends or a partition cannot be read.
func (w *weirSide) fetchLoop(ctx context.Context, b *backlog) error {
	size := newPace(mostFetched)
	var first partition // where the next fetch begins, since one may run out of bytes
	var pause backoff
	for {
		link, err := w.awaitLink(ctx)
		if err != nil {
			return err
		}
		f := &weirFetch{backlog: b}
		if err := b.await(ctx, func() bool { return f.plan(first, size.bytes) }); err != nil {
			return err
		}
		began := time.Now()
		err = f.run(ctx, link)
		switch {
		case err != nil && !weirTemporary(err):
			return err
		case f.failure != nil && !weirTemporary(f.failure):
			// The records before the failure are forwarded first, or no run would ever get past them.
			return cmp.Or(b.await(ctx, func() bool { return f.failed.unstored == 0 }), f.failure)
		case err != nil || f.failure != nil:
			size.lose(size.bytes)
			if err := pause.wait(ctx); err != nil {
				return err
			}
			continue
		case f.overflown:
			size.lose(size.bytes / 2)
		default:
			size.observe(f.bytes, time.Since(began), 2*f.bytes >= size.bytes)
		}
		pause = backoff{}
		first = f.tracks[f.served%len(f.tracks)].partition
	}
}

// plan fills in the request, and reports whether any track wants more. The backlog's mutex is held.
func (f *weirFetch) plan(first partition, maxBytes int) bool {
	b := f.backlog
	var tracks []*track
	f.room = backlogBytes
	for _, t := range b.tracks {
		if b.wants(t) {
			tracks = append(tracks, t)
			f.room = min(f.room, b.room(t.route))
		}
	}
	order := func(t *track, p partition) int {
		return cmp.Or(cmp.Compare(t.topic, p.topic), cmp.Compare(t.index, p.index))
	}
	slices.SortFunc(tracks, func(t, u *track) int { return order(t, u.partition) })
	at, _ := slices.BinarySearchFunc(tracks, first, order)
	f.tracks = slices.Concat(tracks[at:], tracks[:at])

	// Records grow here, as each gains its time.
	maxBytes = min(maxBytes, f.room*3/4)
	f.request = wire.Fetch{WaitMs: uint32(limits.FetchWait.Milliseconds()), MaxBytes: int32(maxBytes), PartitionBytes: int32(maxBytes)}
	for _, t := range f.tracks {
		f.request.From = append(f.request.From, wire.FetchFrom{Topic: t.topicID, Partition: t.index, Offset: t.next})
	}
	return len(f.tracks) > 0
}

// run makes the request, and returns when its answer has come. It cuts the broker's wait
// short if a track wants something that was not asked for.
func (f *weirFetch) run(ctx context.Context, link *client.Link) error {
	asked := make(map[*track]int64, len(f.tracks))
	for i, t := range f.tracks {
		asked[t] = f.request.From[i].Offset
	}
	outdated := func() bool {
		for _, t := range f.backlog.tracks {
			if offset, ok := asked[t]; f.backlog.wants(t) && (!ok || t.next < offset) {
				return true
			}
		}
		return false
	}

	waiting, endWait := context.WithCancel(ctx)
	defer endWait()
	answer := make(chan error, 1)
	link.Send(wire.TypeFetch, &f.request, &wire.Fetched{}, f.handlePart, func(err error) {
		answer <- err
		endWait()
	})
	if f.backlog.await(waiting, outdated) == nil {
		link.Send(wire.TypeFetch, &wire.Fetch{}, &wire.Fetched{}, nil, func(error) {}) // the first fetch gets any error too
	}
	return <-answer // connect closes the link when ctx ends
}

// handlePart queues one partition's records.
func (f *weirFetch) handlePart(body []byte) error {
	var part wire.FetchPart
	if err := wire.Decode(body, &part); err != nil {
		return err
	}
	skip := slices.IndexFunc(f.request.From[f.served:], func(from wire.FetchFrom) bool {
		return from.Topic == part.Topic && from.Partition == part.Partition
	})
	if skip < 0 {
		return fmt.Errorf("it sent partition %d out of turn", part.Partition)
	}
	t := f.tracks[f.served+skip]
	from := f.request.From[f.served+skip].Offset
	f.served += skip + 1
	f.bytes += len(part.Batches)

	builder := runBuilder{track: t}
	next, gaps, err := readPart(&part, extent{from, t.stop}, func(offset int64, r *record.Record) bool {
		builder.add(offset, r)
		full := builder.memory > max(f.room, mostFetched)
		f.overflown = f.overflown || full
		return !full
	})
	runs := builder.finish()
	f.room -= builder.memory

	b := f.backlog
	b.update(func() {
		if !t.reading || t.next != from { // the partition was lost or moved meanwhile
			return
		}
		for _, gap := range gaps {
			b.miss(t, gap)
		}
		b.add(t, runs, next)
		switch {
		case errcode.Is(err, errcode.UnknownTopic) && b.ends == nil:
			t.reading = false // an assignment will follow
		case err != nil:
			f.failure = fmt.Errorf("topic %q partition %d offset %d: %w", t.topic, t.index, next, err)
			f.failed = t
		}
	})
	return nil
}

// readPart visits a part's records that lie in an extent, until visit returns false. It gives
// each record a time. It returns the offset to read next, and the gaps that it passed.
func readPart(part *wire.FetchPart, e extent, visit func(int64, *record.Record) bool) (next int64, gaps []extent, err error) {
	next = e.start
	skipTo := func(offset int64) {
		if to := min(offset, e.end); to > next {
			gaps = append(gaps, extent{next, to})
			next = to
		}
	}
	if part.Err != nil && part.Err.Code == errcode.OutOfRange && next < part.Start {
		skipTo(part.Start)
		return next, gaps, nil
	}
	if part.Err != nil {
		return next, nil, part.Err
	}

	var rec record.Record
	for rest := part.Batches; len(rest) > 0 && next < e.end; {
		var b record.Batch
		b, rest, err = record.Split(rest)
		if err != nil {
			return next, gaps, errcode.New(errcode.Damaged, "damaged on the broker's disk or on the way here: %v", err)
		}
		if b.IsGap() {
			skipTo(b.End())
			continue
		}
		skipTo(b.Offset())
		records := b.Records()
		for offset := b.Offset(); next < e.end && records.Next(&rec); offset++ {
			if offset < next {
				continue
			}
			if !rec.HasTime {
				rec.Time = b.Time()
				rec.HasTime = true
			}
			next++
			if !visit(offset, &rec) {
				return next, gaps, nil
			}
		}
		if err := records.Err(); err != nil {
			return next, gaps, err
		}
	}
	return next, gaps, nil
}

func (w *weirSide) scan(ctx context.Context, p partition, e extent, visit func(int64, *record.Record)) error {
	info, err := w.describe(ctx, p.topic)
	if err != nil {
		return err
	}
	for e.start < e.end {
		var part wire.FetchPart
		err := persist(ctx, weirTemporary, func() error {
			return w.fetchOne(ctx, wire.FetchFrom{Topic: info.id, Partition: p.index, Offset: e.start}, &part)
		})
		if err != nil {
			return err
		}
		next, _, err := readPart(&part, e, func(offset int64, r *record.Record) bool {
			visit(offset, r)
			return true
		})
		if err != nil || next == e.start {
			return err
		}
		e.start = next
	}
	return nil
}

// fetchOne fetches from one partition, with no wait. It leaves part alone if there is nothing.
func (w *weirSide) fetchOne(ctx context.Context, from wire.FetchFrom, part *wire.FetchPart) error {
	link, err := w.awaitLink(ctx)
	if err != nil {
		return err
	}
	request := wire.Fetch{MaxBytes: scanBytes, PartitionBytes: scanBytes, From: []wire.FetchFrom{from}}
	answer := make(chan error, 1)
	onPart := func(body []byte) error { return wire.Decode(slices.Clone(body), part) }
	link.Send(wire.TypeFetch, &request, &wire.Fetched{}, onPart, func(err error) { answer <- err })
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
