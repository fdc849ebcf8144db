package metrics

import (
	"bufio"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// slowServer holds each scrape until it is let go.
type slowServer struct{ arrived, letGo chan struct{} }

func (s slowServer) Connections() int {
	s.arrived <- struct{}{}
	<-s.letGo
	return 0
}
func (slowServer) BufferBytes() int               { return 0 }
func (slowServer) Certificate() *x509.Certificate { return nil }
func (slowServer) Problems() []string             { return nil }

var quiet = slog.New(slog.DiscardHandler)

func checker(t *testing.T) func(error) {
	return func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

func openBroker(t *testing.T) *broker.Broker {
	b, err := broker.Open(broker.Config{Dir: "/data", FS: simfs.New(), Logger: quiet})
	checker(t)(err)
	t.Cleanup(func() { checker(t)(b.Close()) })
	return b
}

func TestOnlySoManyScrapesRunAtOnce(t *testing.T) {
	check, b := checker(t), openBroker(t)
	s := slowServer{make(chan struct{}, limits.Scrapes+1), make(chan struct{})}
	addr, stop, err := New().Serve("127.0.0.1:0", b, s, quiet)
	check(err)
	defer func() { check(stop()) }()

	answers := make(chan string, limits.Scrapes+1)
	scrape := func() {
		response, err := http.Get("http://" + addr + "/metrics")
		if err != nil {
			answers <- err.Error()
			return
		}
		body, err := io.ReadAll(response.Body)
		answers <- fmt.Sprint(response.Status, errors.Join(err, response.Body.Close()), string(body))
	}
	for range limits.Scrapes {
		go scrape()
		<-s.arrived
	}
	go scrape()
	select {
	case <-s.arrived:
		t.Error("one scrape too many was begun")
	case got := <-answers:
		if !strings.HasPrefix(got, "503") || !strings.Contains(got, fmt.Sprint("limit of ", limits.Scrapes, " scrapes")) {
			t.Errorf("one scrape too many got %.200s", got)
		}
	}
	close(s.letGo)
	for range limits.Scrapes {
		if got := <-answers; !strings.HasPrefix(got, "200") || !strings.Contains(got, "weir_healthy 1") {
			t.Errorf("a scrape within the limit got %.200s", got)
		}
	}
}

// heapWatcher is a scraper that looks at the live heap after each 4 MiB.
type heapWatcher struct{ written, most int }

func (w *heapWatcher) Write(data []byte) (int, error) {
	if w.written>>22 != (w.written+len(data))>>22 {
		w.most = max(w.most, liveBytes())
	}
	w.written += len(data)
	return len(data), nil
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAScrapeDoesNotHoldItsSeries(t *testing.T) {
	const groups, partitions = 200, 500
	check := checker(t)
	b := openBroker(t)
	topic, err := b.CreateTopic("t", settings.Value{Name: settings.Partitions, Value: partitions})
	check(err)
	moves, err := b.PlanSeek(t.Context(), "g", topic, nil, settings.Position{})
	check(err)
	for i := range groups {
		check(b.Seek(t.Context(), fmt.Sprint("g", i), moves))
	}
	check(b.Store(t.Context())) // and any snapshot has ended
	b.Retain()                  // the simulated disk is in this heap, so the reserve must not grow during the scrape
	b.Upkeep()
	server := slowServer{make(chan struct{}, 1), make(chan struct{})}
	close(server.letGo)
	s := scraper{recorded: prometheus.NewRegistry(), collect: func(out *exposition) { collectAlone(out, b, server) }}
	before, watcher := liveBytes(), new(heapWatcher)
	check(s.write(bufio.NewWriter(watcher)))
	if held := watcher.most - max(before, liveBytes()); watcher.written < 3*groups*partitions*50 || held > 4<<20 {
		t.Errorf("a scrape of %d bytes held %d", watcher.written, held)
	}
}
