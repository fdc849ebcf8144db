package broker

import (
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// borrow has the reserve lend its room to a write, which runs until finish is called.
func (b *bench) borrow() (finish func()) {
	running, release, returned := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		returned <- b.reserve.lend(func() error {
			close(running)
			<-release
			return nil
		})
	}()
	<-running
	finish = sync.OnceFunc(func() {
		close(release)
		succeeds(b.t, <-returned)
	})
	b.t.Cleanup(finish)
	return finish
}

// A disk that lacks inodes, or is at a quota, seems to have room to spare.
func TestTheReserveIsNotMadeAgainWhileItIsLent(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	finish := b.borrow()
	b.Retain()
	err := b.send(p, 1)
	if size, missing := b.disk.Size(b.reserve.path); missing == nil {
		t.Fatalf("the reserve has taken back %d bytes", size)
	}
	failsWith(t, errcode.DiskFull, err)
	finish()
	succeeds(t, b.send(p, 1))
}

func TestTheLastBorrowerGivesTheReserveBack(t *testing.T) {
	b := newBench(t, simfs.New())
	finishFirst, finishSecond := b.borrow(), b.borrow()
	finishFirst()
	finishSecond()
	if size, err := b.disk.Size(b.reserve.path); size < b.reserve.lastPart() {
		t.Errorf("the reserve has %d bytes (%v)", size, err)
	}
}
