package metrics

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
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

func TestOnlySoManyScrapesRunAtOnce(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	quiet := slog.New(slog.DiscardHandler)
	b, err := broker.Open(broker.Config{Dir: "/data", FS: simfs.New(), Logger: quiet})
	check(err)
	defer func() { check(b.Close()) }()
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
