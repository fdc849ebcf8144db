package broker

import (
	"context"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// SyncedRange waits until every acknowledged record is synced, and then returns the partition's range.
func (p *Partition) SyncedRange(ctx context.Context) (start, end int64, err error) {
	if err := await(ctx, func(done func(error)) { p.WhenSynced(func(_ int64, err error) { done(err) }) }); err != nil {
		return 0, 0, err
	}
	start, end = p.Range()
	return start, end, nil
}

// Resolve turns a position into an offset. With an OutOfRange error it still returns the nearest
// offset that exists.
func (p *Partition) Resolve(ctx context.Context, at settings.Position) (int64, error) {
	start, end, err := p.SyncedRange(ctx)
	switch {
	case err != nil:
		return 0, err
	case at.Kind == settings.AtStart:
		return start, nil
	case at.Kind == settings.AtEnd:
		return end, nil
	case at.Kind == settings.AtTime:
		return p.OffsetAt(at.Value)
	case at.Kind > settings.AtTime || at.Value < 0:
		return 0, errcode.New(errcode.Invalid, "there is no position of kind %d and value %d", at.Kind, at.Value)
	case at.Kind == settings.AtLast:
		return max(start, end-at.Value), nil
	case at.Value < start || at.Value > end:
		return min(max(start, at.Value), end), p.outOfRange(at.Value, start, end)
	}
	return at.Value, nil
}

func (p *Partition) outOfRange(offset, start, end int64) error {
	return errcode.New(errcode.OutOfRange, "offset %d is out of range: partition %d of %q starts at %d and ends at %d", offset, p.Index, p.Topic.Name, start, end)
}
