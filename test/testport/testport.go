// Package testport is for tests that use an address while nothing listens on it,
// as across a restart. A port that the kernel chose may by then be another test's.
package testport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These lie below the ports that Linux, macOS and Windows give out by default.
const first, count = 10_000, 20_000

var (
	start = rand.Int64N(count) // so that packages under test side by side keep apart
	taken atomic.Int64
)

// Next returns a free loopback address that this process has not had before.
func Next() string {
	for taken.Load() < count {
		addr := fmt.Sprintf("127.0.0.1:%d", first+(start+taken.Add(1))%count)
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr
		}
	}
	panic("no loopback port is free")
}
