package crash

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
)

const (
	crowdMembers    = 200
	crowdPartitions = 1000
	crowdWatch      = 2 * time.Second
)

// crowd has many members join one group at once. They are clients in this
// process, each with its own connections, so that no process start is timed.
func (h *harness) crowd(ctx context.Context, at *site) error {
	bar := h.startProgress("a crowd joins", 1)
	defer bar.stop()
	if _, err := at.admin.CreateTopic(ctx, topic, weir.Partitions(crowdPartitions)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	members, ctx := errgroup.WithContext(ctx)
	gate := make(chan struct{})
	var err error
	for i := 0; i < crowdMembers && err == nil; i++ {
		var client *weir.Client
		if client, err = at.dial(ctx, at.addr, weir.Name("member-"+strconv.Itoa(i))); err == nil {
			members.Go(func() error {
				<-gate
				err := client.Consume(ctx, group, []string{topic}, func(context.Context, weir.Message) error { return nil })
				return errors.Join(err, client.Close())
			})
		}
	}
	began := time.Now()
	close(gate)
	if err == nil {
		h.report.Crowd, err = watchCrowd(ctx, at.admin, began)
	}
	stop()
	return errors.Join(err, members.Wait())
}

func watchCrowd(ctx context.Context, admin *weir.Client, began time.Time) (*Crowd, error) {
	var settled []string
	err := poll(ctx, "the crowd to settle", func() (even bool, err error) {
		settled, even, err = crowdOwners(ctx, admin)
		return even, err
	})
	if err != nil {
		return nil, err
	}
	result := &Crowd{Members: crowdMembers, Partitions: crowdPartitions, SettleMs: ms(time.Since(began)), StillMs: ms(crowdWatch)}
	for end := time.Now().Add(crowdWatch); time.Now().Before(end); {
		owners, _, err := crowdOwners(ctx, admin)
		if err := errors.Join(err, sleep(ctx, 20*time.Millisecond)); err != nil {
			return nil, err
		}
		for p := range owners {
			if owners[p] != settled[p] {
				result.MovesAfter++
			}
		}
		settled = owners
	}
	if result.MovesAfter > 0 {
		return result, fmt.Errorf("partitions moved %d times after the crowd had settled", result.MovesAfter)
	}
	return result, nil
}

// crowdOwners returns each partition's owner, and whether every member has its equal share.
func crowdOwners(ctx context.Context, admin *weir.Client) (owners []string, even bool, err error) {
	info, err := admin.DescribeGroup(ctx, group)
	if err != nil && !errors.Is(err, weir.ErrUnknownGroup) {
		return nil, false, err
	}
	owners = make([]string, crowdPartitions)
	owned := map[string]int{}
	for _, p := range info.Partitions {
		owners[p.Partition] = p.Owner
		owned[p.Owner]++
	}
	even = len(info.Members) == crowdMembers
	for _, m := range info.Members {
		even = even && owned[m.Name] == crowdPartitions/crowdMembers
	}
	return owners, even, nil
}
