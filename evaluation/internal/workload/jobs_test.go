package workload

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// memoryQueue hands out its log through the fault, and loses so many acknowledgements.
type memoryQueue struct {
	memory
	lostAcks int
	once     sync.Once
	ready    chan []byte
}

func (m *memoryQueue) Work(ctx context.Context, _ system.Topic, _ system.Worker, run func([]byte)) error {
	m.once.Do(func() {
		jobs := m.fault(m.log)
		m.ready = make(chan []byte, len(jobs))
		for _, job := range jobs {
			m.ready <- job
		}
	})
	for {
		select {
		case job := <-m.ready:
			run(job)
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *memoryQueue) Unfinished(context.Context, system.Topic) (int, error) { return m.lostAcks, nil }

func TestWorkingCatchesEachFault(t *testing.T) {
	intact := func(log [][]byte) [][]byte { return log }
	for complaint, broker := range map[string]*memoryQueue{
		"":                         {memory: memory{fault: intact}},
		"counts 2 unfinished jobs": {memory: memory{fault: intact}, lostAcks: 2},
		"with 1 jobs to go":        {memory: memory{fault: func(log [][]byte) [][]byte { return log[1:] }}},
		"twice":                    {memory: memory{fault: func(log [][]byte) [][]byte { log[3] = log[2]; return log }}},
		"altered":                  {memory: memory{fault: func(log [][]byte) [][]byte { log[3][50]++; return log }}},
	} {
		t.Run(complaint, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second) // ends the wait for what never comes
			defer cancel()
			_, err := onQueue(busiest, func(ctx context.Context, q *queue) (result.Values, error) {
				_, err := q.work(ctx, system.Worker{Batch: 1}, q.backlog())
				return nil, err
			})(ctx, Cell{Client: broker})
			if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// TestJobsOnWeir runs each kind of workload, at a small size, on a real broker. It asserts nothing about speed.
func TestJobsOnWeir(t *testing.T) {
	root, err := result.Root()
	if err != nil {
		t.Fatal(err)
	}
	weir, err := system.Named("weir-confirm")
	if err != nil {
		t.Fatal(err)
	}
	c := Cell{Env: &system.Env{Root: root, Work: t.TempDir()}, System: weir, Duration: 10 * time.Millisecond}
	if c.Process, err = c.Env.Start(t.Context(), weir.Server, t.TempDir()); err != nil {
		t.Fatal(err)
	}
	defer c.Process.Kill()
	c.Client = weir.Client(c.Process.Addr)

	single := shape{1, 1, 100, 1}
	for _, w := range []struct {
		name, gives string
		producers   shape
		measure     func(context.Context, *queue) (result.Values, error)
	}{
		{"batches", result.Rate, busiest, drain(100)},
		{"retries", result.Rate, busiest, drainBesideRetries(6400)},
		{"backlog", result.Start, busiest, startOnBacklog(2000, 100)},
		{"ordered", result.P99, single, idleOrdered},
		{"idle", result.P99, single, idleWorkers(3)},
		{"silent", result.Idle, single, silentWorkers(3)},
	} {
		values, err := Workload{run: onQueue(w.producers, w.measure)}.Measure(t.Context(), c)
		if err != nil || values[w.gives] <= 0 {
			t.Errorf("%s gave %v: %v", w.name, values, c.Process.Explain(err))
		}
	}
	if q := (queue{Cell: c}); q.oldestQueuesFile() == "" {
		t.Error("no file of __queues was found, so no measurement would wait for a snapshot")
	}
}
