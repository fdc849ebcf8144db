// Package bare speaks the protocol a frame at a time, with none of the client's
// good manners. It is for tests and measurements of clients that lack them.
package bare

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// patience bounds each exchange, so that a broker that hangs fails its test.
const patience = 2 * time.Minute

// Conn is a connection that has said nothing yet.
type Conn struct{ *net.TCPConn }

// Dial connects.
func Dial(addr string) (Conn, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return Conn{}, err
	}
	c, err := net.DialTCP("tcp", nil, tcp)
	if err != nil {
		return Conn{}, err
	}
	return Conn{c}, c.SetDeadline(time.Now().Add(patience))
}

// Greet connects and says hello.
func Greet(addr, token string) (Conn, error) {
	c, err := Dial(addr)
	if err != nil {
		return c, err
	}
	hello := wire.Hello{Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version, Token: token}
	if err := c.Call(wire.TypeHello, &hello, &wire.Welcome{}); err != nil {
		return c, errors.Join(err, c.Close())
	}
	return c, nil
}

// Send sends a request.
func (c Conn) Send(kind wire.Type, request wire.Message) error {
	err := c.SetDeadline(time.Now().Add(patience))
	if err == nil {
		_, err = c.Write(wire.AppendFrame(nil, kind, 1, request))
	}
	return err
}

// Receive decodes the next frame, part or reply, into m. An Error frame is returned as its error.
func (c Conn) Receive(m wire.Message) error {
	head := make([]byte, wire.HeaderSize)
	if _, err := io.ReadFull(c, head); err != nil {
		return err
	}
	h := wire.ParseHeader(head)
	body := make([]byte, min(h.Length, limits.FrameCeiling+limits.FetchBytes))
	if _, err := io.ReadFull(c, body); err != nil {
		return err
	}
	if h.Type != wire.TypeError {
		return wire.Decode(body, m)
	}
	var failure wire.Failure
	if err := wire.Decode(body, &failure); err != nil {
		return err
	}
	return failure.Err
}

// Call sends a request and receives the first frame that comes.
func (c Conn) Call(kind wire.Type, request, answer wire.Message) error {
	if err := c.Send(kind, request); err != nil {
		return err
	}
	return c.Receive(answer)
}

// TopicID looks a topic up.
func (c Conn) TopicID(name string) (uint64, error) {
	var answer wire.Topics
	if err := c.Call(wire.TypeMetadata, &wire.Metadata{Names: []string{name}}, &answer); err != nil {
		return 0, err
	}
	if err := answer.Topics[0].Err; err != nil {
		return 0, err
	}
	return answer.Topics[0].ID, nil
}

// Stall asks for a partition's records from offset on, several times over what
// the sockets can hold, waits for the first byte, and reads no more.
func (c Conn) Stall(topic uint64, partition int32, offset int64) error {
	fetch := wire.Fetch{
		MaxBytes: 1 << 20, PartitionBytes: 1 << 20,
		From: []wire.FetchFrom{{Topic: topic, Partition: partition, Offset: offset}},
	}
	err := c.SetReadBuffer(4 << 10)
	for range 8 {
		err = errors.Join(err, c.Send(wire.TypeFetch, &fetch))
	}
	if err == nil {
		_, err = c.Read(make([]byte, 1))
	}
	return err
}

// Reset ends the connection as a machine that has rebooted does.
func (c Conn) Reset() error { return errors.Join(c.SetLinger(0), c.Close()) }
