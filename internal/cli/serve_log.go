package cli

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/metrics"
)

const (
	// logQueueBytes is how much of the log may wait for its reader.
	logQueueBytes = 256 << 10
	// logDrainTime is how long a stopped broker waits for the rest of its log to be read.
	logDrainTime = 2 * time.Second
)

// A logQueue stands between the broker and stderr, whose reader may stop for good:
// a paused terminal, a wedged log shipper. The broker logs under its locks, so
// Write never blocks. It drops the lines that do not fit, and counts them.
type logQueue struct {
	out io.Writer
	log *slog.Logger // writes to this queue; set before the first Write

	mu      sync.Mutex // guards the rest
	lines   []byte
	dropped int           // lines since the log last said so
	drained chan struct{} // closed when drain ends; nil while it is not running
}

// Write takes one whole line.
func (q *logQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) >= logQueueBytes {
		q.dropped++
		metrics.DroppedLogLines.Add(1)
		return len(line), nil
	}
	q.lines = append(q.lines, line...)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return len(line), nil
}

// drain writes lines until there are none.
func (q *logQueue) drain() {
	for {
		lines, dropped := q.take()
		if len(lines) == 0 {
			return
		}
		if dropped > 0 {
			q.log.Warn("dropped lines of the log, as stderr was not being read", "lines", dropped)
		}
		if n, err := q.out.Write(lines); err != nil { // there is nowhere left to say so
			metrics.DroppedLogLines.Add(int64(bytes.Count(lines[n:], []byte("\n"))))
		}
	}
}

// take empties the queue. If it is empty already, drain must end.
func (q *logQueue) take() (lines []byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.lines, q.dropped
	q.lines, q.dropped = nil, 0
	if len(lines) == 0 {
		close(q.drained)
		q.drained = nil
	}
	return lines, dropped
}

// flush waits until the queue is empty, for logDrainTime at most.
func (q *logQueue) flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(logDrainTime):
	}
}
