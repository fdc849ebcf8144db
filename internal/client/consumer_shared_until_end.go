package client

// UntilEnd in a shared group. Only the broker knows what the other workers have
// finished and what is waiting for a retry, so the worker asks it.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// ErrFailedRecords is documented in package weir.
var ErrFailedRecords = errors.New("only failed records are left, or records that wait for them")

// pollRemainder stops the consumer once no record before the ends can finish without an operator.
func (s *session) pollRemainder(ctx context.Context) {
	var request wire.Remainder
	for id, end := range s.ends {
		request.Ends = append(request.Ends, wire.FetchFrom{Topic: id.topic, Partition: id.partition, Offset: end})
	}
	ticker := time.NewTicker(untilEndPoll)
	defer ticker.Stop()
	for {
		var left wire.Remaining
		err := s.conn.call(ctx, wire.TypeRemainder, &request, &left)
		if err == nil && !left.Active {
			err = s.stopAtEnd(ctx, left.Failed)
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			s.lose(err)
			return
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// stopAtEnd stops the consumer. It looks the topics up first, since a topic that
// has been deleted has nothing left either.
func (s *session) stopAtEnd(ctx context.Context, failed bool) error {
	c := s.client
	topics, err := c.metadata(ctx, c.config.RetryFor, &wire.Metadata{Names: s.opts.Topics})
	if err != nil {
		return err
	}
	var result error
	if failed {
		result = fmt.Errorf("group %q cannot reach the end: %w", s.group, ErrFailedRecords)
	}
	for i, topic := range topics {
		if topic.ID != s.initialIDs[i] {
			result = c.public(topicGone(topic.Name), false)
		}
	}
	s.stop(result)
	return nil
}
