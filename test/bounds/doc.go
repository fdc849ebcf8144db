// Package bounds tests that no client can make the broker hold more memory than
// its limits allow and that each limit is enforced, and measures how each request's cost grows with the broker.
package bounds
