package listener

import (
	"errors"
	"net"
	"syscall"

	"github.com/weirmq/weir/internal/limits"
)

// tcpNotSentLowat is TCP_NOTSENT_LOWAT, which package syscall lacks.
const tcpNotSentLowat = 25

// limitUnsent bounds what the kernel queues for a client that is not reading.
// Left alone that is megabytes each, and a thousand such clients exhaust the
// memory of the machine's TCP. Unlike a smaller send buffer, this leaves the
// bytes in flight unbounded, so a distant client is served no slower.
func limitUnsent(c net.Conn) error {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) {
		setErr = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpNotSentLowat, limits.UnsentBytes)
	})
	return errors.Join(err, setErr)
}
