package commitlog

import (
	"fmt"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

func TestOnlyAProducersLastBatchesAreRemembered(t *testing.T) {
	r := newRig(t)
	send := func(sequence int64) ack { return r.wait(r.start(batch(1, uint32(sequence), sequence, 1), sequence)) }
	for sequence := range int64(limits.Window + 1) {
		check(t, send(sequence).err)
	}
	if a := send(1); a != (ack{1, nil}) {
		t.Errorf("the oldest batch in the window: %+v", a)
	}
	want := fmt.Sprintf("sequence 0 is older than the producer's last %d batches", limits.Window)
	if a := send(0); !errcode.Is(a.err, errcode.StaleSequence) || a.err.Error() != want {
		t.Errorf("the batch before it: %+v", a)
	}
}

func TestBusyLogsShareTheMemoryForTails(t *testing.T) {
	const count = 4 * limits.TailBytes / largestChunk
	r := newRig(t)
	var logs []*Log
	for i := range count {
		dir := fmt.Sprint("/log", i)
		check(t, Create(r.disk, dir))
		l, err := r.scheduler.Open(LogID{Partition: int32(i + 1)}, dir, r.settings)
		check(t, err)
		t.Cleanup(func() { check(t, l.Close()) })
		logs = append(logs, l)
	}
	var room []int
	for _, l := range logs {
		l.mu.Lock()
		l.apply(batch(0, 0, 0, 1), decision{}) // with no sync to empty the tail
		room = append(room, cap(l.tail.chunks[0].batches))
		l.mu.Unlock()
	}
	if first, last := room[0], room[count-1]; first != largestChunk || last != limits.TailBytes/count {
		t.Errorf("a lone log takes %d bytes, and one of %d takes %d", first, count, last)
	}
}
