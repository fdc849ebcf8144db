package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weirmq/weir"
)

// seekTarget is the flag --to: a place, or +N.
type seekTarget struct {
	originValue
	relative bool  // it is +N
	skip     int64 // N
}

func (v *seekTarget) Set(s string) (err error) {
	digits, relative := strings.CutPrefix(strings.TrimSpace(s), "+")
	*v = seekTarget{relative: relative}
	if !relative {
		return v.originValue.Set(s)
	}
	v.text = s
	v.skip, err = parseCount(digits)
	if err != nil {
		return errors.New("write +N to skip N records, as in +1")
	}
	return nil
}

// resolveSkip returns a seek to the offsets that lie n records past a group's commits.
// Those are fixed, so that the seek skips nothing more if it is sent again, or if the
// group moves on while a person is being asked. short counts the partitions that
// have fewer than n records left, whose offset is their end.
func resolveSkip(ctx context.Context, client *weir.Client, group string, seek weir.Seek, n int64) (_ weir.Seek, short int, err error) {
	commits, err := client.SeekGroup(ctx, group, weir.Seek{Topic: seek.Topic, Partitions: seek.Partitions, DryRun: true})
	if err != nil {
		return seek, 0, err
	}
	_, partitions, err := client.DescribeTopic(ctx, seek.Topic)
	if err != nil {
		return seek, 0, err
	}
	seek.Partitions = nil
	for _, commit := range commits {
		if commit.Partition >= len(partitions) {
			return seek, 0, fmt.Errorf("topic %s has just been replaced; nothing was changed", seek.Topic)
		}
		p := partitions[commit.Partition]
		next := min(max(commit.From, p.Start), p.End) // the start, if there is no commit or it has expired
		left := p.End - next
		if left < n {
			short++
		}
		seek.Partitions = append(seek.Partitions, p.Partition)
		seek.Offsets = append(seek.Offsets, next+min(n, left))
	}
	return seek, short, nil
}
