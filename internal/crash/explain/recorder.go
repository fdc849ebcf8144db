package explain

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A Recorder extends a trail. It may be used concurrently, and its zero value is ready.
type Recorder struct {
	mu    sync.Mutex
	trail Trail
}

// Trail is all that has been recorded so far.
func (r *Recorder) Trail() Trail {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.trail
}

// Resume drops what has been recorded, and goes on from the end of another trail.
func (r *Recorder) Resume(from Trail) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trail = from
}

func (r *Recorder) add(e event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trail = r.trail.with(e)
}

// Start records that a broker starts, and returns a logger that records what it logs.
func (r *Recorder) Start() *slog.Logger {
	r.add(event{Kind: kindStart})
	return newLogger(func(line string) { r.add(event{Kind: kindLog, Text: line}) })
}

// Client records what a client begins to do.
func (r *Recorder) Client(format string, args ...any) {
	r.add(event{Kind: kindClient, Text: fmt.Sprintf(format, args...)})
}

// Answer records what the broker said of a subject, which is named as the checker would name it.
func (r *Recorder) Answer(subject, format string, args ...any) {
	r.add(event{Kind: kindAnswer, Text: subject + ": " + fmt.Sprintf(format, args...), Subject: subject})
}

// Outcome records how a client's step ended.
func (r *Recorder) Outcome(step string, err error) {
	text := step + ": done"
	if err != nil {
		text = step + ": " + err.Error()
	}
	r.add(event{Kind: kindAnswer, Text: text})
}

// Fault records something that the simulation does to the disk.
func (r *Recorder) Fault(format string, args ...any) {
	r.add(event{Kind: kindFault, Text: fmt.Sprintf(format, args...)})
}

// Op records a file operation, unless it only looks at the disk.
func (r *Recorder) Op(op simfs.Op) {
	switch op.Kind {
	case simfs.Create, simfs.Mkdir, simfs.Rename, simfs.Remove, simfs.Write, simfs.Truncate, simfs.Sync, simfs.SyncDir:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.trail = r.trail.withOp(op)
	}
}

// newLogger returns a logger that hands each warning and error to a function, as one line with no time.
func newLogger(take lineWriter) *slog.Logger {
	dropTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(take, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: dropTime}))
}

// A lineWriter relies on slog, which writes each line in one call.
type lineWriter func(line string)

func (take lineWriter) Write(p []byte) (int, error) {
	take(strings.TrimSpace(string(p)))
	return len(p), nil
}
