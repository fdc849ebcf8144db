package released

import (
	"bytes"
	"encoding/hex"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/wire"
)

// replay sends a broker the requests of a recorded exchange, and checks that each
// answer begins as the recorded answer does. lastStep is the exchange's last comment.
func replay(t *testing.T, b *broker.Broker, file, lastStep string) {
	exchange, err := os.ReadFile(file)
	check(t, err)
	listeners := listener.NewSet(listener.Config{Broker: b, Logger: quiet})
	defer listeners.Close()
	addr, err := server.Listen(listeners, "127.0.0.1:0", nil)
	check(t, err)
	c, err := net.Dial("tcp", addr)
	check(t, err)
	defer func() { check(t, c.Close()) }()
	check(t, c.SetDeadline(time.Now().Add(time.Minute)))

	var step string
	for line := range strings.Lines(string(exchange)) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if kind != ">" && kind != "<" {
			step = rest
			continue
		}
		recorded, err := hex.DecodeString(rest)
		check(t, err)
		if kind == ">" {
			_, err = c.Write(recorded)
			check(t, err)
			continue
		}
		frame := make([]byte, wire.HeaderSize)
		_, err = io.ReadFull(c, frame)
		check(t, err)
		frame = append(frame, make([]byte, wire.ParseHeader(frame).Length)...)
		_, err = io.ReadFull(c, frame[wire.HeaderSize:])
		check(t, err)
		if !bytes.HasPrefix(frame[4:], recorded) {
			t.Fatalf("%s\ngot  %x\nwant %x...", step, frame[4:], recorded)
		}
	}
	if step != lastStep {
		t.Fatalf("the exchange ended at %q", step)
	}
}
