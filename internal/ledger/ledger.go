// Package ledger is every group's committed offsets. An Entry is one change, a
// Ledger is what entries add up to, and a Store keeps a Ledger in the log
// __offsets. The package knows groups only by name, and topics only by identity.
package ledger

import "github.com/weirmq/weir/internal/record"

// Ledger is what the entries of __offsets add up to. Its zero value is empty.
type Ledger struct {
	Groups      map[string]map[uint64]map[int32]Commit // by group, topic and partition
	ProducerIDs int64
}

// Apply plays one entry, on opening and while running alike.
func (l *Ledger) Apply(e Entry) {
	old, committed := l.Groups[e.Group][e.Topic][e.Partition]
	switch {
	case e.Kind == EntryDeleteGroup:
		delete(l.Groups, e.Group)
		return
	case e.Kind == EntryProducerIDs:
		l.ProducerIDs = max(l.ProducerIDs, e.Offset)
		return
	case e.Kind == EntryBegin && committed:
		return
	case e.Kind == EntryCommit:
		e.Missed += old.Missed
	}
	if l.Groups == nil {
		l.Groups = map[string]map[uint64]map[int32]Commit{}
	}
	if l.Groups[e.Group] == nil {
		l.Groups[e.Group] = map[uint64]map[int32]Commit{}
	}
	if l.Groups[e.Group][e.Topic] == nil {
		l.Groups[e.Group][e.Topic] = map[int32]Commit{}
	}
	l.Groups[e.Group][e.Topic][e.Partition] = e.Commit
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
	for _, topics := range l.Groups {
		offset = max(offset, topics[topic][partition].Offset)
	}
	return offset
}

// Snapshot is the fewest entries that add up to the same ledger.
func (l *Ledger) Snapshot() []Entry {
	entries := []Entry{{Kind: EntryProducerIDs, Commit: Commit{Offset: l.ProducerIDs}}}
	for group, topics := range l.Groups {
		for topic, commits := range topics {
			for partition, c := range commits {
				entries = append(entries, Entry{EntrySnapshot, group, topic, partition, c})
			}
		}
	}
	return entries
}

// DropTopics forgets the commits in topics that are gone, and groups that have no others.
func (l *Ledger) DropTopics(gone func(topic uint64) bool) {
	for group, topics := range l.Groups {
		for topic := range topics {
			if gone(topic) {
				delete(topics, topic)
			}
		}
		if len(topics) == 0 {
			delete(l.Groups, group)
		}
	}
}
