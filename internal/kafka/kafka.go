// Package kafka lets stock Kafka clients use a Weir broker. It is a translator
// at the edge: each of twenty-five requests becomes calls on the same broker
// that Weir's own protocol uses, and nothing of Kafka's reaches the disk. Nothing
// in the core imports it.
//
// apis.go lists the requests, and each has a file that opens with how it differs
// from Kafka. batch.go and encoder.go translate records in and out, and
// members.go puts Kafka's group protocol on Weir's coordinator.
// topic_configs.go gives a topic's settings Kafka's names, and topology.go
// describes one machine or a cluster as Kafka's brokers.
package kafka

import (
	"fmt"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/roster"
)

// service is what all Kafka connections share. In a cluster it lasts for one leadership,
// so the next leader knows none of its members and issues none of its producer ids.
type service struct {
	broker  *broker.Broker
	cluster roster.Cluster // nil on one machine
	limits  limits.Limits
	host    string // to advertise, with port; empty for the address that each client used
	port    int32

	inflating, reading turns // apart, so that producers who wait for the disk hold up no fetch

	members     members
	arrivals    arrivals
	producerIDs producerIDs
}

// Listen serves Kafka's protocol on addr until listeners is closed, and returns the address
// bound. Clients are told to use advertise, or if that is empty, the address
// that they connected to.
func Listen(listeners *listener.Set, addr, advertise string) (string, error) {
	s := &service{broker: listeners.Broker, cluster: listeners.Cluster, limits: listeners.Limits, inflating: newTurns(), reading: newTurns()}
	if advertise != "" {
		host, port, ok := parseAdvertised(advertise)
		if !ok {
			return "", fmt.Errorf("cannot advertise %q to Kafka's clients: give the HOST:PORT by which they reach this broker", advertise)
		}
		s.host, s.port = host, port
	}
	return listeners.Listen(listener.Kafka, addr, s.serve)
}

// batchBytes is the most that one batch may hold, once inflated.
func (s *service) batchBytes() int { return max(16<<20, s.limits.FrameBytes()) }
