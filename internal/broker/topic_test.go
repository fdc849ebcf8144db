package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestTopicsAreMadeGrownAndRefused(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 2)
	b.topic("T", 1)
	_, err := b.CreateTopic("t")
	failsWith(t, errcode.TopicExists, err)
	_, err = b.CreateTopic("../t")
	failsWith(t, errcode.Invalid, err)
	_, err = b.EnsureTopic("other")
	failsWith(t, errcode.UnknownTopic, err)
	_, err = b.AlterTopic("t", setting(settings.Partitions, 1))
	failsWith(t, errcode.Invalid, err)
	_, err = b.AlterTopic("t", setting(settings.Partitions, 20))
	failsWith(t, errcode.Limit, err)

	m := b.join("g", "t")
	grown, err := b.AlterTopic("t", setting(settings.Partitions, 5), setting(settings.Durability, settings.Fast))
	succeeds(t, err)
	if got := b.grants(m); len(got) != 5 {
		t.Errorf("the member has %d partitions", len(got))
	}
	got, err := b.afterPowerCut().Topic("t")
	if err != nil || got.ID != grown.ID || got.Settings() != grown.Settings() || len(got.Partitions()) != 5 {
		t.Fatalf("after a power cut: %+v, %v", got, err)
	}
}

func TestGroupsAreLimited(t *testing.T) {
	b := newBench(t, simfs.New())
	for _, group := range []string{"a", "b", "c", "a"} {
		b.join(group, "t")
	}
	_, err := b.Join(MemberSpec{Group: "d"})
	failsWith(t, errcode.Limit, err)
}

func TestNewerDirectoryIsRefusedUntouched(t *testing.T) {
	disk, newer := simfs.New(), datadir.FormatFile()
	newer[len(newer)-1]++
	binary.BigEndian.PutUint32(newer, record.Checksum(0, newer[4:]))
	succeeds(t, errors.Join(disk.Mkdir("/data"), vfs.WriteFile(disk, "/data/format", newer)))
	if _, err := Open(benchConfig(disk)); !errors.Is(err, envelope.ErrNewer) || len(disk.Files("/data")) != 1 {
		t.Fatalf("got %v, and the files %v", err, disk.Files("/data"))
	}
}

func TestAStrangersFilesAreNotTakenOver(t *testing.T) {
	for _, name := range []string{datadir.FormatName, datadir.ReserveName, datadir.TopicsName} {
		disk := simfs.New()
		succeeds(t, errors.Join(disk.Mkdir("/data"), vfs.WriteFile(disk, "/data/"+name, []byte("mine"))))
		b, err := Open(benchConfig(disk))
		if err == nil {
			succeeds(t, b.Close())
		}
		kept, _ := vfs.ReadFile(disk, "/data/"+name)
		if err == nil || !strings.Contains(err.Error(), "is not Weir's") || string(kept) != "mine" || len(disk.Files("/data")) != 1 {
			t.Errorf("%s: got %v, and %d files, with %d bytes in that one", name, err, len(disk.Files("/data")), len(kept))
		}
	}
	// Files under other names, such as tokens or a certificate, are no obstacle.
	disk := simfs.New()
	succeeds(t, errors.Join(disk.Mkdir("/data"), vfs.WriteFile(disk, "/data/tokens", nil)))
	newBench(t, disk).topic("t", 1)
}

func TestLostTopicsDirectoryDoesNotCostTheCommits(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	b.grants(b.join("g", "t"))
	succeeds(t, errors.Join(b.Close(), b.disk.RemoveAll("/data/topics")))
	if _, err := Open(benchConfig(b.disk)); err == nil || !strings.Contains(err.Error(), "topics is gone") {
		t.Fatalf("got %v", err)
	}
}

func TestRetentionBytesCapsTheWholeTopic(t *testing.T) {
	const limit = 200 << 10
	b := newBench(t, simfs.New())
	partitions := b.topic("t", 4)
	for range 100 {
		succeeds(t, b.send(partitions[0], 100))
	}
	_, err := b.AlterTopic("t", setting(settings.RetentionBytes, limit))
	succeeds(t, err)
	outsideJournal := func() int64 { // the journal has a bound of its own
		used := b.disk.Used()
		for _, name := range b.disk.Files(datadir.JournalPath("/data")) {
			size, err := b.disk.Size(name)
			succeeds(t, err)
			used -= size
		}
		return used
	}
	for i := range 1000 {
		succeeds(t, b.send(partitions[i%3], 20))
		succeeds(t, partitions[i%3].Flush())
		if used := outsideJournal(); used > limit*5/4 {
			t.Fatalf("%d bytes on disk", used)
		}
	}
	if used := outsideJournal(); used < limit*3/4 {
		t.Fatalf("only %d bytes were kept", used)
	}
}

func TestFullTopicWaitsForItsSlowestGroup(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1, setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))[0]
	quick, slow := b.join("quick", "t"), b.join("slow", "t")
	succeeds(t, <-startCommit(slow, b.grants(slow)[0], 2))
	succeeds(t, <-startCommit(quick, b.grants(quick)[0], 10))
	failsWith(t, errcode.TopicFull, b.send(p, 3))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.AwaitRoom(ended, p, 3); !strings.Contains(err.Error(), `group "slow"`) {
		t.Fatal(err)
	}
	succeeds(t, b.DeleteGroup(t.Context(), "slow"))
	succeeds(t, b.send(p, 10))
}

func TestTopicTooWideForTheOpenFileLimitIsOnlyRefused(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Open && b.disk.OpenFiles() >= 6 {
			return syscall.EMFILE
		}
		return nil
	})
	_, err := b.CreateTopic("wide", setting(settings.Partitions, 10))
	failsWith(t, errcode.WriteFailed, err)
	_, err = b.AlterTopic("t", setting(settings.Partitions, 10))
	failsWith(t, errcode.WriteFailed, err)
	b.topic("narrow", 1)
	if got := b.afterPowerCut().Topics(); len(got) != 2 || len(got[1].Partitions()) != 1 {
		t.Fatalf("after a power cut: %+v", got)
	}
}
