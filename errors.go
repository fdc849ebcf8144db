package weir

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/errcode"
)

// Every error of a produce or an administrative call is exactly one of these
// two, to [errors.Is].
var (
	// ErrRejected means that the request did not take effect. After a produce,
	// it speaks of the records whose offset is -1.
	ErrRejected = errors.New("weir: rejected")
	// ErrOutcomeUnknown means that the request may or may not have taken effect.
	ErrOutcomeUnknown = errors.New("weir: outcome unknown")
)

// The causes that a program may want to act on, for [errors.Is].
var (
	ErrUnavailable  = errors.New("weir: broker unavailable")
	ErrClosed       = errors.New("weir: the client is closed")
	ErrDenied       = errors.New("weir: access denied")
	ErrInvalid      = errors.New("weir: invalid argument")
	ErrLimit        = errors.New("weir: over a limit")
	ErrUnknownTopic = errors.New("weir: unknown topic")
	ErrTopicExists  = errors.New("weir: topic exists")
	ErrUnknownGroup = errors.New("weir: unknown group")
	ErrOutOfRange   = errors.New("weir: offset out of range")
	ErrTopicFull    = errors.New("weir: topic full")
	ErrDiskFull     = errors.New("weir: disk full")
	ErrDamaged      = errors.New("weir: damaged data")
)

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
	errcode.OutOfRange:       ErrOutOfRange,
	errcode.TopicFull:        ErrTopicFull,
	errcode.DiskFull:         ErrDiskFull,
	errcode.Damaged:          ErrDamaged,
}

// A failure is an error as a caller sees it.
type failure struct {
	cause   error
	unknown bool
}

// public dresses an error for a caller. unknown says that some attempt may have
// taken effect, whatever became of the last.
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
	return target == causes[codeOf(f.cause)]
}

// codeOf is the protocol's code for err, or 0.
func codeOf(err error) errcode.Code {
	if e, ok := errors.AsType[*errcode.Error](err); ok {
		return e.Code
	}
	return 0
}

// transient reports whether the same request may succeed later.
func transient(err error) bool {
	e, ok := errors.AsType[*errcode.Error](err)
	return ok && (e.Class == errcode.Retry || e.Code == errcode.Unavailable)
}

// inDoubt reports whether the request that got err may have taken effect.
func inDoubt(err error) bool {
	e, ok := errors.AsType[*errcode.Error](err)
	return ok && e.Class == errcode.Unknown
}

func invalid(format string, args ...any) error { return errcode.New(errcode.Invalid, format, args...) }

// interrupted is the error of a call whose context has ended. It keeps what the
// call was struggling with, if anything.
func interrupted(ctx context.Context, trouble error) error {
	err := ctx.Err()
	if errors.Is(context.Cause(ctx), ErrClosed) {
		err = ErrClosed
	}
	if trouble == nil || errors.Is(trouble, err) {
		return err
	}
	return fmt.Errorf("%w (%w)", trouble, err)
}
