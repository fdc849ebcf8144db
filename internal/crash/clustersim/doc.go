// Package clustersim runs a cluster of three or five nodes in one goroutine, from one seeded queue
// of events. The nodes and their storage are the product's. The disks (simfs), the network, the
// clocks and the clients are simulated.
//
//	history.go   one run: form a cluster, inject faults, heal, audit
//	world.go     the queue, the clock and the trace
//	machine.go   a disk, and starting, crashing and joining
//	process.go   a running node and its workers
//	network.go   messages and pulls
//	session.go   what a leader's broker would do for its clients
//	workload.go  the clients, whose calls are in producer.go, reader.go and operator.go
//	faults.go    what goes wrong, with damage.go
//	audit.go     what must be true at the end; package clustercheck judges the history
//
// Raft draws its timeouts from crypto/rand, which only a test can seed. So the simulation runs as
// a test, and a seed replays exactly:
//
//	go test ./internal/crash/clustersim -run TestHistories -seed 17 -histories 1 -logs -v
package clustersim
