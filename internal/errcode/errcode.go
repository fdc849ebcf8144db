// Package errcode is the one list of what can go wrong with a request. The
// log, the broker, the wire and the client all pass the same *Error along, so
// nothing is translated on the way.
package errcode

import (
	"errors"
	"fmt"
)

// Code is an error's number on the wire. Numbers are never reused.
type Code uint16

// The codes, which docs/protocol.md explains.
const (
	Internal Code = iota + 1
	Malformed
	Unsupported
	Invalid
	Limit
	Unauthenticated
	Forbidden
	UnknownTopic
	UnknownPartition
	TopicExists
	UnknownGroup
	OutOfRange
	OutOfOrder
	StaleSequence
	TopicFull
	DiskFull
	WriteFailed
	SyncFailed
	Damaged
	Fenced
	MemberDropped
	GroupDeleted
	Unavailable
	WrongKind
	LeaseEnded
)

// Class tells a client what it may conclude from an error.
type Class uint8

// The classes.
const (
	Retry    Class = iota + 1 // nothing was written, and the same request may soon succeed
	Rejected                  // nothing was written
	Unknown                   // the request may or may not have taken effect
)

var codes = [...]struct {
	name  string
	class Class
}{
	Internal:         {"internal", Unknown},
	Malformed:        {"malformed", Rejected},
	Unsupported:      {"unsupported", Rejected},
	Invalid:          {"invalid", Rejected},
	Limit:            {"limit", Rejected},
	Unauthenticated:  {"unauthenticated", Rejected},
	Forbidden:        {"forbidden", Rejected},
	UnknownTopic:     {"unknown_topic", Rejected},
	UnknownPartition: {"unknown_partition", Rejected},
	TopicExists:      {"topic_exists", Rejected},
	UnknownGroup:     {"unknown_group", Rejected},
	OutOfRange:       {"out_of_range", Rejected},
	OutOfOrder:       {"out_of_order", Retry},
	StaleSequence:    {"stale_sequence", Unknown},
	TopicFull:        {"topic_full", Retry},
	DiskFull:         {"disk_full", Rejected},
	WriteFailed:      {"write_failed", Rejected},
	SyncFailed:       {"sync_failed", Unknown},
	Damaged:          {"damaged", Rejected},
	Fenced:           {"fenced", Rejected},
	MemberDropped:    {"member_dropped", Retry},
	GroupDeleted:     {"group_deleted", Rejected},
	Unavailable:      {"unavailable", Retry},
	WrongKind:        {"wrong_kind", Rejected},
	LeaseEnded:       {"lease_ended", Rejected},
}

// Known reports whether this release defines c.
func (c Code) Known() bool { return c > 0 && int(c) < len(codes) }

func (c Code) String() string {
	if !c.Known() {
		return fmt.Sprintf("code_%d", uint16(c))
	}
	return codes[c].name
}

// Error is a failed request. The class travels with the code, so that a client
// can act on a code that is newer than it is.
type Error struct {
	Code    Code
	Class   Class
	Message string // a sentence for a person
}

func (e *Error) Error() string { return e.Message }

// New makes an error of the code's own class.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Class: codes[code].class, Message: fmt.Sprintf(format, args...)}
}

// From returns the *Error inside err, an Internal one if there is none, and
// nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return New(Internal, "%v", err)
}

// Is reports whether err has the code.
func Is(err error, code Code) bool { return err != nil && From(err).Code == code }
