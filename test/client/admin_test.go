package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/vfs/simfs"
	"github.com/weirmq/weir/internal/wire"
)

func TestTopics(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(2), weir.Durability("interval"), weir.SyncInterval(time.Millisecond), weir.SegmentBytes(8192),
		weir.Retention(time.Hour), weir.RetentionBytes(1<<30), weir.Capacity(99), weir.WhenFull("reject"))
	want := weir.TopicInfo{
		Name: "t", Partitions: 2, Durability: "interval", SyncInterval: time.Millisecond, SegmentBytes: 8192,
		RetentionBytes: 1 << 30, Capacity: 99, WhenFull: "reject", Compression: "none",
	}
	altered, err := r.AlterTopic(r.ctx, "t", weir.Retention(0))
	r.ok(err)
	r.put("t", into(1, numbered(0, 3)))
	described, partitions, err := r.DescribeTopic(r.ctx, "t")
	r.ok(err)
	listed, err := r.ListTopics(r.ctx)
	r.ok(err)
	equal(t, "settings", append(listed, altered, described), []weir.TopicInfo{want, want, want})
	if p := partitions[1]; len(partitions) != 2 || p.Partition != 1 || p.End != 3 || p.Bytes == 0 {
		t.Errorf("partitions: %v", partitions)
	}

	_, err = r.CreateTopic(r.ctx, "t")
	wantErr(t, err, weir.ErrRejected, weir.ErrTopicExists)
	for _, bad := range []weir.TopicSetting{weir.Durability("safe"), weir.Retention(7), weir.Retention(-time.Hour), weir.Partitions(1)} {
		_, err = r.AlterTopic(r.ctx, "t", bad)
		wantErr(t, err, weir.ErrRejected, weir.ErrInvalid)
	}
	r.ok(r.DeleteTopic(r.ctx, "t"))
	_, _, err = r.DescribeTopic(r.ctx, "t")
	wantErr(t, err, weir.ErrRejected, weir.ErrUnknownTopic)
}

func TestARepeatedChangeIsNeverCalledRejected(t *testing.T) {
	r := newRig(t)
	r.proxy.dropReplies(true)
	replies := r.proxy.count(wire.TypeReply)
	result := background(func() error { _, err := r.CreateTopic(r.ctx, "t"); return err })
	r.until("the reply is lost", func() bool { return r.proxy.count(wire.TypeReply) > replies })
	r.proxy.dropReplies(false)
	r.proxy.cut()
	if err := receive(r, result); err != nil {
		wantErr(t, err, weir.ErrOutcomeUnknown, weir.ErrTopicExists)
	}
}

func TestGroups(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(2))
	r.put("t", into(1, numbered(0, 10)))
	moves, err := r.SeekGroup(r.ctx, "g", weir.Seek{Topic: "t", Partitions: []int{1}, To: weir.FromOffset(4)})
	r.ok(err)
	equal(t, "moves", moves, []weir.Move{{Partition: 1, From: -1, To: 4}})
	moves, err = r.SeekGroup(r.ctx, "g", weir.Seek{Topic: "t", To: weir.FromEnd(), DryRun: true})
	r.ok(err)
	equal(t, "moves", moves, []weir.Move{{Partition: 0, From: -1, To: 0}, {Partition: 1, From: 4, To: 10}})

	groups, err := r.ListGroups(r.ctx)
	r.ok(err)
	if want := []weir.GroupSummary{{Name: "g", Topics: []string{"t"}, Lag: 6}}; !reflect.DeepEqual(groups, want) {
		t.Errorf("groups are %v, want %v", groups, want)
	}
	named, _ := r.dial(weir.Name("worker"))
	leave := r.member(named, new(seen).handle)
	r.until("all is committed", func() bool { return r.committed() == 10 })
	if g := r.group(); !strings.HasPrefix(g.Members[0].Name, "worker") || g.Partitions[1].Owner != g.Members[0].Name {
		t.Errorf("the group is %v", g)
	}
	r.ok(leave())
	r.ok(r.DeleteGroup(r.ctx, "g"))
	_, err = r.DescribeGroup(r.ctx, "g")
	wantErr(t, err, weir.ErrUnknownGroup)
}

