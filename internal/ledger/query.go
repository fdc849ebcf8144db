package ledger

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
)

// These methods query a Store. Each answer counts only commits that are on the disk.

// Committed is a group's commit in a partition, if it has one.
func (s *Store) Committed(group string, topic uint64, partition int32) (Commit, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.ledger.Groups[group][topic][partition]
	return c, ok
}

// Arrival is the offset from which a group's lag is counted in a partition where the group has no
// commit, if that offset is known.
func (s *Store) Arrival(group string, topic uint64, partition int32) (offset int64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset, known = s.ledger.arrivals[groupTopic{group, topic}][partition]
	return offset, known
}

// HasReaders reports whether any group has a commit in a topic.
func (s *Store) HasReaders(topic uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.readers[topic] != nil
}

// HasCommits reports whether a group has any commit.
func (s *Store) HasCommits(group string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Groups[group] != nil
}

// HasCommitsIn reports whether a group has a commit in any partition of a topic.
func (s *Store) HasCommitsIn(group string, topic uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Groups[group][topic] != nil
}

// Groups names the groups that have commits, in no order.
func (s *Store) Groups() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.ledger.Groups))
}

// GroupCount is how many groups have commits.
func (s *Store) GroupCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.ledger.Groups)
}

// TopicsOf lists the topics in which a group has commits, in no order.
func (s *Store) TopicsOf(group string) []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.ledger.Groups[group]))
}

// Slowest is the group that is furthest behind in a partition, among the groups that have read
// the topic. If there is no such group, it returns "" and 0.
func (s *Store) Slowest(topic uint64, partition int32) (group string, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, commits := range s.ledger.readers[topic] {
		if group == "" || commits[partition].Offset < offset {
			group, offset = name, commits[partition].Offset
		}
	}
	return group, offset
}

// Behind names the groups whose commit in a partition is less than offset, in no order.
func (s *Store) Behind(topic uint64, partition int32, offset int64) (groups []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, commits := range s.ledger.readers[topic] {
		if c, committed := commits[partition]; committed && c.Offset < offset {
			groups = append(groups, name)
		}
	}
	return groups
}

// Furthest is the highest commit of any group in a partition, or 0.
func (s *Store) Furthest(topic uint64, partition int32) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Furthest(topic, partition)
}

// ProducerIDs is the bound below which Kafka producer ids may have been issued.
func (s *Store) ProducerIDs() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.ProducerIDs
}

// Snapshot restates every commit.
func (s *Store) Snapshot() []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Snapshot()
}

// Damage lists the damage found in the store's log.
func (s *Store) Damage() []commitlog.Damage { return s.log.Damage() }
