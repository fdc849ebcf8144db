//go:build !linux

package listener

import "net"

// limitUnsent leaves the system's own bound on a socket's buffer in force.
func limitUnsent(net.Conn) error { return nil }
