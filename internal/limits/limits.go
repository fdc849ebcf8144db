// Package limits holds every bound in Weir. docs/operations.md has the same
// list as a table, and an error that a limit causes names it.
package limits

import (
	"cmp"
	"fmt"
	"time"
)

// Bounds that are part of the formats, or that no deployment needs to change.
const (
	RecordCeiling = 64 << 20                   // what max-record-bytes can be raised to
	FrameSlack    = 64 << 10                   // a frame's room beyond its largest record
	FrameCeiling  = RecordCeiling + FrameSlack // no request and no stored batch is larger
	SmallFrame    = 16 << 10                   // a hello's limit; frames up to this size need no buffer of their own
	OwnBytes      = 32 << 10                   // of decoded requests and replies, that a connection may hold outside max-buffer-bytes
	Headers       = 1024                       // per record
	NameBytes     = 200                        // of a topic, a group or a client
	ListLength    = 1 << 16                    // entries in one list of a message
	InFlight      = 128                        // unanswered requests per connection
	Window        = 5                          // unresolved batches per producer and partition
	Producers     = 1024                       // remembered per partition
	AllProducers  = 1 << 18                    // remembered in all partitions together, each counted once in each
	FetchBytes    = 16 << 20                   // per fetch, beyond its first batch
	UnsentBytes   = 256 << 10                  // queued in the kernel for one client, on Linux
	OpenSegments  = 64                         // idle sealed segments whose descriptor and index are kept
	TailBytes     = 2 << 20                    // shared among the partitions that gather batches in memory; each takes 2 to 64 KiB
	Syncs         = 16                         // fsyncs under way at once; groups grow while the others wait their turn

	PendingGroups    = 4       // the whole broker takes up this many times max-pending records
	ErrorBytes       = 1000    // of a failed attempt's text, in a queue's state and a dead letter's header
	RecordCacheBytes = 4 << 20 // records kept ready to be leased, for all shared groups together
	DeliveryBytes    = 1 << 20 // of the records in one delivery to a worker, unless it has only one
	LeaseBatch       = 10_000  // records in one delivery to a worker
	WorkerSlots      = 10_000  // deliveries that one worker may run at once

	HTTPBody    = 8 << 20     // of several records, before and after it is inflated; see HTTPBodyBytes
	HTTPRecords = 1_000_000   // in one request's body, or in one reply
	HTTPIdle    = time.Minute // that a connection is kept between requests

	Scrapes            = 4       // of /metrics, under way at once
	ScrapeEntries      = 1 << 15 // groups, with their members, partitions and queues, that one scrape keeps a view of
	MetricsConnections = 64      // to the metrics address

	FetchWait      = time.Minute // the longest that a request waits for news
	MinSession     = 100 * time.Millisecond
	MaxSession     = time.Hour // also the longest time to release a partition
	DefaultSession = 6 * time.Second
	DefaultRelease = 30 * time.Second

	MaxLease = 12 * time.Hour            // of a lease that runs out by time, from its start or its last extension
	MaxDelay = 10 * 366 * 24 * time.Hour // of a scheduled record, a backoff or a retry
)

// Limits are the bounds that can be set. Zero means the default.
type Limits struct {
	RecordBytes    int           // max-record-bytes: a record's key, value and headers together
	Partitions     int           // max-partitions: of all topics together
	Groups         int           // max-groups
	Pending        int           // max-pending: records that one shared group has taken up and not finished
	Scheduled      int           // max-scheduled: records that wait for their time, of all topics together
	ScheduledBytes int64         // max-scheduled-bytes: their size on the disk
	Connections    int           // max-connections: of all listeners together
	BufferBytes    int           // max-buffer-bytes: requests and replies held in memory, of all connections together
	UnsyncedBytes  int           // per partition; beyond it producers wait for the disk
	JournalBytes   int           // journal-bytes: of one file of the journal, which has two at most
	SnapshotBytes  int           // how far an internal log may outgrow twice its contents before it is rewritten
	ReserveBytes   int           // size of the file that is given up for commits on a full disk
	MinFree        int64         // min-free: produces are refused when the disk has less room
	HelloTimeout   time.Duration // to finish TLS and the hello
	FrameTimeout   time.Duration // to send the next 128 KiB of a frame once begun, or to take as much of a reply
}

// WithDefaults fills in what was left zero, and checks the rest.
func (l Limits) WithDefaults() (Limits, error) {
	l.RecordBytes = cmp.Or(l.RecordBytes, 1<<20)
	l.Partitions = cmp.Or(l.Partitions, 10_000)
	l.Groups = cmp.Or(l.Groups, 10_000)
	l.Pending = cmp.Or(l.Pending, 125_000)
	l.Scheduled = cmp.Or(l.Scheduled, 1_000_000)
	l.ScheduledBytes = cmp.Or(l.ScheduledBytes, 1<<30)
	l.Connections = cmp.Or(l.Connections, 4096)
	l.BufferBytes = cmp.Or(l.BufferBytes, max(64<<20, 2*l.FrameBytes()))
	l.UnsyncedBytes = cmp.Or(l.UnsyncedBytes, 16<<20)
	l.JournalBytes = cmp.Or(l.JournalBytes, 64<<20)
	l.SnapshotBytes = cmp.Or(l.SnapshotBytes, 256<<10) // so that a whole cycle fits in the reserve
	l.ReserveBytes = cmp.Or(l.ReserveBytes, 1<<20)
	l.MinFree = cmp.Or(l.MinFree, 64<<20)
	l.HelloTimeout = cmp.Or(l.HelloTimeout, 5*time.Second)
	l.FrameTimeout = cmp.Or(l.FrameTimeout, 30*time.Second)
	switch {
	case l.RecordBytes < 0 || l.RecordBytes > RecordCeiling:
		return l, fmt.Errorf("max-record-bytes is %d; it must be from 1 byte to 64 MiB", l.RecordBytes)
	case l.BufferBytes < l.FrameBytes():
		return l, fmt.Errorf("max-buffer-bytes is %d; it must hold one frame of %d bytes", l.BufferBytes, l.FrameBytes())
	case min(l.Partitions, l.Groups) < 0 || max(l.Partitions, l.Groups) > ListLength:
		return l, fmt.Errorf("max-partitions and max-groups must be from 1 to %d", ListLength)
	case l.Pending < 0 || l.Pending > 1<<28:
		return l, fmt.Errorf("max-pending is %d; it must be from 1 to %d", l.Pending, 1<<28)
	case l.Scheduled < 0 || l.Scheduled > 100_000_000:
		return l, fmt.Errorf("max-scheduled is %d; it must be from 1 to 100000000", l.Scheduled)
	case l.ScheduledBytes < 0 || l.ScheduledBytes > 32<<30: // so that their log holds fewer than 2^32 entries
		return l, fmt.Errorf("max-scheduled-bytes is %d; it must be from 1 byte to 32 GiB", l.ScheduledBytes)
	case l.JournalBytes < 0:
		return l, fmt.Errorf("journal-bytes is %d; it must not be negative", l.JournalBytes)
	case l.Connections < 0 || l.MinFree < 0:
		return l, fmt.Errorf("max-connections (%d) and min-free (%d) must not be negative", l.Connections, l.MinFree)
	}
	return l, nil
}

// FrameBytes is the largest request, which always has room for one record.
func (l Limits) FrameBytes() int { return max(l.RecordBytes, 1<<20) + FrameSlack }

// HTTPBodyBytes is the largest HTTP body, which always has room for one record in base64.
func (l Limits) HTTPBodyBytes() int { return max(HTTPBody, 2*l.FrameBytes()) }
