package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/errcode"
)

// The two errors of package weir that this package must return or recognize.
var (
	ErrClosed         = errors.New("weir: the client is closed")
	ErrOutcomeUnknown = errors.New("weir: outcome unknown")
)

// CodeOf returns the protocol's code for err, or 0 if it has none.
func CodeOf(err error) errcode.Code {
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

// interrupted is the error of a call whose context has ended. It includes
// lastErr, the error that the call was retrying, if there is one.
func interrupted(ctx context.Context, lastErr error) error {
	err := ctx.Err()
	if errors.Is(context.Cause(ctx), ErrClosed) {
		err = ErrClosed
	}
	if lastErr == nil || errors.Is(lastErr, err) {
		return err
	}
	return fmt.Errorf("%w (%w)", lastErr, err)
}

func noPartition(topic string, partition, partitions int) error {
	return errcode.New(errcode.UnknownPartition, "topic %q has no partition %d: it has 0 to %d", topic, partition, partitions-1)
}

func topicGone(name string) error {
	return errcode.New(errcode.UnknownTopic, "topic %q was deleted or replaced while it was being read", name)
}
