package weir

import "context"

// Redrive sends the records of a dead-letter topic back to the topics they came
// from, or to the topic to, which must exist, if that is not empty. It returns how
// many it sent, and stops at the ends seen at its start.
//
// Its progress is kept as the group "weir-redrive", so a later call sends only
// newer records. It logs a warning if other groups than the one that gave up on
// a record will get it again.
func (c *Client) Redrive(ctx context.Context, deadLetterTopic, to string) (int64, error) {
	return c.core.Redrive(ctx, deadLetterTopic, to)
}
