// Package operations holds the tests of what docs/operations.md promises of a
// whole broker: retention, capacity, limits, metrics, access and backup.
//
// Two of them are scaled down unless -full is given:
//
//	go test ./test/operations -full
package operations
