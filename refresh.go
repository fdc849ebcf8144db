package weir

import (
	"context"
	"slices"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// How a producer follows topics that grow, change their settings or are made again.

func (p *producer) markStale(t *outbox) {
	if !t.stale {
		t.stale = true
		p.stale = append(p.stale, t)
		signal(p.wake)
	}
}

func (p *producer) markFresh(t *outbox) {
	t.stale = false
	p.stale = slices.DeleteFunc(p.stale, func(other *outbox) bool { return other == t })
}

func (p *producer) forget(t *outbox) {
	p.markFresh(t)
	delete(p.topics, t.name)
}

// learn takes in what a caller has looked up.
func (p *producer) learn(topic topicMeta) {
	switch t := p.topics[topic.name]; {
	case t == nil:
		p.topics[topic.name] = newOutbox(topic)
	case t.id == topic.id:
		t.grow(int(topic.settings.Partitions))
	case t.flying == 0 && !t.stale:
		p.replace(t, topic)
	default:
		p.markStale(t)
	}
}

// refresh looks a stale topic up again. p.mu is held, but let go meanwhile.
func (p *producer) refresh(ctx context.Context, l *link, t *outbox) error {
	p.mu.Unlock()
	var topic topicMeta
	var reply wire.Topics
	err := l.call(ctx, wire.TypeMetadata, &wire.Metadata{Names: []string{t.name}, Create: true}, &reply)
	if err == nil {
		topic, err = soleTopic(&reply)
	}
	p.mu.Lock()
	switch {
	case transient(err) || ctx.Err() != nil:
		return err
	case err != nil:
		p.fail(t, err)
		p.forget(t)
	case topic.id != t.id || topic.settings.Capacity != t.settings.Capacity:
		p.replace(t, topic)
	default:
		p.markFresh(t)
		for _, ln := range t.lanes {
			for _, b := range ln.batches {
				if b.state == waiting && b.refusal != nil {
					p.finish(b, 0, b.refusal)
				}
			}
			p.tidy(ln)
		}
	}
	return nil
}

// replace deals out the records of an outbox, none of them flying, afresh: the
// topic has other partitions now, or takes smaller batches.
func (p *producer) replace(old *outbox, topic topicMeta) {
	if topic.id != old.id {
		p.client.warnReplaced(topic.name)
	}
	p.forget(old)
	t := newOutbox(topic)
	p.topics[t.name] = t
	for _, ln := range old.lanes {
		for _, b := range ln.batches {
			if b.state != resolved {
				p.redeal(t, b)
			}
		}
		ln.batches = nil
	}
	p.wakeIfNeeded()
}

func (p *producer) redeal(t *outbox, b *batch) {
	b.data.Seal(0, 0, b.count)
	records := b.data.Records()
	var rec record.Record
	for _, r := range b.runs {
		r.call.unknown = r.call.unknown || b.unknown
		for i := int(r.first); i < int(r.first+r.count) && records.Next(&rec); i++ {
			switch partition := b.lane.partition; {
			case !r.pinned:
				p.place(t, r.call, i, &rec, nil)
			case partition < len(t.lanes):
				p.place(t, r.call, i, &rec, &partition)
			default:
				p.resolve(r.call, 1, noPartition(t.name, partition, len(t.lanes)), b.unknown)
			}
		}
	}
}
