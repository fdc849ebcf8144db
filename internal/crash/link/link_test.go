package link

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// start returns a link, and a function that connects through it and returns both ends.
func start(t *testing.T, shape Shape) (*Link, func() (client, server net.Conn)) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	l := must(New(listener.Addr().String(), shape))
	t.Cleanup(func() {
		_ = l.Close()
		_ = listener.Close()
	})
	return l, func() (client, server net.Conn) {
		client = must(net.Dial("tcp", l.Addr()))
		server = must(listener.Accept())
		t.Cleanup(func() {
			_ = client.Close()
			_ = server.Close()
		})
		return client, server
	}
}

func TestBytesArriveWholeAndNoSoonerThanTheShapeAllows(t *testing.T) {
	shape := Shape{Delay: 30 * time.Millisecond, BitsPerSecond: 8_000_000}
	l, connect := start(t, shape)
	client, server := connect()
	sent := bytes.Repeat([]byte("0123456789"), 3000)
	began := time.Now()
	must(client.Write(sent))
	must(0, client.Close())
	got := must(io.ReadAll(server))
	if !bytes.Equal(got, sent) || l.Carried() != int64(len(sent)) {
		t.Errorf("%d of %d bytes arrived, and the link counted %d", len(got), len(sent), l.Carried())
	}
	least := shape.Delay + time.Duration(len(sent))*8*time.Second/time.Duration(shape.BitsPerSecond)
	if took := time.Since(began); took < least {
		t.Errorf("they took %v, and the shape needs %v", took, least)
	}
}

func TestABreakDiscardsWhatIsOnItsWay(t *testing.T) {
	l, connect := start(t, Shape{Delay: time.Hour})
	client, server := connect()
	must(client.Write([]byte("lost")))
	l.Break()
	if got, _ := io.ReadAll(server); len(got) > 0 {
		t.Errorf("%q arrived", got)
	}
	refused := must(net.Dial("tcp", l.Addr()))
	if _, err := refused.Read(make([]byte, 1)); err == nil {
		t.Error("a broken link served a new connection")
	}
	must(0, refused.Close())
}

func TestASilentLinkCarriesNothingUntilItIsRestored(t *testing.T) {
	l, connect := start(t, Shape{})
	l.Silence()
	client, server := connect()
	must(client.Write([]byte("lost")))
	l.Restore()
	if got, _ := io.ReadAll(server); len(got) > 0 {
		t.Errorf("%q arrived", got)
	}
	client, server = connect()
	must(client.Write([]byte("kept")))
	must(io.ReadFull(server, make([]byte, len("kept"))))
}
