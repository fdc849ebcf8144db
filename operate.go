package weir

import (
	"context"
	"io"
)

// Health lists what is wrong with the broker, such as a full disk or a damaged partition. The
// list is empty if the broker is healthy.
func (c *Client) Health(ctx context.Context) (problems []string, err error) {
	return c.core.Health(ctx)
}

// Backup writes an archive of the running broker, for `weir restore`. After an
// error, what was written is incomplete and restore will refuse it.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.core.Backup(ctx, w)
}
