// Package clustercheck judges what the clients of a cluster saw, and what its replicas hold
// at the end. It imports nothing of Weir's, reads no clock and gives the same [Result] for
// the same [History], so it serves both a simulator and a test of real processes.
//
// The caller appends plain data to a History while the cluster runs. It then heals every
// fault, waits until each replica has applied the whole log, adds the replicas and calls [Check]:
//
//	orders := clustercheck.Partition{Topic: "orders"}
//	var h clustercheck.History
//	h.Produces = append(h.Produces, clustercheck.Produce{
//		Op:        clustercheck.Op{Call: 10, Return: 14, Outcome: clustercheck.OK},
//		Partition: orders, Offset: 0, Value: "p1-1",
//	})
//	h.Replicas = append(h.Replicas, clustercheck.Replica{
//		Name:       "a",
//		Partitions: map[clustercheck.Partition]clustercheck.Contents{orders: {Start: 0, End: 1, Values: []string{"p1-1"}}},
//	})
//	err := clustercheck.Check(h).Err()
//
// Records are checked directly (records.go, replicas.go). Porcupine checks that the operations
// on each partition's end (ends.go), each commit (commits.go) and each topic's name (topics.go)
// are linearizable. Its work is bounded by a count of steps, and a search that runs out of
// steps is reported as [Undecided], which is a failure.
package clustercheck
