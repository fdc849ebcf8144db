// Package kafka lets stock Kafka clients use a Weir broker. It is a translator
// at the edge: each of twenty requests becomes calls on the same broker that
// Weir's own protocol uses, and nothing of Kafka's reaches the disk. Nothing in
// the core imports it.
//
// apis.go lists the requests, and each has a file that opens with how it differs
// from Kafka. batch.go and encoder.go translate records in and out, and
// members.go puts Kafka's group protocol on Weir's coordinator.
package kafka

import (
	"fmt"
	"net"
	"runtime"
	"strconv"
	"sync"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/server"
)

// nodeID is the one broker of the cluster that clients see.
const nodeID = 1

// listener is what all Kafka connections share.
type listener struct {
	broker *broker.Broker
	limits limits.Limits
	host   string // to advertise, with port; empty for the address that each client used
	port   int32

	inflating, reading turns // apart, so that producers who wait for the disk hold up no fetch

	replies     *replyBudget
	members     members
	producerIDs producerIDs
}

// Listen serves Kafka's protocol on addr until s closes, and returns the address
// bound. Clients are told to use advertise, or if that is empty, the address
// that they connected to.
func Listen(s *server.Server, addr, advertise string) (string, error) {
	l := &listener{broker: s.Broker, limits: s.Broker.Limits(), inflating: newTurns(), reading: newTurns()}
	l.replies = newReplyBudget(l.limits.BufferBytes)
	if advertise != "" {
		host, port, err := net.SplitHostPort(advertise)
		number, _ := strconv.ParseUint(port, 10, 32) // 0 if it is not one
		if err != nil || host == "" || number < 1 || number > 65535 || net.ParseIP(host).IsUnspecified() {
			return "", fmt.Errorf("cannot advertise %q to Kafka's clients: give the HOST:PORT by which they reach this broker", advertise)
		}
		l.host, l.port = host, int32(number)
	}
	return s.Listen(addr, l.serve)
}

// batchBytes is the most that one batch may hold, once inflated.
func (l *listener) batchBytes() int { return max(16<<20, l.limits.FrameBytes()) }

// A bench is the scratch memory for translating. Work that can need much more
// than its request's own size (inflating, reading the log) takes one of a few
// turns first, so that this memory does not grow with the number of clients. No
// turn is held while waiting for a client.
type bench struct {
	inflater
	out  encoder
	weir []byte // batches in Weir's format
	in   record.Record
}

var benchPool = sync.Pool{New: func() any { return new(bench) }}

func takeBench() *bench {
	b, _ := benchPool.Get().(*bench)
	return b
}

type turns chan struct{}

func newTurns() turns { return make(turns, max(4, runtime.GOMAXPROCS(0))) }
func (t turns) take() { t <- struct{}{} }
func (t turns) end()  { <-t }
