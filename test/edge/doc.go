// Package edge runs the commands of docs/edge.md, and the units of deploy/ that
// they install, on two pretended machines. It needs bash, openssl and curl.
package edge
