// Package kafka lets stock Kafka clients use a Weir broker. It is a translator
// at the edge: each of twenty-five requests becomes calls on the same broker
// that Weir's own protocol uses, and nothing of Kafka's reaches the disk. Nothing
// in the core imports it.
//
// apis.go lists the requests, and each has a file that opens with how it differs
// from Kafka. batch.go and encoder.go translate records in and out, and
// members.go puts Kafka's group protocol on Weir's coordinator.
// topic_configs.go gives a topic's settings Kafka's names.
package kafka

import (
	"fmt"
	"net"
	"strconv"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
)

// nodeID is the one broker of the cluster that clients see.
const nodeID = 1

// service is what all Kafka connections share.
type service struct {
	broker *broker.Broker
	limits limits.Limits
	host   string // to advertise, with port; empty for the address that each client used
	port   int32

	inflating, reading turns // apart, so that producers who wait for the disk hold up no fetch

	members     members
	arrivals    arrivals
	producerIDs producerIDs
}

// Listen serves Kafka's protocol on addr until listeners is closed, and returns the address
// bound. Clients are told to use advertise, or if that is empty, the address
// that they connected to.
func Listen(listeners *listener.Set, addr, advertise string) (string, error) {
	s := &service{broker: listeners.Broker, limits: listeners.Limits, inflating: newTurns(), reading: newTurns()}
	if advertise != "" {
		host, port, err := net.SplitHostPort(advertise)
		number, _ := strconv.ParseUint(port, 10, 32) // 0 if it is not one
		if err != nil || host == "" || number < 1 || number > 65535 || net.ParseIP(host).IsUnspecified() {
			return "", fmt.Errorf("cannot advertise %q to Kafka's clients: give the HOST:PORT by which they reach this broker", advertise)
		}
		s.host, s.port = host, int32(number)
	}
	return listeners.Listen(listener.Kafka, addr, s.serve)
}

// batchBytes is the most that one batch may hold, once inflated.
func (s *service) batchBytes() int { return max(16<<20, s.limits.FrameBytes()) }
