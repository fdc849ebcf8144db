package client

import (
	"context"

	"github.com/weirmq/weir/internal/wire"
)

// Status describes the broker and its connections.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	var reply wire.Status
	if err := c.do(ctx, c.config.RetryFor, wire.TypeStatus, &wire.Empty{}, &reply); err != nil {
		return wire.Status{}, tooOldFor("status", err)
	}
	return reply, nil
}
