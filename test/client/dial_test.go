package client_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// An HTTP port takes the connection and waits for a line, and a frozen broker is as silent.
func TestDialNamesAPortThatIsSilentUntilTheDeadline(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }() // it has accepted nothing
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = weir.Dial(ctx, listener.Addr().String())
	wantErr(t, err, weir.ErrUnavailable)
	wantErr(t, err, context.DeadlineExceeded)
	wantText(t, err, listener.Addr().String())
}
