// Package ledger keeps every group's committed offsets. An Entry is one change, a Ledger is what
// entries add up to, and a Store keeps a Ledger in the log __offsets. The package knows groups
// only by name, and topics only by identity.
package ledger

import (
	"slices"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// Ledger is what the entries of __offsets add up to. Its zero value is empty.
type Ledger struct {
	Groups      map[string]map[uint64]map[int32]Commit // by group, topic and partition
	ProducerIDs int64

	readers map[uint64]map[string]map[int32]Commit // the same commits, by topic, group and partition

	arrivals map[groupTopic]map[int32]int64 // by partition; only for a group that has commits in the topic, and none in that partition
}

type groupTopic struct {
	group string
	topic uint64
}

// Apply plays one entry, both on opening and while running.
func (l *Ledger) Apply(e Entry) {
	old, committed := l.Groups[e.Group][e.Topic][e.Partition]
	switch {
	case e.Kind == EntryDeleteGroup:
		for topic := range l.Groups[e.Group] {
			l.forget(e.Group, topic)
		}
		return
	case e.Kind == EntryProducerIDs:
		l.ProducerIDs = max(l.ProducerIDs, e.Offset)
		return
	case e.Kind == EntryGrown:
		l.grow(e)
		return
	case e.Kind == EntryArrival:
		l.arrive(e)
		return
	case e.Kind == EntryBegin && committed:
		return
	case e.Kind == EntryCommit:
		e.Missed += old.Missed
	}
	l.commitsOf(e.Group, e.Topic)[e.Partition] = e.Commit
	delete(l.arrivals[groupTopic{e.Group, e.Topic}], e.Partition)
}

func (l *Ledger) grow(e Entry) {
	for group := range l.readers[e.Topic] {
		for partition := int64(max(0, e.Partition)); partition < min(e.Offset, limits.ListLength); partition++ {
			l.Apply(Entry{Kind: EntryBegin, Group: group, Topic: e.Topic, Partition: int32(partition)})
		}
	}
}

func (l *Ledger) arrive(e Entry) {
	commits, key := l.Groups[e.Group][e.Topic], groupTopic{e.Group, e.Topic}
	if _, committed := commits[e.Partition]; committed || commits == nil {
		return
	}
	if l.arrivals == nil {
		l.arrivals = map[groupTopic]map[int32]int64{}
	}
	if l.arrivals[key] == nil {
		l.arrivals[key] = map[int32]int64{}
	}
	l.arrivals[key][e.Partition] = e.Offset
}

// A commitKey names one group's commit in one partition.
type commitKey struct {
	group     string
	topic     uint64
	partition int32
}

// raiseOffsets acts on the OnlyForward of entries that are about to be applied. It cannot run
// sooner, because only now is it known which earlier commits were stored.
func (l *Ledger) raiseOffsets(entries []Entry) {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.OnlyForward }) {
		return
	}
	latest := map[commitKey]int64{} // the offsets that earlier entries will set
	for i := range entries {
		e := &entries[i]
		if e.Kind != EntryCommit {
			continue
		}
		at := commitKey{e.Group, e.Topic, e.Partition}
		if e.OnlyForward {
			previous, found := latest[at]
			if !found {
				previous = l.Groups[e.Group][e.Topic][e.Partition].Offset
			}
			e.Offset = max(e.Offset, previous)
		}
		latest[at] = e.Offset
	}
}

// raiseMissed acts on the MissedAtLeast of entries that are about to be applied. It cannot run
// sooner, because only now is it known which earlier commits were stored.
func (l *Ledger) raiseMissed(entries []Entry) {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.MissedAtLeast > 0 }) {
		return
	}
	added := map[commitKey]int64{}
	for i := range entries {
		if e := &entries[i]; e.Kind == EntryCommit {
			at := commitKey{e.Group, e.Topic, e.Partition}
			count := l.Groups[e.Group][e.Topic][e.Partition].Missed + added[at]
			e.Missed = max(e.Missed, e.MissedAtLeast-count)
			added[at] += e.Missed
		}
	}
}

// commitsOf returns a group's commits in a topic, making the map if need be.
func (l *Ledger) commitsOf(group string, topic uint64) map[int32]Commit {
	if commits := l.Groups[group][topic]; commits != nil {
		return commits
	}
	if l.Groups == nil {
		l.Groups = map[string]map[uint64]map[int32]Commit{}
		l.readers = map[uint64]map[string]map[int32]Commit{}
	}
	if l.Groups[group] == nil {
		l.Groups[group] = map[uint64]map[int32]Commit{}
	}
	if l.readers[topic] == nil {
		l.readers[topic] = map[string]map[int32]Commit{}
	}
	commits := map[int32]Commit{}
	l.Groups[group][topic], l.readers[topic][group] = commits, commits
	return commits
}

// forget drops a group's commits in a topic, and drops the group if it has no other commits.
func (l *Ledger) forget(group string, topic uint64) {
	delete(l.arrivals, groupTopic{group, topic})
	delete(l.Groups[group], topic)
	if len(l.Groups[group]) == 0 {
		delete(l.Groups, group)
	}
	delete(l.readers[topic], group)
	if len(l.readers[topic]) == 0 {
		delete(l.readers, topic)
	}
}

// ApplyBatch plays a batch of entries: all of them, or after an error none.
func (l *Ledger) ApplyBatch(b record.Batch) error {
	entries, err := DecodeEntries(b)
	if err != nil {
		return err
	}
	for _, e := range entries {
		l.Apply(e)
	}
	return nil
}

// Furthest is the highest commit of any group in a partition, or 0.
func (l *Ledger) Furthest(topic uint64, partition int32) (offset int64) {
	for _, commits := range l.readers[topic] {
		offset = max(offset, commits[partition].Offset)
	}
	return offset
}

// Snapshot is the fewest entries that add up to the same ledger.
func (l *Ledger) Snapshot() []Entry {
	count := 1 // there may be millions, so the list must not grow step by step
	for _, groups := range l.readers {
		for _, commits := range groups {
			count += len(commits)
		}
	}
	for _, arrivals := range l.arrivals {
		count += len(arrivals)
	}
	entries := append(make([]Entry, 0, count), Entry{Kind: EntryProducerIDs, Commit: Commit{Offset: l.ProducerIDs}})
	for group, topics := range l.Groups {
		for topic, commits := range topics {
			for partition, c := range commits {
				entries = append(entries, Entry{Kind: EntrySnapshot, Group: group, Topic: topic, Partition: partition, Commit: c})
			}
		}
	}
	for key, arrivals := range l.arrivals { // these come after the commits, because an arrival counts only for a group with commits
		for partition, offset := range arrivals {
			entries = append(entries, Entry{Kind: EntryArrival, Group: key.group, Topic: key.topic, Partition: partition, Commit: Commit{Offset: offset}})
		}
	}
	return entries
}

// DropTopics forgets the commits in topics that are gone, and forgets groups that have no other commits.
func (l *Ledger) DropTopics(gone func(topic uint64) bool) {
	for topic := range l.readers {
		if gone(topic) {
			l.dropTopic(topic)
		}
	}
}

// dropTopic forgets the commits in one topic, and returns the groups that had any.
func (l *Ledger) dropTopic(topic uint64) (groups []string) {
	for group := range l.readers[topic] {
		l.forget(group, topic)
		groups = append(groups, group)
	}
	return groups
}
