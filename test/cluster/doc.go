// Package cluster tests a cluster as its users meet it: real processes of `weir serve`, their
// sockets, and the commands. internal/crash has the simulation and the power cuts.
package cluster
