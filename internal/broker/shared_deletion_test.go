package broker

import (
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestDeletingATopicTouchesOnlyTheSharedGroupsThatReadIt(t *testing.T) {
	b := newBench(t, simfs.New())
	for _, name := range []string{"gone", "other"} {
		succeeds(t, b.AlterQueue(t.Context(), name, b.jobs(name).Topic, QueueChanges{}))
	}
	other := b.lockGroup("other")
	defer other.unlock()
	deleted := make(chan error, 1)
	go func() { deleted <- b.DeleteTopic("gone") }()
	select {
	case err := <-deleted:
		succeeds(t, err)
	case <-time.After(patience):
		t.Fatal("the deletion waits for a group that does not read the topic")
	}
	_, err := b.Group("gone")
	failsWith(t, errcode.UnknownGroup, err)
}

func TestASharedGroupThatBeginsATopicDuringItsDeletionIsToldOfIt(t *testing.T) {
	b := newBench(t, simfs.New())
	gone := b.jobs("gone").Topic
	succeeds(t, b.AlterQueue(t.Context(), "g", b.jobs("other").Topic, QueueChanges{}))
	s, err := b.lockShared("g")
	succeeds(t, err)
	deleted := make(chan error, 1)
	err = s.whileOpen([]*Topic{gone}, func() {
		changed := b.Changed()
		go func() { deleted <- b.DeleteTopic("gone") }()
		<-changed
		select { // a deletion that knew nothing of this group would end now
		case err := <-deleted:
			deleted <- err
		case <-time.After(50 * time.Millisecond):
		}
		s.begin(gone, nil)
	})
	s.unlock()
	succeeds(t, err)
	succeeds(t, <-deleted)
	if queues := b.view("g").Queues; len(queues) != 1 {
		t.Errorf("the group has %d topics", len(queues))
	}
}
