package metrics

import (
	"bufio"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/weirmq/weir/internal/limits"
)

// scraper answers /metrics. It writes series as it reads them, so its memory does not follow their number.
type scraper struct {
	recorded prometheus.Gatherer // the metrics that are not read from the broker
	collect  func(*exposition)   // writes the others
	log      *slog.Logger
	turns    chan struct{} // one for each scrape under way
}

// ServeHTTP does not compress: a gzip writer alone would add a megabyte to an idle broker.
func (s *scraper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	default:
		http.Error(w, fmt.Sprintf("the limit of %d scrapes at once is reached: try again later", limits.Scrapes), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	if err := s.write(bufio.NewWriterSize(w, 32<<10)); err != nil {
		s.log.Debug("could not finish a scrape", "client", r.RemoteAddr, "error", err)
	}
}

func (s *scraper) write(w *bufio.Writer) error {
	families, err := s.recorded.Gather()
	if err != nil { // the rest are still worth having
		s.log.Warn("could not gather some metrics", "error", err)
	}
	for _, f := range families {
		if _, err := expfmt.MetricFamilyToText(w, f); err != nil {
			return err
		}
	}
	s.collect(&exposition{w: w})
	return w.Flush()
}
