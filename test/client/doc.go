// Package client holds the tests and benchmarks of package weir that use only
// its exported API.
//
// Most tests run a real broker on a simulated disk (rig_test.go), and reach it
// through a proxy that can lose, hold or change frames (proxy_test.go). Tests
// that look inside the client are in internal/client.
package client
