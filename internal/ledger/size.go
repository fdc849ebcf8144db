package ledger

// entryOverhead is the most that an entry takes in a batch beyond its group's name and its value: a tag and two lengths.
const entryOverhead = 4

// StateBytes is the size that a snapshot would have now, not counting its batches' headers.
func (s *Store) StateBytes() (size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for group, topics := range s.ledger.Groups {
		for topic, commits := range topics {
			entries := len(commits) + len(s.ledger.arrivals[groupTopic{group, topic}])
			size += int64(entries) * int64(entryOverhead+len(group)+entrySize)
		}
	}
	return size
}
