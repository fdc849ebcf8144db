package check

// A cap on a topic's size removes a segment only while the topic is over the cap. So
// whenever a start has moved, these came to more than the cap at the last removal:
//
//	what the topic holds now
//	the segment that went last, which is of the topic's segment size or a single batch
//	what a crash has taken since
//
// The ledger knows an upper bound for each, so no timing can make a sound broker fail.

// sizes is what the ledger knows of bytes.
type sizes struct {
	unanswered   map[int]int64 // by producer: sent, and not yet acknowledged
	largestBatch int64         // the most that one producer has had unanswered, which any batch is part of
	atRisk       int64         // what the crashes since the last audit may have taken
}

func (z *sizes) send(s *sent) {
	z.unanswered[s.producer] += s.size
	z.largestBatch = max(z.largestBatch, z.unanswered[s.producer])
}

func (z *sizes) acknowledge(s *sent) { z.unanswered[s.producer] -= s.size }

func (z *sizes) crash() {
	for _, bytes := range z.unanswered {
		z.atRisk += bytes
	}
}

// auditSize follows an audit in which some partition's start had moved.
func (l *Ledger) auditSize(logs []Log) {
	promises := l.promises
	if promises.RetentionBytes == 0 || promises.Retention > 0 || promises.Capacity > 0 {
		return
	}
	var held int64
	for _, log := range logs {
		held += l.bytesIn(log)
	}
	segment := max(promises.SegmentBytes, l.sizes.largestBatch)
	if held+segment+l.sizes.atRisk <= promises.RetentionBytes {
		l.violate(Retention, "size retention removed more than it had to: at most %d bytes are left under a cap of %d, with segments of at most %d and at most %d lost in a crash",
			held, promises.RetentionBytes, segment, l.sizes.atRisk)
	}
}

// bytesIn is the most that a partition can hold. The broker's own count can only lower it.
func (l *Ledger) bytesIn(log Log) int64 {
	const emptySegment = 64 // more than its header
	bytes := int64(emptySegment)
	for _, r := range log.Records {
		if r.ID < uint64(len(l.sent)) {
			bytes += l.sent[r.ID].size
		}
	}
	return min(bytes, log.Bytes)
}
