// Package explain tells the story of a crash on a simulated disk: what the broker
// did to its files, what clients were told, what the disk kept, and what recovery did.
//
// There are two kinds of story. An example is one small crash, made for reading:
// example.go runs it on the real broker, and example_tell.go puts it into words.
//
// A failure is a broken promise that package sim or jobsim has found. Their seeds do
// not fix how goroutines interleave, so a second run might not fail in the same way.
// They therefore keep a trail as they go (trail.go and recorder.go). The trail of a
// failure is saved beside its disk, and is told from there (failure.go).
package explain
