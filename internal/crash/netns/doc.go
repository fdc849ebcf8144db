// Package netns gives a test a network of its own, whose links it can drop.
//
//	                     +-- host 0
//	this process -- router -- host 1
//	                     +-- host 2
//
// The router and each host are network namespaces. The router drops packets without a word,
// as a pulled cable does, and can do so in one direction only.
//
// The machine's own interfaces and routes are never touched: [Rerun] starts the program again in
// an empty namespace, and [New] refuses to work anywhere else. No namespace has a name, so the
// kernel removes each one, with its devices, when the processes that use it end in any way.
//
// It needs Linux, root and the ip command.
package netns

import "os"

// Clients stands for this process, where a host's number is expected.
const Clients = -1

// A Path is one direction between two hosts.
type Path struct{ From, To int }

// rerunVariable marks the process that Rerun started.
const rerunVariable = "CRASH_OWN_NETWORK"

// IsRerun reports whether [Rerun] started this process.
func IsRerun() bool { return os.Getenv(rerunVariable) != "" }
