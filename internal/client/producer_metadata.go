package client

// How a producer follows topics that grow, change their settings or are made again.

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// lookUp asks the broker about a topic on behalf of a call, and brings the
// topic's queue up to date. p.mu is not held.
func (p *producer) lookUp(ctx context.Context, name string) error {
	if err := settings.CheckTopicName(name); err != nil {
		return err
	}
	topic, err := p.client.lookUp(ctx, name, true)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	tq := p.topics[topic.Name]
	switch {
	case tq == nil:
		p.topics[topic.Name] = newTopicQueue(topic)
	case tq.ID == topic.ID:
		tq.grow(int(topic.Settings.Partitions))
	case tq.inFlight == 0 && !tq.stale:
		p.replaceTopic(tq, topic)
	default:
		p.markStale(tq)
	}
	return nil
}

// markStale stops a topic's batches until the sender has looked the topic up again.
func (p *producer) markStale(tq *topicQueue) {
	if !tq.stale {
		tq.stale = true
		p.stale = append(p.stale, tq)
		signal(p.wakeSender)
	}
}

func (p *producer) markFresh(tq *topicQueue) {
	tq.stale = false
	p.stale = slices.DeleteFunc(p.stale, func(other *topicQueue) bool { return other == tq })
}

func (p *producer) forgetTopic(tq *topicQueue) {
	p.markFresh(tq)
	delete(p.topics, tq.Name)
}

// refreshTopic looks a stale topic up again. p.mu is held, but is released
// during the request.
func (p *producer) refreshTopic(ctx context.Context, cn *conn, tq *topicQueue) error {
	p.mu.Unlock()
	var topic Topic
	var reply wire.Topics
	err := cn.call(ctx, wire.TypeMetadata, &wire.Metadata{Names: []string{tq.Name}, Create: true}, &reply)
	if err == nil {
		topic, err = p.client.soleTopic(&reply)
	}
	p.mu.Lock()

	switch {
	case transient(err) || ctx.Err() != nil:
		return err
	case err != nil:
		p.failTopic(tq, err)
		p.forgetTopic(tq)
	case topic.ID != tq.ID || topic.Settings.Capacity != tq.Settings.Capacity:
		p.replaceTopic(tq, topic)
	default: // the topic has not changed, so the broker's rejections are final
		p.markFresh(tq)
		for _, pq := range tq.partitions {
			for _, b := range pq.batches {
				if b.state == batchWaiting && b.rejection != nil {
					p.resolveBatch(b, 0, b.rejection)
				}
			}
			p.removeResolved(pq)
		}
	}
	return nil
}

// replaceTopic moves the records of old to a new queue, because the topic has
// other partitions now, or takes smaller batches. No batch of old is in flight.
func (p *producer) replaceTopic(old *topicQueue, topic Topic) {
	if topic.ID != old.ID {
		p.client.logTopicReplaced(topic.Name)
	}
	p.forgetTopic(old)
	tq := newTopicQueue(topic)
	p.topics[tq.Name] = tq
	for _, pq := range old.partitions {
		for _, b := range pq.batches {
			if b.state != batchResolved {
				p.repartition(tq, b)
			}
		}
		pq.batches = nil
	}
	p.wakeSenderIfNeeded()
}

// repartition decodes a batch, and queues each of its records in tq.
func (p *producer) repartition(tq *topicQueue, b *batch) {
	b.data.Seal(0, 0, b.count)
	records := b.data.Records()
	partition := b.queue.partition
	var rec record.Record
	for _, s := range b.spans {
		s.call.unknown = s.call.unknown || b.unknown
		s.call.queued = time.Time{} // the new batches have all of RetryFor
		for i := int(s.first); i < int(s.first+s.count) && records.Next(&rec); i++ {
			switch {
			case !s.pinned:
				p.appendRecord(tq, s.call, i, &rec, nil)
			case partition < len(tq.partitions):
				p.appendRecord(tq, s.call, i, &rec, &partition)
			default:
				p.resolveRecords(s.call, 1, noPartition(tq.Name, partition, len(tq.partitions)), b.unknown)
			}
		}
	}
}
