package sim

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

var (
	topicNames = [...]string{"a", "b", "c"}
	groupNames = [...]string{"billing", "audit"}
)

const (
	fewPartitions = 3  // as far as a topic grows
	maxPartitions = 24 // the first topic of a wide workload
	noCommit      = -1
)

// The model is what clients have asked and been told. It knows nothing of files.
type model struct {
	now     time.Duration // since the first start
	starts  int           // of a broker
	batches uint32        // sent so far, to all topics
	topics  [len(topicNames)]topic

	writesFailed bool // the disk has been full, or has failed an operation
}

// A maybe lists the values that something can have after a crash: the last one
// that was acknowledged, and those asked for since with no sure answer.
type maybe[T comparable] []T

// ask is called before a request is made.
func (m *maybe[T]) ask(v T) { *m = append(slices.Clip(*m), v) }

// answer is called with the outcome of the last request.
func (m *maybe[T]) answer(err error) {
	last := len(*m) - 1
	if err == nil {
		*m = (*m)[last:]
	} else if refused(err) {
		*m = (*m)[:last]
	}
}

// refused reports whether err says that the request had no effect.
func refused(err error) bool { return err != nil && errcode.From(err).Class != errcode.Unknown }

// absent stands for the settings of a topic that does not exist.
var absent settings.Topic

type topic struct {
	id         uint64 // 0 until it has been seen
	settings   maybe[settings.Topic]
	ever       []settings.Topic // all that it may ever have had
	partitions [maxPartitions]partition
}

// A partition has one producer, which numbers its batches.
type partition struct {
	sent     []batch // in order
	pins     []pin
	sequence uint32 // of the next batch
	oldest   uint32 // the producer has said that it will send no earlier sequence again
	start    int64  // as the broker last showed it
	end      int64  // the furthest end that the broker has shown
	commits  [len(groupNames)]maybe[int64]
	consumed int64 // the furthest that the slowest group may ever have been
	purged   int64 // the broker has said that all before this is gone
	mayPurge int64 // the furthest that it has been asked to purge
}

type batch struct {
	serial  uint32
	data    []byte
	count   int64
	sentAt  time.Duration
	follows bool // it was sent while the one before it was unanswered, so it may not be stored without it

	tries  int // sends that were not refused
	copies int // brokers that it was sent to, each of which may store it once
	sentTo int // the last of them
}

// A pin is the broker's word that a batch is at an offset.
type pin struct {
	offset   int64
	batch    int // index in sent
	strength strength
}

type strength int

const (
	written strength = iota // acknowledged in fast mode: it survives a kill
	synced                  // it survives a power cut
	read                    // and a consumer has seen it there
)

func newModel() *model {
	m := &model{}
	for i := range m.topics {
		m.topics[i] = newTopic()
	}
	return m
}

func newTopic() topic {
	t := topic{settings: maybe[settings.Topic]{absent}}
	for i := range t.partitions {
		for g := range groupNames {
			t.partitions[i].commits[g] = maybe[int64]{noCommit}
		}
	}
	return t
}

func (m *model) eachPartition(visit func(*partition)) {
	for i := range m.topics {
		for j := range m.topics[i].partitions {
			visit(&m.topics[i].partitions[j])
		}
	}
}

// clone shares the slices that are never changed in place.
func (m *model) clone() *model {
	c := *m
	c.eachPartition(func(p *partition) { p.sent, p.pins = slices.Clone(p.sent), slices.Clone(p.pins) })
	return &c
}

// powerCut lets go of what only fast mode has promised.
func (p *partition) powerCut() {
	p.pins = slices.DeleteFunc(p.pins, func(pin pin) bool { return pin.strength == written })
}

func (t *topic) ask(s settings.Topic) {
	t.settings.ask(s)
	t.ever = append(slices.Clip(t.ever), s)
}

// askToBegin comes before a topic grows, which commits 0 in the new partitions for the groups that read it.
func (t *topic) askToBegin(partitions int64) {
	for i := t.settings[0].Partitions; i < partitions; i++ {
		for g := range groupNames {
			t.partitions[i].commits[g].ask(0)
		}
	}
}

func (p *partition) pin(offset int64, batch int, s strength) {
	for i := range p.pins {
		if old := &p.pins[i]; old.offset == offset && old.batch == batch {
			old.strength = max(old.strength, s)
			return
		}
	}
	p.pins = append(p.pins, pin{offset, batch, s})
}

// askCommit is ask for a group's commit, which may let a full topic drop records.
func (p *partition) askCommit(group int, offset int64) {
	p.commits[group].ask(offset)
	var furthest int64
	for _, c := range p.commits {
		furthest = max(furthest, slices.Max(c))
	}
	for _, c := range p.commits {
		if !slices.Contains(c, noCommit) {
			furthest = min(furthest, slices.Max(c))
		}
	}
	p.consumed = max(p.consumed, furthest)
}

// mayExpire reports whether a purge, or any retention that the topic has had, lets go of a
// batch, up to the offset upTo, in a partition that ends at end.
func (t *topic) mayExpire(p *partition, b *batch, upTo, end int64, now time.Duration) bool {
	return upTo <= p.mayPurge || slices.ContainsFunc(t.ever, func(s settings.Topic) bool {
		switch {
		case s.Capacity > 0:
			return upTo <= end-s.Capacity && (s.WhenFull == settings.DropOldest || upTo <= p.consumed)
		case s.RetentionMs > 0:
			return now-b.sentAt >= s.Retention()
		case s.RetentionBytes > 0: // space is freed a segment at a time, in each partition
			return t.bytesSince(b)+s.Partitions*(largestBatch+s.SegmentBytes/4) >= s.RetentionBytes
		}
		return false
	})
}

func (t *topic) hasHadRetention() bool {
	return slices.ContainsFunc(t.ever, func(s settings.Topic) bool { return s.Capacity > 0 || s.RetentionMs > 0 || s.RetentionBytes > 0 })
}

func (t *topic) bytesSince(first *batch) (bytes int64) {
	for i := range t.partitions {
		for _, b := range t.partitions[i].sent {
			if b.serial >= first.serial {
				bytes += int64(b.copies * len(b.data))
			}
		}
	}
	return bytes
}

// settle notes that all that has been acknowledged is now synced.
func (p *partition) settle() {
	for i := range p.pins {
		p.pins[i].strength = max(p.pins[i].strength, synced)
	}
}
