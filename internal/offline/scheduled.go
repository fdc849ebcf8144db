package offline

import (
	"path/filepath"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/schedule"
)

// scheduled checks the log of scheduled records, and that the broker could read each entry.
func (d *directory) scheduled() error {
	if d.predates(datadir.ScheduledName) {
		return nil
	}
	dir := filepath.Join(d.path, datadir.ScheduledName)
	p := &partition{fsys: d.fsys, dir: dir, visit: func(b record.Batch) error {
		return schedule.Entries(b, func(_ int64, e schedule.Entry) error {
			if !e.HoldsRecord() {
				return nil
			}
			return record.Decode(e.Record, new(record.Record))
		})
	}}
	err := d.checkInternal(p)
	for i, f := range p.findings {
		if f.From < f.To {
			p.findings[i].Remedy += "; records scheduled there are lost, and any cancelled or appended there may be appended"
		}
	}
	d.include(p)
	return err
}

var scheduledKinds = map[schedule.EntryKind]string{
	schedule.EntryScheduled: "scheduled", schedule.EntryMoved: "moved",
	schedule.EntryAppended: "appended", schedule.EntryCancelled: "cancelled",
}

func (d dumper) scheduledEntries(b record.Batch) error {
	return schedule.Entries(b, func(offset int64, e schedule.Entry) error {
		if e.Kind == schedule.EntryStepped {
			return d.item("stepped", Field{"offset", offset}, Field{"from_id", e.ID}, Field{"ms", e.Time})
		}
		if e.Kind == schedule.EntryBehind {
			return d.item("behind", Field{"offset", offset}, Field{"from_id", e.ID}, timeField(e.Time))
		}
		fields := []Field{{"offset", offset}, {"id", e.ID}, topicField(e.Topic)}
		if !e.HoldsRecord() {
			return d.item(scheduledKinds[e.Kind], fields...)
		}
		var r record.Record
		if err := record.Decode(e.Record, &r); err != nil {
			return err
		}
		given := "date"
		if e.Delayed {
			given = "delay"
		}
		return d.item(scheduledKinds[e.Kind], append(fields,
			Field{"partition", e.Partition}, Field{"due", time.UnixMilli(e.Time).UTC()}, Field{"given", given},
			Field{"key", r.Key}, Field{"value", r.Value}, Field{"headers", r.Headers})...)
	})
}
