package broker

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// refuse fails every operation of these kinds.
func (b *bench) refuse(err error, kinds ...simfs.Kind) {
	b.disk.Intercept(func(op simfs.Op) error {
		if slices.Contains(kinds, op.Kind) {
			return err
		}
		return nil
	})
}

// topicEntries names all that is in the topics' directories, and those themselves.
func (b *bench) topicEntries() (paths []string) {
	b.t.Helper()
	topics, err := b.disk.List("/data/topics")
	succeeds(b.t, err)
	for _, topic := range topics {
		entries, err := b.disk.List("/data/topics/" + topic)
		succeeds(b.t, err)
		paths = append(append(paths, topic), entries...)
	}
	return paths
}

// expectProblem checks that health says this. With "", it must say nothing.
func (b *bench) expectProblem(want string) {
	b.t.Helper()
	if got := strings.Join(b.Problems(), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
		b.t.Fatalf("health says %q, and should say %q", got, want)
	}
}

func (b *bench) partition(topic string, index int) *Partition {
	b.t.Helper()
	t, err := b.Topic(topic)
	succeeds(b.t, err)
	return t.Partitions()[index]
}

var topicChanges = map[string]func(b *bench) error{
	"create": func(b *bench) error {
		_, err := b.CreateTopic("new", setting(settings.Partitions, 3))
		return err
	},
	"grow": func(b *bench) error {
		_, err := b.AlterTopic("t", setting(settings.Partitions, 5))
		return err
	},
	"delete": func(b *bench) error { return b.DeleteTopic("t") },
}

// Each change runs out of something after each number of operations in turn, until it has enough.
func TestARefusedChangeLeavesNothingAndStopsNothing(t *testing.T) {
	shortages := map[string]struct {
		err   error
		kinds []simfs.Kind
	}{
		"inodes":      {syscall.ENOSPC, []simfs.Kind{simfs.Create, simfs.Mkdir}},
		"descriptors": {syscall.EMFILE, []simfs.Kind{simfs.Create, simfs.Open, simfs.OpenDir, simfs.List}},
	}
	for change, apply := range topicChanges {
		for lacking, shortage := range shortages {
			t.Run(change+" without "+lacking, func(t *testing.T) {
				for enough, done := 0, false; !done; enough++ {
					b := newBench(t, simfs.New())
					b.topic("t", 2)
					before, allowed := b.topicEntries(), make(chan struct{}, enough)
					b.disk.Intercept(func(op simfs.Op) error {
						if !slices.Contains(shortage.kinds, op.Kind) {
							return nil
						}
						select {
						case allowed <- struct{}{}:
							return nil
						default:
							return shortage.err
						}
					})
					err := apply(b)
					b.disk.Intercept(nil)
					succeeds(t, b.Err())
					done = err == nil
					if !done {
						b.expectUnchanged(before)
					}
				}
			})
		}
	}
}

func TestADeniedRenameRefusesOnlyItsChange(t *testing.T) {
	for _, apply := range topicChanges {
		b := newBench(t, simfs.New())
		b.topic("t", 2)
		before := b.topicEntries()
		b.refuse(fs.ErrPermission, simfs.Rename)
		failsWith(t, errcode.WriteFailed, apply(b))
		b.disk.Intercept(nil)
		b.expectUnchanged(before)
		succeeds(t, apply(b))
	}
}

// expectUnchanged checks that the disk has these entries, and that topic t has its records and takes more.
func (b *bench) expectUnchanged(entries []string) {
	b.t.Helper()
	if now := b.topicEntries(); !slices.Equal(now, entries) {
		b.t.Fatalf("the disk has %v, and had %v", now, entries)
	}
	b.Retain()
	b.expectProblem("")
	succeeds(b.t, b.send(b.partition("t", 1), 1))
	if start, end := b.partition("t", 1).Range(); start != 0 || end != 11 {
		b.t.Fatalf("the partition has %d to %d", start, end)
	}
}

