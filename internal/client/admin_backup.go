package client

import (
	"context"
	"fmt"
	"io"

	"github.com/weirmq/weir/internal/wire"
)

// Backup streams an archive of the broker to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	var writeErr error
	err := c.stream(ctx, wire.TypeBackup, &wire.Empty{}, func(body []byte) error {
		var chunk wire.Chunk
		if err := wire.Decode(body, &chunk); err != nil {
			return err
		}
		_, writeErr = w.Write(chunk.Data)
		return writeErr
	})
	if writeErr != nil {
		return c.public(fmt.Errorf("writing the backup: %w", writeErr), false)
	}
	return err
}
