package compat

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/powercut"
)

var (
	cuts     = flag.Int("cuts", 5, "how many power cuts TestPowerCuts makes")
	cutsJSON = flag.String("cuts-json", "", "a file for the report of TestPowerCuts")
)

// cutReport is what a series of power cuts showed.
type cutReport struct {
	Durability   string  `json:"durability"`
	Cuts         int     `json:"cuts"`
	Acknowledged int     `json:"acknowledged"`
	Commits      int     `json:"commits"`
	Lost         int     `json:"lost"`         // acknowledged or consumed, and not at its offset after a cut
	LostCommits  int     `json:"lost_commits"` // acknowledged, and gone after a cut
	Skipped      int     `json:"skipped"`      // stored, and never given to the group
	Duplicates   int     `json:"duplicates"`   // stored twice
	ReusedIDs    int     `json:"reused_producer_ids"`
	Seconds      float64 `json:"seconds"`
}

// TestPowerCuts cuts the power of a real file system under a franz-go producer and group.
func TestPowerCuts(t *testing.T) {
	t.Parallel()
	if err := powercut.Available(); err != nil {
		skip(t, err)
	}
	safe := cutSeries(t, *cuts, "sync")
	// The control shows that a cut does lose what is not synced, and that this test sees it.
	control := cutSeries(t, 1, "fast")
	t.Logf("%+v, and as a control %+v", safe, control)
	if safe.Lost+safe.LostCommits+safe.Skipped+safe.Duplicates+safe.ReusedIDs > 0 || control.Lost == 0 {
		t.Fail()
	}
	if *cutsJSON != "" {
		report, err := json.MarshalIndent(struct {
			cutReport
			Control cutReport `json:"control"`
		}{safe, control}, "", "  ")
		check(t, err)
		check(t, os.WriteFile(*cutsJSON, append(report, '\n'), 0o600))
	}
}

type place struct {
	partition int
	offset    int64
}

// witness is what the clients have been told.
type witness struct {
	mu        sync.Mutex
	report    cutReport
	told      map[place]string // acknowledged or consumed
	consumed  map[place]bool
	committed map[int]int64
	producers map[int64]int // the run in which each id was seen
}

func cutSeries(t *testing.T, runs int, durability string) cutReport {
	began := time.Now()
	disk, err := powercut.New(2 << 30)
	check(t, err)
	t.Cleanup(func() { check(t, disk.Close()) })
	b := serve(t, filepath.Join(disk.Dir(), "data"))
	b.dial()
	b.create("orders", 4, weir.Durability(durability), weir.SyncInterval(time.Minute), weir.SegmentBytes(64<<10))
	w := &witness{
		report: cutReport{Durability: durability, Cuts: runs},
		told:   map[place]string{}, consumed: map[place]bool{}, committed: map[int]int64{}, producers: map[int64]int{},
	}
	random := rand.New(rand.NewPCG(1, uint64(runs)))
	for run := range runs {
		before := w.snapshot()
		stop := w.startClients(t, b, run, 4)
		eventually(t, "records and commits are acknowledged", func() bool {
			now := w.snapshot()
			return now.Acknowledged > before.Acknowledged && (now.Commits > before.Commits || durability == "fast")
		})
		time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond)))) // so that the cut falls anywhere
		b.kill()
		stop()
		check(t, disk.Cut())
		b.start()
		b.dial() // a new client does not wait out a backoff
		for _, p := range b.group("billing").Partitions {
			if p.Committed < w.committed[p.Partition] && w.committed[p.Partition] > 0 {
				w.report.LostCommits++
			}
		}
		if len(b.group("billing").Partitions) == 0 {
			w.report.LostCommits += len(w.committed)
		}
	}
	stop := w.startClients(t, b, runs, 0)
	b.awaitCommits("billing")
	stop()
	w.audit(b.all("orders"))
	w.report.Seconds = time.Since(began).Round(time.Second).Seconds()
	return w.report
}

func (w *witness) snapshot() cutReport {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.report
}

// tell notes a record at its offset. If another was there before a cut, that one is lost. It needs mu.
func (w *witness) tell(r *kgo.Record) place {
	at := place{int(r.Partition), r.Offset}
	if old, ok := w.told[at]; ok && old != string(r.Value) {
		w.report.Lost++
	}
	w.told[at] = string(r.Value)
	return at
}

func (w *witness) startClients(t *testing.T, b *broker, run, producers int) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	client, err := kgo.NewClient(kgo.SeedBrokers(b.kafka), kgo.WithContext(ctx), kgo.DefaultProduceTopic("orders"),
		kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"), kgo.DisableAutoCommit())
	check(t, err)
	var clients sync.WaitGroup
	for producer := range producers {
		clients.Go(func() { w.produce(ctx, client, run, producer) })
	}
	clients.Go(func() { w.consume(ctx, client) })
	return func() {
		cancel()
		client.Close()
		clients.Wait()
	}
}

func (w *witness) produce(ctx context.Context, client *kgo.Client, run, producer int) {
	for n := 0; ctx.Err() == nil; {
		records := make([]*kgo.Record, 40)
		for i := range records {
			value := fmt.Sprintf("%d-%d-%d", run, producer, n)
			records[i], n = kgo.KeyStringRecord(value, value), n+1
		}
		results := client.ProduceSync(ctx, records...)
		w.mu.Lock()
		for _, result := range results {
			if result.Err != nil {
				continue
			}
			w.tell(result.Record)
			w.report.Acknowledged++
			if seen, ok := w.producers[result.Record.ProducerID]; ok && seen != run {
				w.report.ReusedIDs++
			}
			w.producers[result.Record.ProducerID] = run
		}
		w.mu.Unlock()
	}
}

func (w *witness) consume(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		records := client.PollFetches(ctx).Records()
		w.mu.Lock()
		for _, r := range records {
			w.consumed[w.tell(r)] = true
		}
		w.mu.Unlock()
		if len(records) == 0 || client.CommitRecords(ctx, records...) != nil {
			continue
		}
		w.mu.Lock()
		w.report.Commits++
		for _, r := range records {
			w.committed[int(r.Partition)] = r.Offset + 1
		}
		w.mu.Unlock()
	}
}

// audit compares the log, as Weir's own client reads it, with all that was told.
func (w *witness) audit(stored []weir.Message) {
	seen := map[string]bool{}
	for _, m := range stored {
		at, value := place{m.Partition, m.Offset}, string(m.Value)
		if w.told[at] == value {
			delete(w.told, at)
		}
		if !w.consumed[at] {
			w.report.Skipped++
		}
		if seen[value] {
			w.report.Duplicates++
		}
		seen[value] = true
	}
	w.report.Lost += len(w.told)
}