func TestARollThatIsRefusedStopsNothing(t *testing.T) {
	for kind, refusal := range map[simfs.Kind]error{simfs.Rename: fs.ErrPermission, simfs.OpenDir: syscall.EMFILE} {
		b := newBench(t, simfs.New())
		p := b.topic("t", 1, setting(settings.SegmentBytes, 4<<10))[0]
		b.refuse(refusal, kind)
		failsWith(t, errcode.WriteFailed, b.send(p, 40))
		b.disk.Intercept(nil)
		succeeds(t, b.send(p, 40))
		if _, end := b.afterPowerCut().partition("t", 0).Range(); end != 50 {
			t.Errorf("%s: the partition ends at %d", kind, end)
		}
	}
}

func TestATopicThatCanBeNeitherDeletedNorOpenedWaits(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 2)
	other := b.topic("other", 1)[0]
	b.disk.SetDescriptors(1)
	failsWith(t, errcode.WriteFailed, b.DeleteTopic("t"))
	b.expectProblem(`topic "t" was not deleted`)
	failsWith(t, errcode.Unavailable, b.send(b.partition("t", 0), 1))
	failsWith(t, errcode.Unavailable, topicChanges["grow"](b))
	succeeds(t, b.send(other, 1))

	b.disk.SetDescriptors(0)
	succeeds(t, b.DeleteTopic("t"))
	b.Retain()
	b.expectProblem("")
}

func TestFilesThatADeletionLeavesAreNamedUntilTheyGo(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 2)
	b.refuse(fs.ErrPermission, simfs.Remove)
	succeeds(t, b.DeleteTopic("t"))
	disk := b.disk.Kill()
	(&bench{disk: disk}).refuse(fs.ErrPermission, simfs.Remove)
	for _, b := range []*bench{b, newBench(t, disk)} {
		b.expectProblem("-t.gone is of no more use")
		b.disk.Intercept(nil)
		b.Retain()
		b.expectProblem("")
		if left := b.topicEntries(); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	}
}

func TestALeftoverThatBecomesAPartitionIsNotRemoved(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 2)
	b.refuse(fs.ErrPermission, simfs.Rename, simfs.Remove)
	failsWith(t, errcode.WriteFailed, topicChanges["grow"](b))
	b.expectProblem("is of no more use")
	b.disk.Intercept(nil)
	succeeds(t, topicChanges["grow"](b))
	succeeds(t, b.send(b.partition("t", 4), 1))
	b.Retain()
	if _, end := newBench(t, b.disk.Kill()).partition("t", 4).Range(); end != 1 {
		t.Errorf("the new partition ends at %d", end)
	}
}

func TestAStartRemovesOnlyTheEmptyPartitionsBeyondATopicsCount(t *testing.T) {
	b := newBench(t, simfs.New())
	topic := b.topic("t", 2)[0].Topic
	succeeds(t, topicChanges["grow"](b))
	succeeds(t, b.Close())
	one := topic.Settings()
	one.Partitions = 1
	succeeds(t, vfs.WriteFile(b.disk, topic.dir+"/"+datadir.SettingsName, datadir.SettingsFile(one)))
	if got := newBench(t, b.disk).topicEntries()[1:]; !slices.Equal(got, []string{"0", "1", "settings"}) {
		t.Errorf("the topic has %v", got)
	}
}

func TestSettingsThatCannotBeOpenedAreNotDamage(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	succeeds(t, b.Close())
	for _, cause := range []error{syscall.EMFILE, syscall.ENOMEM, syscall.EIO} {
		b.disk.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Open && strings.HasSuffix(op.Path, datadir.SettingsName) {
				return cause
			}
			return nil
		})
		if err := startAndStop(b.disk); !errors.Is(err, cause) || strings.Contains(err.Error(), "repair") {
			t.Errorf("%v: the start got %v", cause, err)
		}
	}
}
