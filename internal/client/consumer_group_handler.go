package client

import "context"

// A Handler is the caller's code in a Consume.
type Handler[H Header] struct {
	// Handle gets consecutive messages of one partition, and must not keep the
	// slice. An error counts as a failed attempt, unless it is or wraps an
	// OutageError or a StopError.
	Handle func(context.Context, []Message[H]) error
	// Batched says that Handle takes more than one message at a time.
	Batched bool
}

// OutageError marks a handler's error as no fault of the record's.
type OutageError struct{ Err error }

func (e OutageError) Error() string { return e.Err.Error() }
func (e OutageError) Unwrap() error { return e.Err }
func (e OutageError) isOutage()     {}

// StopError is a handler's request that Consume return Err, which may be nil.
type StopError struct{ Err error }

func (e StopError) Error() string {
	if e.Err == nil {
		return "the handler stopped the consumer"
	}
	return e.Err.Error()
}

func (e StopError) Unwrap() error { return e.Err }
func (e StopError) result() error { return e.Err }

// A worker finds the two errors by these interfaces, because package weir embeds
// them in types of its own.
type (
	anyOutage interface {
		error
		isOutage()
	}
	anyStop interface {
		error
		result() error
	}
)
