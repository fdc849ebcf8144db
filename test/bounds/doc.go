// Package bounds tests that no client can make the broker hold more memory than
// its limits allow, and measures how each request's cost grows with the broker.
package bounds
