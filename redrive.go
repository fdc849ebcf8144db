package weir

import "context"

// Redrive sends the records of a dead-letter topic back to the topics they came from. If to is
// not empty, it sends them to that topic instead, which must exist. Redrive stops at the ends
// that the partitions had when it began, and returns how many records it sent.
//
// Its progress is kept as the group "weir-redrive", so a later call sends only newer records. It
// logs a warning if a record will also go again to groups that did not give up on it.
func (c *Client) Redrive(ctx context.Context, deadLetterTopic, to string) (int64, error) {
	return c.core.Redrive(ctx, deadLetterTopic, to)
}