func TestRedriveSendsEachRecordOnce(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	records := into(2, numbered(0, 3))
	records[0].Headers = []weir.Header{{Key: "weir-error", Value: []byte("its own")}}
	r.put("t", records)
	r.ok(r.Consume(r.ctx, "g", []string{"t"}, func(context.Context, weir.Message) error { return errors.New("no good") },
		weir.Attempts(1), weir.DeadLetter("dead"), weir.UntilEnd()))
	r.ok(r.Consume(r.ctx, "bystander", []string{"t"}, new(seen).handle, weir.UntilEnd()))

	redrive := func(to string, want int64) error {
		t.Helper()
		n, err := r.Redrive(r.ctx, "dead", to)
		if n != want {
			t.Fatalf("it sent %d records, want %d (%v)", n, want, err)
		}
		return err
	}
	r.ok(redrive("", 3))
	r.ok(redrive("", 0))
	equal(t, "sent back", r.drain("t"), span(0, 3))
	wantText(t, fmt.Sprintf("%s", r.messages("t", weir.Partition(2), weir.FromOffset(3))[0].Headers), "[{weir-error its own}]")
	if log := r.log.String(); strings.Count(log, "another group") != 1 || !strings.Contains(log, "group=bystander") {
		t.Errorf("want one warning, of the bystander, in:\n%s", log)
	}

	r.put("dead", numbered(7, 8))
	wantText(t, redrive("", 0), "offset 3", "no weir-topic header")
	wantErr(t, redrive("dead", 0), weir.ErrInvalid)
	wantErr(t, redrive("elsewhere", 0), weir.ErrUnknownTopic) // a slip of the finger must not use up the redrive
	r.create("elsewhere")
	r.ok(redrive("elsewhere", 1))
	equal(t, "sent elsewhere", r.numbers("elsewhere"), []int{7})
}

func TestHealth(t *testing.T) {
	r := newRig(t)
	r.create("t")
	problems, err := r.Health(r.ctx)
	r.ok(err)
	equal(t, "problems", problems, nil)
	r.disk.SetCapacity(r.disk.Used())
	_, err = r.Produce(r.ctx, "t", weir.Record{Value: make([]byte, 1<<20)})
	wantErr(t, err, weir.ErrDiskFull)
	problems, err = r.Health(r.ctx)
	r.ok(err)
	wantText(t, problems, "disk full")
}

func TestARestoreIsNoticed(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	var archive bytes.Buffer
	r.ok(r.Backup(r.ctx, &archive))
	r.put("t", numbered(10, 20))
	read, readResult := r.follow()
	var got seen
	r.member(r.Client, got.handle)
	r.until("all is read", func() bool { return r.committed() == 20 && len(read.list()) == 20 })

	r.stop()
	r.disk = simfs.New()
	_, err := backup.Restore(r.ctx, r.disk, "/data", &archive)
	r.ok(err)
	r.start()
	r.put("t", numbered(100, 120))
	wantErr(t, receive(r, readResult), weir.ErrUnknownTopic)
	r.until("the restored topic is committed", func() bool { return r.committed() == 30 })
	equal(t, "handled since", got.list()[20:], append(span(0, 10), span(100, 120)...))
}

func TestBackupReportsItsWriter(t *testing.T) {
	r := newRig(t)
	reader, writer := io.Pipe()
	r.ok(reader.Close())
	wantErr(t, r.Backup(r.ctx, writer), io.ErrClosedPipe)
}

func TestARedrivenRecordThatMayBeStoredIsNotCalledRejected(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Durability("fast"))
	r.put("dead", numbered(0, 1))
	produces := r.proxy.count(wire.TypeProduce)
	r.proxy.setTap(func(frame wire.Type, body []byte) {
		if frame == wire.TypeOffsets && r.proxy.count(wire.TypeProduce) > produces {
			body[0]++ // the wait for the disk now names no topic, and is refused
		}
	})
	_, err := r.Redrive(r.ctx, "dead", "t")
	r.proxy.setTap(nil)
	equal(t, "sent back", r.numbers("t"), span(0, 1))
	wantErr(t, err, weir.ErrOutcomeUnknown)
}
