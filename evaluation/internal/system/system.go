// Package system installs, starts and talks to each system in the comparison.
package system

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// System is a product at one setting.
type System struct {
	result.System
	// Server is how to run it. Systems whose setting belongs to the topic share one.
	Server *Server
	// Styles are its ways of sending a batch, if it has several. Each is tried, and the best kept.
	Styles []string
	// Confirms makes each worker wait for the reply to an acknowledgement, where its client has the choice.
	Confirms bool
	// Client talks to the server at addr, which for a cluster lists its nodes with commas between them.
	Client func(addr string) Client
}

// Server is a way to run a product.
type Server struct {
	Name string
	// install makes sure that the product is on this machine, and gives its versions.
	install func(ctx context.Context, env *Env) (map[string]string, error)
	// commands prepares p.Dir and gives the processes to start, the server last.
	commands func(ctx context.Context, env *Env, p *Process) ([]*exec.Cmd, error)
	// ping succeeds once a client could make a topic.
	ping func(ctx context.Context, addr string) error
	// JIT marks a server that is slow until it has been warmed up.
	JIT bool
	// cluster is nil unless three nodes are run. Then commands and ping are for one node.
	cluster *clustering
}

// Topic is a topic, a stream, or a set of streams or queues that stand for partitions.
type Topic struct {
	Name       string
	Partitions int
	ValueBytes int
	Style      string
	// Shared means that several consumers compete, so each record needs its own acknowledgement.
	Shared bool
	// Separate makes each partition a topic of its own, which a record's key picks.
	// Redis's streams and RabbitMQ's queues are separate in any case.
	Separate bool
}

// Record is a value and, on a topic with several partitions, a key.
type Record struct{ Key, Value []byte }

// Handler is given each value, which it may not keep, and says whether to go on.
type Handler func(value []byte) bool

// Client is a system's recommended Go client. Each call makes a connection of its own.
type Client interface {
	Create(ctx context.Context, t Topic) error
	Delete(ctx context.Context, t Topic) error
	Producer(ctx context.Context, t Topic) (Producer, error)
	// Read hands over the topic from its start, in the fastest way there is, until handle has had enough.
	Read(ctx context.Context, t Topic, handle Handler) error
	// Consume does the same as a member of a group whose progress the server keeps.
	Consume(ctx context.Context, t Topic, handle Handler) error
}

// Segmented is a Client whose topics can be brought to their second segment cheaply.
type Segmented interface {
	// WithSmallSegments runs fill while the topic's segments have the size that fill is told.
	WithSmallSegments(ctx context.Context, t Topic, fill func(segmentBytes int) error) error
}

// Producer is one connection.
type Producer interface {
	// Send returns once every record is acknowledged.
	Send(ctx context.Context, batch []Record) error
	Close() error
}

// All lists the systems, in the order of the tables.
func All() []System { return slices.Clone(all) }

// all is made once, as a Server is known by its address.
var all = slices.Concat(floors(), weirs(), kafkas(), natses(), rabbits(), redises(), []System{weirBefore()}, clusters())

// Named finds a system.
func Named(name string) (System, error) {
	for _, s := range All() {
		if s.Name == name {
			return s, nil
		}
	}
	return System{}, fmt.Errorf("no system is named %q", name)
}

func describe(name, setting, ack string, roles ...result.Role) result.System {
	return result.System{Name: name, Setting: setting, Ack: ack, Roles: roles}
}

// parts names the streams, subjects or queues of a system that has no partitions of its own.
type parts []string

func partsOf(t Topic) parts {
	names := make(parts, t.Partitions)
	for i := range names {
		names[i] = fmt.Sprintf("%s.%d", t.Name, i)
	}
	return names
}

// topicsOf gives the topics that stand for t in a system that has partitions, and
// how many partitions each has.
func topicsOf(t Topic) (names parts, partitions int) {
	if t.Separate {
		return partsOf(t), 1
	}
	return parts{t.Name}, t.Partitions
}

// of picks by FNV-1a.
func (p parts) of(key []byte) string {
	hash := uint32(2166136261)
	for _, b := range key {
		hash = (hash ^ uint32(b)) * 16777619
	}
	return p[hash%uint32(len(p))]
}
