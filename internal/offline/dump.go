package offline

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Item is one thing in a file.
type Item struct {
	Kind   string
	Fields []Field
}

// Field is a named integer, string or time.Time, or else users' data as []byte or []record.Header.
type Field struct {
	Name  string
	Value any
}

type dumper struct {
	fsys    vfs.FS
	path    string
	records bool
	show    func(Item) error
}

// Dump shows what is in one of a data directory's files: in a segment its
// batches, and if asked their records. An item is good only during the call.
//
// It lists bad bytes without judging them. Whether they are damage or a torn
// tail depends on other files, and is for Verify to say.
func Dump(fsys vfs.FS, path string, records bool, show func(Item) error) (err error) {
	if _, err := fsys.Size(path); err != nil {
		return err
	}
	if _, err := fsys.List(path); err == nil {
		return fmt.Errorf("%s is a directory: name one of its files, or check them all with `weir verify`", path)
	}
	if dir, ok := dataDirOf(fsys, path); ok {
		unlock, lockErr := lockToRead(fsys, dir)
		if lockErr != nil {
			return fmt.Errorf("%w, or dump a copy of the file", lockErr)
		}
		defer func() { err = errors.Join(err, unlock()) }()
	}
	d := dumper{fsys, path, records, show}
	switch name := filepath.Base(path); {
	case name == datadir.FormatName:
		err = d.format()
	case name == datadir.SettingsName:
		err = d.settings()
	case name == datadir.DatesName:
		err = d.dates()
	case name == datadir.NodeName:
		err = d.node()
	case name == commitlog.CheckpointName:
		err = d.checkpoint()
	case strings.HasSuffix(name, commitlog.IndexSuffix):
		err = d.index()
	case strings.HasSuffix(name, commitlog.JournalSuffix), strings.HasSuffix(name, commitlog.KeptSuffix):
		err = commitlog.ReadFrames(fsys, path, d.frame)
	default:
		err = d.segment()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// dataDirOf finds the data directory that a file is in, if it is in one.
func dataDirOf(fsys vfs.FS, path string) (string, bool) {
	const deepest = 4 // topics/TOPIC/PARTITION/FILE
	dir := filepath.Dir(path)
	for range deepest {
		if datadir.CheckFormat(fsys, dir) == nil {
			return dir, true
		}
		dir = filepath.Join(dir, "..")
	}
	return "", false
}

func (d dumper) item(kind string, fields ...Field) error { return d.show(Item{kind, fields}) }

func timeField(ms int64) Field { return Field{"time", time.UnixMilli(ms).UTC()} }

func topicField(id uint64) Field { return Field{"topic_id", fmt.Sprintf("%016x", id)} }

func (d dumper) format() error {
	version, err := datadir.ReadFormat(d.fsys, filepath.Dir(d.path))
	if err != nil {
		return err
	}
	return d.item("format", Field{"version", version})
}

func (d dumper) settings() error {
	s, err := datadir.ReadSettings(d.fsys, filepath.Dir(d.path))
	if err != nil {
		return err
	}
	return d.item("settings", settingsFields(s)...)
}

func settingsFields(s settings.Topic) (fields []Field) {
	for _, v := range s.Values() {
		fields = append(fields, Field{v.Name, v.Value})
	}
	return fields
}

func (d dumper) dates() error {
	dates, err := datadir.ReadDates(d.fsys, filepath.Dir(d.path))
	if err != nil {
		return err
	}
	clock := "trusted"
	if dates.Behind {
		clock = "behind"
	}
	err = d.item("dates", Field{"clock", clock})
	for _, id := range dates.IDs() {
		for _, dated := range dates.Logs[id] {
			fields := []Field{topicField(id.Topic), {"partition", id.Partition}, {"from", dated.From}}
			switch {
			case err != nil:
				return err
			case dated.Date == commitlog.UnknownDate:
				err = d.item("undated", fields...)
			default:
				err = d.item("dated", append(fields, Field{"to", dated.To}, timeField(dated.Date))...)
			}
		}
	}
	return err
}

func (d dumper) checkpoint() error {
	file, err := vfs.ReadFile(d.fsys, d.path)
	if errors.Is(err, vfs.ErrUnreadable) { // which shows as a bad copy
		err = nil
	}
	for n := 0; n < 2 && err == nil; n++ {
		var c commitlog.Checkpoint
		if c, err = commitlog.CheckpointCopy(file, n); errors.Is(err, envelope.ErrDamaged) {
			err = d.item("bad", Field{"copy", n})
		} else if err == nil {
			err = d.item("checkpoint", Field{"copy", n}, Field{"start", c.Start}, Field{"segment", c.Segment},
				Field{"offset", c.Synced.Offset}, Field{"position", c.Synced.Pos}, timeField(c.Synced.Time))
		}
	}
	return err
}

func (d dumper) index() error {
	file, err := vfs.ReadFile(d.fsys, d.path)
	if err != nil && !errors.Is(err, vfs.ErrUnreadable) { // which fails the checksum
		return err
	}
	size, marks, err := commitlog.DecodeIndex(file, nil)
	if errors.Is(err, envelope.ErrDamaged) {
		return fmt.Errorf("%w; an index is only a cache, and the broker will build it again", err)
	}
	if err == nil {
		err = d.item("index", Field{"segment_bytes", size})
	}
	for i := 0; i < len(marks) && err == nil; i++ {
		err = d.item("mark", Field{"position", marks[i].Pos}, Field{"offset", marks[i].Offset}, timeField(marks[i].Time))
	}
	return err
}

var entryKinds = map[ledger.EntryKind]string{
	ledger.EntryCommit: "commit", ledger.EntrySnapshot: "snapshot", ledger.EntryBegin: "begin",
}

func (d dumper) entries(b record.Batch) error {
	entries, err := ledger.DecodeEntries(b)
	for i := 0; i < len(entries) && err == nil; i++ {
		offset := Field{"offset", b.Offset() + int64(i)}
		switch e := entries[i]; e.Kind {
		case ledger.EntryDeleteGroup:
			err = d.item("delete-group", offset, Field{"group", []byte(e.Group)})
		case ledger.EntryGrown:
			err = d.item("grown", offset, topicField(e.Topic), Field{"from", e.Partition}, Field{"to", e.Offset})
		case ledger.EntryArrival:
			err = d.item("arrival", offset, Field{"group", []byte(e.Group)}, topicField(e.Topic),
				Field{"partition", e.Partition}, Field{"end", e.Offset})
		case ledger.EntryProducerIDs:
			err = d.item("producer-ids", offset, Field{"below", e.Offset})
		default:
			err = d.item(entryKinds[e.Kind], offset, Field{"group", []byte(e.Group)}, topicField(e.Topic),
				Field{"partition", e.Partition}, Field{"committed", e.Offset}, Field{"missed", e.Missed})
		}
	}
	return err
}
