package client

import (
	"context"
	"fmt"
	"io"

	"github.com/weirmq/weir/internal/wire"
)

// Backup streams an archive of the broker to w. It uses a connection of its own,
// so that a slow w delays no other request.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	cn, err := c.dialWithRetry(ctx, c.newRetrier(c.config.RetryFor))
	if err != nil {
		return c.public(err, false)
	}
	defer cn.close()
	defer context.AfterFunc(ctx, cn.closeSocket)()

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
	x := &exchange{reply: &wire.Empty{}, onPart: write, onDone: func(err error) { answer <- err }}
	err = cn.send(wire.TypeBackup, &wire.Empty{}, x)
	if err == nil {
		err = <-answer
	}
	switch {
	case writeErr != nil:
		err = fmt.Errorf("writing the backup: %w", writeErr)
	case err != nil && ctx.Err() != nil:
		err = interrupted(ctx, nil)
	}
	return c.public(err, false)
}
