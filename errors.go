package weir

import (
	"errors"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/errcode"
)

// Every error of a produce or an administrative call matches exactly one of these two with [errors.Is].
var (
	// ErrRejected means that the request did not take effect. After a produce, it applies to the
	// records whose offset is -1.
	ErrRejected = errors.New("weir: rejected")
	// ErrOutcomeUnknown means that the request may or may not have taken effect.
	ErrOutcomeUnknown = client.ErrOutcomeUnknown
)

// The causes that a program may want to act on, for [errors.Is].
var (
	// ErrUnavailable means that the broker cannot be reached, or is stopping.
	ErrUnavailable = errors.New("weir: broker unavailable")
	// ErrClosed means that [Client.Close] has been called.
	ErrClosed = client.ErrClosed
	// ErrDenied means that the token is missing or unknown, or lacks a right.
	ErrDenied = errors.New("weir: access denied")
	// ErrInvalid means that a name, setting, option or partition is wrong.
	ErrInvalid = errors.New("weir: invalid argument")
	// ErrLimit means that a size or a count is over one of the broker's limits.
	ErrLimit = errors.New("weir: over a limit")
	// ErrUnknownTopic means that the topic does not exist, or has been replaced.
	ErrUnknownTopic = errors.New("weir: unknown topic")
	// ErrTopicExists means that a topic of that name is there already.
	ErrTopicExists = errors.New("weir: topic exists")
	// ErrUnknownGroup means that the group does not exist, or has been deleted.
	ErrUnknownGroup = errors.New("weir: unknown group")
	// ErrWrongKind means that the group is ordered and the call needs a [Shared] one,
	// or the other way round.
	ErrWrongKind = errors.New("weir: wrong kind of group")
	// ErrFailedRecords means that [UntilEnd] cannot be reached in a [Shared] group: every record
	// that is left has failed, or is held up by a failed record.
	ErrFailedRecords = client.ErrFailedRecords
	// ErrOutOfRange means that an offset is before a partition's start or past its end.
	ErrOutOfRange = errors.New("weir: offset out of range")
	// ErrTopicFull means that a topic that rejects records when full is at its capacity.
	ErrTopicFull = errors.New("weir: topic full")
	// ErrDiskFull means that the broker's disk has too little room.
	ErrDiskFull = errors.New("weir: disk full")
	// ErrDamaged means that stored data is no longer what was written.
	ErrDamaged = errors.New("weir: damaged data")
)

// causes gives the exported error for each code of the protocol that has one.
var causes = map[errcode.Code]error{
	errcode.Unavailable:      ErrUnavailable,
	errcode.Unauthenticated:  ErrDenied,
	errcode.Forbidden:        ErrDenied,
	errcode.Invalid:          ErrInvalid,
	errcode.UnknownPartition: ErrInvalid,
	errcode.Limit:            ErrLimit,
	errcode.UnknownTopic:     ErrUnknownTopic,
	errcode.TopicExists:      ErrTopicExists,
	errcode.UnknownGroup:     ErrUnknownGroup,
	errcode.GroupDeleted:     ErrUnknownGroup,
	errcode.WrongKind:        ErrWrongKind,
	errcode.OutOfRange:       ErrOutOfRange,
	errcode.TopicFull:        ErrTopicFull,
	errcode.DiskFull:         ErrDiskFull,
	errcode.Damaged:          ErrDamaged,
}

// A failure is an error as a caller sees it. It matches ErrRejected or
// ErrOutcomeUnknown, and the exported error for its cause.
type failure struct {
	cause   error
	unknown bool
}

// public wraps an error for a caller. unknown says that some attempt may have
// taken effect, even if the last attempt was rejected.
func public(err error, unknown bool) error {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*failure](err); ok {
		// One failure inside another could be both rejected and unknown.
		return &failure{f.cause, unknown || f.unknown}
	}
	return &failure{err, unknown}
}

func (f *failure) Error() string {
	if f.unknown {
		return "outcome unknown: " + f.cause.Error()
	}
	return f.cause.Error()
}

func (f *failure) Unwrap() error { return f.cause }

func (f *failure) Is(target error) bool {
	if f.unknown && target == ErrOutcomeUnknown || !f.unknown && target == ErrRejected {
		return true
	}
	return target == causes[client.CodeOf(f.cause)]
}

func invalid(format string, args ...any) error { return errcode.New(errcode.Invalid, format, args...) }

// require returns nil if ok, and otherwise an error for an invalid argument.
func require(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return invalid(format, args...)
}
