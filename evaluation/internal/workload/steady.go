package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/evaluation/internal/system"
)

// connectSteady is connect, and then the work that a new topic needs before it
// behaves like an old one: a roll to its second segment, and Lead of the load itself.
func connectSteady(ctx context.Context, c Cell) (*fleet, error) {
	f, err := connect(ctx, c)
	if err != nil || c.Lead == 0 {
		return f, err
	}
	if client, ok := c.Client.(system.Segmented); ok && c.partitions == 1 {
		err = f.roll(ctx, client, c.topic)
	}
	if err == nil {
		_, err = f.drive(ctx, c.Lead)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("before the clock started: %w", err), f.close())
	}
	return f, nil
}

// roll fills the first segment while segments are small. What is timed then has
// segments of the default size.
func (f *fleet) roll(ctx context.Context, client system.Segmented, t system.Topic) error {
	return client.WithSmallSegments(ctx, t, func(segmentBytes int) error {
		for sent := 0; sent <= segmentBytes; sent += f.batch * f.valueBytes {
			if err := f.send(ctx, 0, f.batch); err != nil {
				return err
			}
		}
		return nil
	})
}
