// Package compat runs stock Kafka clients, and Kafka's own tools, against a real
// `weir serve --kafka`. It is a module of its own so that none of them is a
// dependency of Weir.
//
//	./install.sh && go test
package compat
