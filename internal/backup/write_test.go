package backup

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestRoundTrip(t *testing.T) {
	b := small(t)
	ring := create(t, b, "ring", settings.Value{Name: settings.Capacity, Value: 25})[0]
	produce(t, b, ring, 100, 100) // its start falls inside a batch
	commit(t, b, "../any name", ring, 3)
	expired := create(t, b, strings.Repeat("x", 200))[0]
	produce(t, b, expired, 3, 10)
	must(t, expired.TrimTo(30))
	produce(t, b, create(t, b, "large")[0], 6, 100_000)
	fast := create(t, b, "fast", settings.Value{Name: settings.Durability, Value: settings.Fast}, settings.Value{Name: settings.SyncIntervalMs, Value: 60_000})
	produce(t, b, fast[0], 2, 10) // acknowledged, and not yet synced

	restored, summary := restore(t, write(t, b))
	if got, want := describe(t, restored), describe(t, b); got != want {
		t.Errorf("restored:\n%s\nwant:\n%s", got, want)
	}
	if want := (Summary{Taken: summary.Taken, Topics: 5, Groups: 2, Records: 50 + 25 + 60 + 20}); summary != want {
		t.Errorf("summary %+v, want %+v", summary, want)
	}
	for _, topic := range restored.Topics() {
		if _, err := b.TopicByID(topic.ID); err == nil {
			t.Errorf("topic %q kept its identity", topic.Name)
		}
		produce(t, restored, topic.Partitions()[0], 1, 10)
	}
}

// interrupted backs b up, and calls meanwhile when the first 64 KiB are out.
func interrupted(t *testing.T, b *broker.Broker, meanwhile func()) ([]byte, error) {
	var archive bytes.Buffer
	once := sync.OnceFunc(meanwhile)
	err := Write(t.Context(), b, io.MultiWriter(&archive, writerFunc(func([]byte) { once() })))
	return archive.Bytes(), err
}

func TestCommitsAreCapturedBeforeLogs(t *testing.T) {
	b := open(t, simfs.New())
	p := create(t, b, "t")[0]
	produce(t, b, p, 100, 100)
	commit(t, b, "g", p, 500)
	archive, err := interrupted(t, b, func() {
		produce(t, b, p, 10, 100)
		commit(t, b, "g", p, 1100)
	})
	must(t, err)
	restored, _ := restore(t, archive)
	if c, _ := restored.Committed("g", restored.Topics()[0].Partitions()[0]); c.Offset != 500 {
		t.Errorf("the restored commit is %d", c.Offset)
	}
}

func TestRingThatTurnsMeanwhileIsCopiedWhole(t *testing.T) {
	disk := simfs.New()
	b := open(t, disk)
	p := create(t, b, "ring", settings.Value{Name: settings.Capacity, Value: 4000})[0]
	produce(t, b, p, 1000, 100)
	want := describe(t, b)
	archive, err := interrupted(t, b, func() { produce(t, b, p, 1000, 100) })
	must(t, err)
	if restored, _ := restore(t, archive); describe(t, restored) != want {
		t.Errorf("restored:\n%s\nwant:\n%s", describe(t, restored), want)
	}
	must(t, b.Close())
	if n := disk.OpenFiles(); n != 0 {
		t.Errorf("%d files were left open", n)
	}
}

func TestWhatExpiresAheadOfTheCopyIsAGap(t *testing.T) {
	b := open(t, simfs.New())
	p := create(t, b, "t", smallSegments)[0]
	produce(t, b, p, 600, 100)
	archive, err := interrupted(t, b, func() { must(t, p.TrimTo(5000)) })
	must(t, err)
	restored, summary := restore(t, archive)
	if summary.Gaps == 0 || summary.Gaps+summary.Records != 6000 {
		t.Errorf("summary %+v", summary)
	}
	if !bytes.HasSuffix(stored(t, restored.Topics()[0].Partitions()[0]), stored(t, p)) {
		t.Error("records that have not expired are missing")
	}
}

func TestTopicDeletedMeanwhileIsLeftOut(t *testing.T) {
	b := small(t)
	want := describe(t, b)
	p := create(t, b, "doomed", smallSegments)[0]
	produce(t, b, p, 600, 100)
	commit(t, b, "g", p, 5)
	archive, err := interrupted(t, b, func() { must(t, b.DeleteTopic("doomed")) })
	must(t, err)
	if restored, _ := restore(t, archive); describe(t, restored) != want {
		t.Errorf("restored:\n%s\nwant:\n%s", describe(t, restored), want)
	}
}

func TestBrokerThatStopsMeanwhileLeavesNoArchive(t *testing.T) {
	b := open(t, simfs.New())
	produce(t, b, create(t, b, "t", smallSegments)[0], 600, 100)
	archive, err := interrupted(t, b, func() { must(t, b.Close()) })
	if !errcode.Is(err, errcode.Unavailable) {
		t.Errorf("Write = %v", err)
	}
	refused(t, archive, "cut short")
}

func TestDamageIsReportedAndTheRestIsKept(t *testing.T) {
	flip := func(disk *simfs.FS, path string) error {
		f, err := disk.Edit(path)
		must(t, err)
		_, err = f.WriteAt([]byte{0xff}, 100)
		must(t, err)
		return f.Close()
	}
	remove := (*simfs.FS).RemoveAll
	for name, c := range map[string]struct {
		file          string
		harm          func(*simfs.FS, string) error
		records, gaps int64
	}{
		"a flipped byte":  {"030.log", flip, 90, 10},
		"a lost segment":  {"030.log", remove, 70, 30},
		"the oldest lost": {"000.log", remove, 70, 30},
		"the newest lost": {"090.log", remove, 90, 10},
		"lost settings":   {"settings", remove, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			disk := simfs.New()
			b := open(t, disk)
			produce(t, b, create(t, b, "t", smallSegments)[0], 10, 100)
			must(t, b.Close())
			for _, path := range disk.Files(dir + "/topics") {
				if strings.HasSuffix(path, c.file) {
					must(t, c.harm(disk, path))
				}
			}
			var archive bytes.Buffer
			if err := Write(t.Context(), open(t, disk), &archive); !errcode.Is(err, errcode.Damaged) || !strings.Contains(err.Error(), dir) {
				t.Errorf("Write = %v, want the damage named", err)
			}
			if _, s := restore(t, archive.Bytes()); s.Records != c.records || s.Gaps != c.gaps {
				t.Errorf("restored %+v, want %d records and %d in gaps", s, c.records, c.gaps)
			}
		})
	}
}
