package offline

import (
	"bytes"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/queuelog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/schedule"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// exampleDir is the directory of docs/storage.md, as a broker writes it.
func exampleDir() (disk *simfs.FS, topic string) {
	disk = simfs.New()
	b := openBroker(disk, new(clock))
	t := must(b.CreateTopic("orders"))
	batch := record.Begin(nil).Append(&record.Record{Value: []byte("hello")}).Append(&record.Record{
		Key: []byte("k"), Value: []byte("v"), Time: 1000, HasTime: true,
		Headers: []record.Header{{Name: []byte("a"), Value: []byte("1")}, {Name: []byte("b")}},
	})
	batch.Seal(0x8000_0000_0000_002a, 0, 2)
	produce(b, t.Partitions()[0], batch)
	check(t.Partitions()[0].Roll())
	check(b.Close())
	return disk, filepath.Join(dataDir, datadir.TopicsName, datadir.TopicDirName(t.ID, "orders")+datadir.TopicSuffix)
}

// emptyExample is a directory with an empty topic of two partitions, and a batch for it.
func emptyExample() (*simfs.FS, record.Batch) {
	disk := simfs.New()
	check(openBroker(disk, new(clock)).Close())
	s := settings.Default()
	s.Partitions = 2
	check(datadir.CreateTopic(disk, datadir.TopicPath(dataDir, 0x0123456789abcdef, "orders"), s, func() error { return nil }))
	batch := record.Begin(nil).Append(&record.Record{Value: []byte("hello")})
	batch.Seal(0, 0, 1)
	return disk, batch
}

// nodeExamples is a node's file, its first manifest, and the items and table of the frame that has its first batch.
func nodeExamples(t *testing.T) map[string][]byte {
	const frameHeaderSize = 40
	disk, batch := emptyExample()
	b := leadAlone(t, disk).Broker
	produce(b, must(b.Topic("orders")).Partitions()[1], batch)

	examples := map[string][]byte{"node": must(vfs.ReadFile(disk, nodeFile))}
	for _, path := range (&fixture{disk: disk}).journalFiles() {
		file := must(vfs.ReadFile(disk, path))
		check(commitlog.ReadFrames(disk, path, func(f commitlog.Frame) error {
			for run := range f.Runs() {
				if item, _ := run.Item(); item.Kind == commitlog.ItemSnapshot {
					examples["manifest"] = bytes.Clone(item.Data)
				} else if bytes.HasSuffix(item.Data, []byte("hello")) {
					examples["items"] = file[f.Pos+frameHeaderSize : f.Pos+f.Size]
				}
			}
			return nil
		}))
	}
	return examples
}

// exampleJournal is a file of the journal with one frame, as a broker writes it.
func exampleJournal() []byte {
	disk, batch := emptyExample()
	b := openBroker(disk, new(clock))
	defer func() { check(b.Close()) }()
	for _, p := range must(b.Topic("orders")).Partitions() { // the first is alone, and syncs its own segment
		produce(b, p, batch)
	}
	return must(vfs.ReadFile(disk, filepath.Join(datadir.JournalPath(dataDir), "00000000000000000000.journal")))
}

// withoutTag checks that a file of the journal has one good frame. It then blanks the
// tag, which is random, and the two checksums that cover it.
func withoutTag(t *testing.T, file []byte) []byte {
	disk, intact := simfs.New(), 0
	check(vfs.WriteFile(disk, "/journal", file))
	check(commitlog.ReadFrames(disk, "/journal", func(f commitlog.Frame) error {
		if f.Intact {
			intact++
		}
		return nil
	}))
	if _, err := envelope.Open("WJNL", file); err != nil || intact != 1 {
		t.Fatalf("%d intact frames, and a header with the error %v, in %x", intact, err, file)
	}
	clear(file[:4])
	clear(file[24:36])
	clear(file[40:48])
	return file
}

// TestStorageDoc compares each block of hex in the doc with what the code writes.
func TestStorageDoc(t *testing.T) {
	disk, topic := exampleDir()
	file := func(names ...string) []byte { return must(vfs.ReadFile(disk, filepath.Join(names...))) }
	segment := commitlog.SegmentPath(filepath.Join(topic, "0"), 0)
	checkpoint := file(topic, "0", commitlog.CheckpointName)
	commit := ledger.EncodeEntries([]ledger.Entry{{Kind: ledger.EntryCommit, Group: "billing", Topic: 0x0123456789abcdef, Commit: ledger.Commit{Offset: 2}}})
	var scheduled schedule.Builder
	scheduled.Add(schedule.Entry{
		Kind: schedule.EntryScheduled, Delayed: true, Topic: 0x0123456789abcdef, Time: newYear, Partition: schedule.AnyPartition,
		Record: record.Encode(nil, &record.Record{Value: []byte("hello")}),
	})
	var queues queuelog.Batches
	queues.Add("workers", slices.Values([]dispatch.Entry{
		{Kind: dispatch.EntryJob, Place: dispatch.Place{Topic: 0x0123456789abcdef, Offset: 5}, Committed: 3, Job: dispatch.Job{
			Record: dispatch.Record{Size: 6}, State: dispatch.Running, Alone: true, Attempts: 1, Since: newYear * time.Millisecond,
		}},
		{Kind: dispatch.EntryFinished, Place: dispatch.Place{Topic: 0x0123456789abcdef, Offset: 3}, Committed: 3},
	}))
	dates := datadir.Dates{Behind: true, Logs: map[commitlog.LogID][]commitlog.Dated{
		{Topic: 0x0123456789abcdef}: {{From: 0, To: 2, Date: newYear}, {From: 2, To: commitlog.NoLimit, Date: commitlog.UnknownDate}},
	}}
	want := map[string][]byte{
		"dates":      dates.File(),
		"queues":     queues.Take()[0][record.HeaderSize:],
		"scheduled":  scheduled.Seal()[record.HeaderSize:],
		"format":     file(dataDir, datadir.FormatName),
		"settings":   file(topic, datadir.SettingsName),
		"segment":    file(segment),
		"index":      file(commitlog.IndexPath(segment)),
		"checkpoint": checkpoint[512:],
		"journal":    withoutTag(t, exampleJournal()),
		"commit":     commit[record.HeaderSize:],
	}
	maps.Copy(want, nodeExamples(t))
	compressedDisk, compressedPath := compressedExample()
	want["table"] = must(vfs.ReadFile(compressedDisk, compressedPath))[:96]
	if padded := append(bytes.Clone(checkpoint[512:]), make([]byte, 512-56)...); !bytes.Equal(checkpoint[:512], padded) {
		t.Errorf("the checkpoint is not a copy of 56 bytes, zeros and a copy: %x", checkpoint)
	}
	(&fixture{disk: disk}).flip(segment, 80, 1)
	must(Repair(disk, dataDir, nil))
	want["gap"] = file(segment)[commitlog.SegmentHeaderSize:]

	doc := strings.ReplaceAll(string(must(os.ReadFile("../../docs/storage.md"))), "\r\n", "\n")
	for _, block := range regexp.MustCompile("(?s)```hex (\\w+)\n(.*?)```").FindAllStringSubmatch(doc, -1) {
		got := parseHex(block[2])
		if block[1] == "journal" {
			got = withoutTag(t, got)
		}
		if !bytes.Equal(got, want[block[1]]) {
			t.Errorf("the doc's %s is\n%x, and the code writes\n%x", block[1], got, want[block[1]])
		}
		delete(want, block[1])
	}
	for name, data := range want {
		t.Errorf("the doc has no %s %x", name, data)
	}
}

// parseHex reads lines of hex, or of text in single quotes, with comments after a #.
func parseHex(block string) (data []byte) {
	for line := range strings.Lines(block) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "'") {
			data = append(data, strings.Trim(line, "'")...)
		} else {
			data = append(data, must(hex.DecodeString(strings.ReplaceAll(line, " ", "")))...)
		}
	}
	return data
}
