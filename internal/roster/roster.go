// Package roster describes a cluster to the listeners, the metrics and the commands. They import
// this package and never package cluster, so none of them depends on Raft.
package roster

import "context"

// A Role is a node's part in its cluster.
type Role string

// The roles.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Learner  Role = "learner" // holds a copy, or is getting one, and does not vote
)

// Node is one member of a cluster.
type Node struct {
	ID      uint64 // counts up from 1, and is never used again
	Name    string
	Address string // for Weir's clients; empty until the node has first run
	Kafka   string // for Kafka's clients, or empty
	Role    Role
	Lag     int64 // committed entries that the node has yet to apply
	// Reachable says that the node has been heard from within the last few seconds.
	Reachable bool
	// Problems is empty if the node is healthy. A node that is not reachable has a problem.
	Problems []string
}

// View is a cluster as one node sees it at one moment.
type View struct {
	Cluster string // identifies the cluster, and is no secret
	Self    uint64 // the node whose view this is
	Leader  uint64 // 0 while no leader is known
	Term    uint64
	Nodes   []Node // by ID

	LeaderChanges int64 // how many times this node has learnt of a new leader since it started
	Mended        int64 // how many damaged segments this node has replaced since it started
}

// A Finding is what one node found when it read all its records.
type Finding struct {
	Node    string
	Records int64    // intact
	Damage  []string // all that was found
	Left    []string // the damage that no peer could mend
	Failure string   // why the node could not be checked, or empty
}

// Cluster is what a leader's listeners may ask of its cluster. Errors are *errcode.Error.
type Cluster interface {
	// View does not wait for the disk or the network.
	View() View
	// Remove takes a node out of the cluster for good. To remove the leader, it begins a handover
	// and returns Unavailable, so that the client asks the next leader.
	Remove(ctx context.Context, name string) error
	// Handover begins to pass the leadership to the named node, or with no name to the best one,
	// and returns that node's name. The leader then answers the requests in flight and closes its
	// connections. If the named node leads already, nothing happens.
	Handover(name string) (string, error)
	// Verify has every node read all its records, and mend what is damaged.
	Verify(ctx context.Context) ([]Finding, error)
	// Key returns the join key. With rotate, it first replaces the key's secret.
	Key(ctx context.Context, rotate bool) (string, error)
}
