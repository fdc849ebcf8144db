package broker

import (
	"log/slog"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/record"
)

// These run on the machine's own disk and clock:
//
//	go test ./internal/broker -run '^$' -bench Scheduled -benchtime 1x

func benchmarkOK(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func openOnDisk(b *testing.B, dir string) (*Broker, *Topic) {
	broker, err := Open(Config{Dir: dir, Logger: slog.New(slog.DiscardHandler), AutoCreate: true})
	benchmarkOK(b, err)
	b.Cleanup(func() { benchmarkOK(b, broker.Close()) })
	topic, err := broker.EnsureTopic("jobs")
	benchmarkOK(b, err)
	return broker, topic
}

// scheduleSingly schedules records of 100 bytes, each in a request of its own.
func scheduleSingly(b *testing.B, broker *Broker, topic *Topic, count int, when func(i int) When) {
	batch := record.Begin(nil).Append(&record.Record{Value: make([]byte, 100)})
	batch.Seal(0, 0, 1)
	inFlight := make(chan struct{}, 1024)
	var pending sync.WaitGroup
	done := func(_ int64, err error) {
		if err != nil {
			b.Error(err)
		}
		<-inFlight
		pending.Done()
	}
	for i := range count {
		inFlight <- struct{}{}
		pending.Add(1)
		broker.Schedule(topic, when(i), batch, nil, done)
	}
	pending.Wait()
}

// awaitEnd returns once the topic has that many records on the disk.
func awaitEnd(topic *Topic, count int64) {
	p, wake := topic.Partitions()[0], make(chan struct{}, 1)
	p.Watch(wake)
	defer p.Unwatch(wake)
	for _, end := p.Range(); end < count; _, end = p.Range() {
		<-wake
	}
}

// reportPeakMemory reports the most that this process has had resident, where Linux says.
func reportPeakMemory(b *testing.B) {
	status, _ := os.ReadFile("/proc/self/status") // on other systems there is no figure
	if m := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status); m != nil {
		kiB, err := strconv.ParseFloat(string(m[1]), 64)
		benchmarkOK(b, err)
		b.ReportMetric(kiB*1024/1e6, "peak-MB")
	}
}

// BenchmarkScheduledMillion has a million records wait, with times spread over a year. Every
// hundredth, so that no two are near each other on the disk, falls due at the same moment.
func BenchmarkScheduledMillion(b *testing.B) {
	const million, together = 1_000_000, 10_000
	for b.Loop() {
		dir := b.TempDir()
		broker, topic := openOnDisk(b, dir)
		began := time.Now()
		due := began.Add(20 * time.Second)
		scheduleSingly(b, broker, topic, million, func(i int) When {
			if i%(million/together) == 0 {
				return When{At: due}
			}
			return When{Delay: time.Hour + rand.N(365*24*time.Hour)}
		})
		b.ReportMetric(million/time.Since(began).Seconds(), "scheduled/s")
		if time.Now().After(due) {
			b.Fatal("the records fell due before all were scheduled")
		}
		awaitEnd(topic, together)
		b.ReportMetric(float64(time.Since(due).Milliseconds()), "ms-for-10000-due")
		reportPeakMemory(b)

		benchmarkOK(b, broker.Close())
		began = time.Now()
		broker, topic = openOnDisk(b, dir)
		b.ReportMetric(float64(time.Since(began).Milliseconds()), "ms-to-start")
		if n := broker.ScheduledCount(topic); n != million-together {
			b.Fatalf("%d records wait", n)
		}
	}
}

// BenchmarkScheduledLateness is how long after its time a lone record can be read.
func BenchmarkScheduledLateness(b *testing.B) {
	for b.Loop() {
		broker, topic := openOnDisk(b, b.TempDir())
		var late []time.Duration
		for i := range int64(200) {
			const delay = 10 * time.Millisecond
			due := time.Now().Add(delay)
			scheduleSingly(b, broker, topic, 1, func(int) When { return When{Delay: delay} })
			awaitEnd(topic, i+1)
			late = append(late, time.Since(due))
		}
		slices.Sort(late)
		b.ReportMetric(late[0].Seconds()*1000, "ms-least")
		b.ReportMetric(late[len(late)/2].Seconds()*1000, "ms-median")
		b.ReportMetric(late[len(late)-1].Seconds()*1000, "ms-most")
	}
}
