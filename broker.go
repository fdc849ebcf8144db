package weir

import (
	"context"
	"fmt"
	"io"

	"github.com/weirmq/weir/internal/wire"
)

// Health returns what is wrong with the broker, such as a full disk or a damaged
// partition: nothing, if it is well.
func (c *Client) Health(ctx context.Context) (problems []string, err error) {
	var reply wire.Health
	if err := c.do(ctx, c.retryFor, wire.TypeHealth, &wire.Empty{}, &reply); err != nil {
		return nil, err
	}
	return reply.Problems, nil
}

// Backup writes an archive of the running broker, for `weir restore`. After an
// error, what was written is incomplete and restore will refuse it.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	l, err := c.dialPatiently(ctx, c.retrier(c.retryFor))
	if err != nil {
		return public(err, false)
	}
	defer l.close()
	defer context.AfterFunc(ctx, l.hangUp)()

	var writeErr error
	write := func(body []byte) error {
		var chunk wire.Chunk
		if err := wire.Decode(body, &chunk); err != nil {
			return err
		}
		_, writeErr = w.Write(chunk.Data)
		return writeErr
	}
	answer := make(chan error, 1)
	err = l.send(wire.TypeBackup, &wire.Empty{}, &exchange{reply: &wire.Empty{}, part: write, done: func(err error) { answer <- err }})
	if err == nil {
		err = <-answer
	}
	switch {
	case writeErr != nil:
		err = fmt.Errorf("writing the backup: %w", writeErr)
	case err != nil && ctx.Err() != nil:
		err = interrupted(ctx, nil)
	}
	return public(err, false)
}
