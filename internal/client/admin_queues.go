package client

import (
	"context"

	"github.com/weirmq/weir/internal/wire"
)

// AlterGroup changes a group's kind, or its settings in a topic.
func (c *Client) AlterGroup(ctx context.Context, request *wire.AlterGroup) error {
	return explainOldBroker(c.doOnce(ctx, wire.TypeAlterGroup, request, &wire.Empty{}))
}

// ListPending returns a shared group's running, waiting and failed records.
func (c *Client) ListPending(ctx context.Context, request *wire.Pending) ([]wire.PendingRecord, error) {
	var records []wire.PendingRecord
	err := c.stream(ctx, wire.TypePending, request, func(body []byte) error {
		records = append(records, wire.PendingRecord{})
		return wire.Decode(body, &records[len(records)-1])
	})
	if err != nil {
		return nil, explainOldBroker(err)
	}
	return records, nil
}

// ChangePending retries or skips records, as t says, and returns how many.
func (c *Client) ChangePending(ctx context.Context, t wire.Type, request *wire.Selection) (int64, error) {
	var reply wire.Selected
	if err := c.doOnce(ctx, t, request, &reply); err != nil {
		return 0, explainOldBroker(err)
	}
	return reply.Count, nil
}

// explainOldBroker adds the reason to the refusal of a broker that does not know these requests.
func explainOldBroker(err error) error { return tooOldFor("shared groups", err) }
