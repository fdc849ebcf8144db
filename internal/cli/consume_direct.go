package cli

// Reading without a group, which alone can search for a key.

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weir"
)

// errFoundEnough ends a search that has found as many records as -n asks for.
var errFoundEnough = errors.New("found enough records")

// A keySearch picks out one key's records. It is shown every partition: a topic
// may have grown, and a producer may choose a partition by a rule of its own.
type keySearch struct {
	key       string
	remaining int64 // how many more records are wanted
}

// filter passes the records with the key on to handle. It reuses batch's memory.
func (s *keySearch) filter(batch []weir.Message, handle func([]weir.Message) error) error {
	found := slices.DeleteFunc(batch, func(m weir.Message) bool { return m.Key == nil || string(m.Key) != s.key })
	if len(found) == 0 {
		return nil
	}
	found = found[:min(int64(len(found)), s.remaining)]
	if err := handle(found); err != nil {
		return err
	}
	s.remaining -= int64(len(found))
	if s.remaining == 0 {
		return errFoundEnough
	}
	return nil
}

// readBatches reads until handle or the reading fails. With a search, handle gets only what that finds.
func readBatches(ctx context.Context, client *weir.Client, topics []string, options []weir.Option, search *keySearch, handle func([]weir.Message) error) error {
	for batch, err := range client.ReadBatches(ctx, topics, options...) {
		if err != nil {
			return err
		}
		if search == nil {
			err = handle(batch)
		} else {
			err = search.filter(batch, handle)
		}
		if errors.Is(err, errFoundEnough) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
