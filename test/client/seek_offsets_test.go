package client_test

import (
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/wire"
)

func TestSeekToAnOffsetInEachPartition(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	r.put("t", into(0, numbered(0, 5)))
	r.put("t", into(2, numbered(5, 10)))
	seek := func(partitions []int32, offsets ...int64) ([]wire.Move, error) {
		return client.Of(r.Client).SeekOffsets(r.ctx, "g", "t", partitions, offsets, false)
	}
	moves, err := seek([]int32{0, 2}, 4, 1)
	r.ok(err)
	equal(t, "moves", moves, []wire.Move{{Partition: 0, From: -1, To: 4}, {Partition: 2, From: -1, To: 1}})

	_, err = seek([]int32{0, 2}, 0, 6)
	wantErr(t, err, weir.ErrOutOfRange, weir.ErrRejected)
	_, err = seek([]int32{2, 0}, 0, 0)
	wantErr(t, err, weir.ErrInvalid)
	_, err = seek(nil, 0)
	wantErr(t, err, weir.ErrInvalid)
	_, err = seek([]int32{0, 2}, 0, -1)
	wantErr(t, err, weir.ErrRejected)
	equal(t, "what is left after the refusals", sorted(r.drain("t")), []int{4, 6, 7, 8, 9})
}
