package offline

import (
	"fmt"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// frame shows one frame of the journal, and its runs.
func (d dumper) frame(f commitlog.Frame) error {
	if err := d.item("frame", Field{"position", f.Pos}, Field{"bytes", f.Size}, Field{"index", f.Index}, Field{"term", f.Term}); err != nil {
		return err
	}
	for run := range f.Runs() {
		if err := d.run(run); err != nil {
			return err
		}
	}
	return nil
}

func (d dumper) run(run commitlog.Run) error {
	if item, ok := run.Item(); ok { // in a node's journal
		return d.item(item.Kind.String(), Field{"position", run.Pos}, Field{"bytes", run.Size}, Field{"term", int64(item.Term)}, Field{"index", run.End})
	}
	fields := []Field{{"topic_id", fmt.Sprintf("%016x", run.Log.Topic)}, {"partition", run.Log.Partition}}
	log, internal := datadir.InternalLogName(run.Log)
	if internal {
		fields = []Field{{"log", log}}
	}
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
