package listener

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/broker"

	"github.com/weirmq/weir/internal/limits"
)

func TestAnIdleHTTPConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := budgetOnly()
		s.Broker = new(broker.Broker) // one machine's, which is never deposed
		s.stopping, s.Limits.HelloTimeout, s.Limits.FrameTimeout = t.Context(), time.Second, time.Second
		client, server := net.Pipe() // a socket would keep the bubble's clock from moving
		go func() {
			p := s.newPeer(HTTP, server, false)
			defer p.Close()
			s.httpProtocol(http.NotFoundHandler(), nil)(p)
		}()
		if _, err := io.WriteString(client, "GET / HTTP/1.1\r\nHost: x\r\n\r\n"); err != nil {
			t.Fatal(err)
		}
		in := bufio.NewReader(client)
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatal(err)
		}
		answered := time.Now()
		_, err = io.Copy(io.Discard, in)
		if err := errors.Join(err, response.Body.Close()); time.Since(answered) != limits.HTTPIdle {
			t.Errorf("closed after %v: %v", time.Since(answered), err)
		}
	})
}
