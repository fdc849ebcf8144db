package httpapi

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/limits"
)

// recorder takes a deadline, as a real connection does.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error { return nil }

// FuzzRequest wants any path, query and body to be served, or refused with nothing stored.
func FuzzRequest(f *testing.F) {
	f.Add(true, "/v1/topics/t/records", "format=json&header=a=b&key=", "", `{"value":"v"}`)
	f.Add(true, "/v1/topics/t/records", "format=lines&partition=0", "gzip", gzipped("a\nb"))
	f.Add(true, "/v1/topics/t/records", "at=2026-03-01T09:00:00Z", "zstd", zstded("a"))
	f.Add(false, "/v1/topics/t/records", "offset=0&limit=2", "", "")
	f.Add(true, "/v1/groups/a/b/leases", "topic=t&duration=1.5s", "", "")
	f.Add(true, "/v1/leases/AAAA/fail", "permanent=true", "", "why")
	f.Fuzz(func(t *testing.T, post bool, path, query, encoding, body string) {
		if values, _ := url.ParseQuery(query); values.Has("wait") {
			return
		}
		s := start(t, setup{limits: limits.Limits{RecordBytes: 100}})
		s.topic("t")
		r, w := httptest.NewRequest(http.MethodGet, "/", strings.NewReader(body)), recorder{httptest.NewRecorder()}
		if post {
			r.Method = http.MethodPost
		}
		r.Host, r.URL.Path, r.URL.RawQuery = "localhost", path, query
		r.Header.Set("Content-Encoding", encoding)
		service{s.listeners}.ServeHTTP(w, r)
		if w.Code < http.StatusMultipleChoices {
			return
		}
		got := response{s, path, w.Code, w.Header(), w.Body.String()}
		if f := got.failure(); w.Code >= http.StatusInternalServerError || f.Message == "" || f.Stored != "nothing" || s.stored("t") != 0 {
			t.Errorf("got %d %s, and %d records are stored", w.Code, got.body, s.stored("t"))
		}
	})
}
