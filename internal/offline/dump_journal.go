package offline

import (
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// frame shows one frame of the journal, and its runs.
func (d dumper) frame(f commitlog.Frame) error {
	if err := d.item("frame", Field{"position", f.Pos}, Field{"bytes", f.Size}, Field{"index", f.Index}, Field{"term", f.Term}); err != nil {
		return err
	}
	ofNode := false
	for run := range f.Runs() {
		var err error
		if item, ok := run.Item(); ok {
			ofNode, err = true, d.nodeItem(run, item, f.Intact)
		} else {
			err = d.run(run)
		}
		if err != nil {
			return err
		}
	}
	if ofNode && !f.Intact { // an item has no checksum of its own, so any of them may be the bad one
		return d.item("bad", Field{"position", f.Pos}, Field{"bytes", f.Size})
	}
	return nil
}

// logFields names a log. internal is its name, if it is an internal one.
func logFields(id commitlog.LogID) (fields []Field, internal string) {
	if name, ok := datadir.InternalLogName(id); ok {
		return []Field{{"log", name}}, name
	}
	return []Field{topicField(id.Topic), {"partition", id.Partition}}, ""
}

func (d dumper) run(run commitlog.Run) error {
	fields, log := logFields(run.Log)
	if err := d.item("run", append(fields, Field{"end", run.End})...); err != nil {
		return err
	}
	pos, end := run.Pos, run.Pos+run.Size
	for b := range run.Batches() {
		if err := d.wholeBatch(b, pos, log); err != nil {
			return err
		}
		pos += b.Size()
	}
	if pos < end {
		return d.item("bad", Field{"position", pos}, Field{"bytes", end - pos})
	}
	return nil
}
