package listener

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// recorder takes a deadline, as a real connection does.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error { return nil }

func TestAnExchangeReadsABodyUpToItsLimit(t *testing.T) {
	const limit = 300_000
	s := budgetOnly()
	for _, size := range []int{0, 10, limit, limit + 1} {
		for _, declared := range []int{size, -1} {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
			r.ContentLength = int64(declared)
			x := s.NewExchange(recorder{httptest.NewRecorder()}, r)
			body, err := x.Body(limit)
			if size > limit && !errcode.Is(err, errcode.Limit) || size <= limit && (err != nil || len(body) != size) {
				t.Errorf("%d bytes declared as %d: got %d, %v", size, declared, len(body), err)
			}
			if size == limit && s.BufferBytes() < size {
				t.Errorf("only %d bytes are charged", s.BufferBytes())
			}
			x.Close()
		}
	}
	if s.BufferBytes() != 0 {
		t.Errorf("%d bytes are still charged", s.BufferBytes())
	}
}

func TestAStalledExchangeGivesUpItsMemory(t *testing.T) {
	for name, request := range map[string]string{
		"body":  "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 100000\r\n\r\n",
		"reply": "GET / HTTP/1.1\r\nHost: x\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, charged := budgetOnly(), make(chan struct{})
			s.Limits.FrameTimeout = time.Hour
			exhaust(t, s).Release()
			web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				x := s.NewExchange(w, r)
				defer x.Close()
				err := x.Grow(r.Context(), testBudget)
				close(charged)
				if err == nil {
					_, err = x.Body(1 << 20)
				}
				for piece := make([]byte, 1<<20); err == nil; {
					_, err = x.Write(piece)
				}
			}))
			defer web.Close()
			c, err := net.Dial("tcp", web.Listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = c.Close() }() // the server has hung up
			if _, err := io.WriteString(c, request); err != nil {
				t.Fatal(err)
			}
			<-charged
			if !passes(t, s, 1<<20, time.Minute) {
				t.Error("it keeps its memory")
			}
		})
	}
}
