package client

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/internal/limits"
)

// A Handler is the caller's code in a Consume.
type Handler[H Header] struct {
	// Handle gets messages of one topic, and must not keep the slice. In an ordered
	// group they are consecutive in one partition. An error counts as a failed
	// attempt, unless it is or wraps an OutageError or a StopError.
	Handle func(context.Context, []Message[H]) error
	// Batched says that Handle takes more than one message at a time.
	Batched bool
}

var errGoexit = errors.New("a handler ended its goroutine with runtime.Goexit")

// PermanentError marks a handler's error as one that no further attempt can mend.
type PermanentError struct{ Err error }

func (e PermanentError) Error() string { return e.Err.Error() }
func (e PermanentError) Unwrap() error { return e.Err }

func isPermanent(err error) bool {
	_, ok := errors.AsType[PermanentError](err)
	return ok
}

// RetryAfterError is a handler's error with the pause before the next attempt. Err may be nil.
type RetryAfterError struct {
	Delay time.Duration
	Err   error
}

func (e RetryAfterError) Error() string {
	if e.Err == nil {
		return "the handler asked for another attempt after " + e.Delay.String()
	}
	return e.Err.Error()
}

func (e RetryAfterError) Unwrap() error { return e.Err }

// retryDelay returns the pause that err asks for, within its bounds, if it asks for one.
func retryDelay(err error) (time.Duration, bool) {
	e, ok := errors.AsType[RetryAfterError](err)
	return min(max(e.Delay, 0), limits.MaxDelay), ok
}

// OutageError marks a handler's error as no fault of the record's.
type OutageError struct{ Err error }

func (e OutageError) Error() string { return e.Err.Error() }
func (e OutageError) Unwrap() error { return e.Err }
func (e OutageError) isOutage()     {}

func isOutage(err error) bool {
	_, ok := errors.AsType[anyOutage](err)
	return ok
}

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

// A worker finds the last two errors by these interfaces, because package weir embeds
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
