package workload

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// memory is a broker in a slice, whose reader sees the log through a fault.
type memory struct {
	system.Client
	fault func(log [][]byte) [][]byte
	mu    sync.Mutex
	log   [][]byte
}

func (m *memory) Create(context.Context, system.Topic) error { return nil }
func (m *memory) Delete(context.Context, system.Topic) error { return nil }
func (m *memory) Close() error                               { return nil }

func (m *memory) Producer(context.Context, system.Topic) (system.Producer, error) { return m, nil }

func (m *memory) Send(_ context.Context, batch []system.Record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range batch {
		m.log = append(m.log, bytes.Clone(r.Value))
	}
	return nil
}

func (m *memory) Read(_ context.Context, _ system.Topic, handle system.Handler) error {
	for _, value := range m.fault(m.log) {
		if !handle(value) {
			return nil
		}
	}
	return io.EOF
}

func TestReadingBackCatchesEachFault(t *testing.T) {
	for complaint, fault := range map[string]func([][]byte) [][]byte{
		"":                       func(log [][]byte) [][]byte { return log },
		"1 acknowledged records": func(log [][]byte) [][]byte { return slices.Delete(log, 3, 4) },
		"twice":                  func(log [][]byte) [][]byte { return slices.Insert(log, 3, log[2]) },
		"out of order":           func(log [][]byte) [][]byte { log[2], log[3] = log[3], log[2]; return log },
		"altered":                func(log [][]byte) [][]byte { log[3][50]++; return log },
	} {
		w, err := Named("1x10")
		if err != nil {
			t.Fatal(err)
		}
		broker := &memory{fault: fault}
		values, err := w.Measure(t.Context(), Cell{Client: broker, Process: new(system.Process), Duration: time.Millisecond})
		switch {
		case complaint != "" && (err == nil || !strings.Contains(err.Error(), complaint)):
			t.Errorf("got %v, want an error with %q", err, complaint)
		case complaint == "" && (err != nil || int(values[result.Records]) != len(broker.log)-10):
			t.Errorf("got %v and %v, want all %d records but the first batch", values, err, len(broker.log))
		}
	}
}

// segmented is a memory that notes how many records it got while its segments were small.
type segmented struct {
	memory
	whileSmall int
}

func (s *segmented) WithSmallSegments(_ context.Context, _ system.Topic, fill func(int) error) error {
	before := len(s.log)
	err := fill(4000)
	s.whileSmall = len(s.log) - before
	return err
}

func TestTheLeadFillsASegmentAndIsNotCounted(t *testing.T) {
	w, err := Named("1x10")
	if err != nil {
		t.Fatal(err)
	}
	broker := &segmented{memory: memory{fault: func(log [][]byte) [][]byte { return log }}}
	// With so short a time, the lead and the timed load send one batch each.
	values, err := w.Measure(t.Context(), Cell{Client: broker, Process: new(system.Process), Duration: 1, Lead: 1})
	if err != nil || broker.whileSmall != 50 || len(broker.log) != 10+50+10+10 || values[result.Records] != 10 {
		t.Errorf("got %v and %v, with %d of %d records in small segments", values, err, broker.whileSmall, len(broker.log))
	}
}

func TestPercentileIsByNearestRank(t *testing.T) {
	var waits []time.Duration
	for n := range 200 {
		waits = append(waits, time.Duration(200-n)*time.Millisecond)
	}
	got := timing(200, 2*time.Second, waits)
	if got[result.Rate] != 100 || got[result.P50] != 100 || got[result.P99] != 198 {
		t.Errorf("got %v", got)
	}
}

func TestStoredBytesLeaveOutRoomMadeInAdvance(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "log"), []byte("a\x00b\x00\x00\x00"), 0o644); err != nil {
		t.Fatal(err)
	}
	if got, err := storedBytes(dir); got != 3 || err != nil {
		t.Errorf("got %d and %v, want 3", got, err)
	}
}
