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

// A skipPlan is where +N leads. Its offsets are fixed, so that the seek skips nothing
// more if it is sent again, or if the group moves on while a person is being asked.
type skipPlan struct {
	partitions []int32
	offsets    []int64 // one for each of partitions
	short      int     // how many partitions have fewer than N records left, and so stop at their end
}

// planSkip finds the offsets that lie n records past a group's commits.
func planSkip(ctx context.Context, client *weir.Client, group string, seek weir.Seek, n int64) (skipPlan, error) {
	commits, err := client.SeekGroup(ctx, group, weir.Seek{Topic: seek.Topic, Partitions: seek.Partitions, DryRun: true})
	if err != nil {
		return skipPlan{}, err
	}
	_, partitions, err := client.DescribeTopic(ctx, seek.Topic)
	if err != nil {
		return skipPlan{}, err
	}
	var plan skipPlan
	for _, commit := range commits {
		if commit.Partition >= len(partitions) {
			return skipPlan{}, fmt.Errorf("topic %s has just been replaced; nothing was changed", seek.Topic)
		}
		p := partitions[commit.Partition]
		next := min(max(commit.From, p.Start), p.End) // the start, if there is no commit or it has expired
		left := p.End - next
		if left < n {
			plan.short++
		}
		plan.partitions = append(plan.partitions, int32(p.Partition))
		plan.offsets = append(plan.offsets, next+min(n, left))
	}
	return plan, nil
}
