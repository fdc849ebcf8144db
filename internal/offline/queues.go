package offline

import (
	"path/filepath"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/queuelog"
	"github.com/weirmq/weir/internal/record"
)

// queues checks the shared groups' log, and finds how far they have come, as the broker would.
func (d *directory) queues() error {
	if d.predates(datadir.QueuesName) {
		return nil
	}
	groups := queuelog.Groups{}
	p := &partition{fsys: d.fsys, dir: filepath.Join(d.path, datadir.QueuesName), visit: groups.ApplyBatch}
	err := d.checkInternal(p)
	d.reached = groups.Furthest()
	for i, f := range p.findings {
		if f.From < f.To {
			p.findings[i].Remedy += "; shared groups resume from their lowest unfinished records"
		}
	}
	d.include(p)
	return err
}

var (
	queueEntryKinds = map[dispatch.EntryKind]string{
		dispatch.EntrySettings: "queue-settings", dispatch.EntryPosition: "position", dispatch.EntrySeek: "seek",
		dispatch.EntryJob: "job", dispatch.EntryFinished: "finished", dispatch.EntryDelete: "delete-group",
	}
	jobStates = map[dispatch.State]string{dispatch.Fresh: "fresh", dispatch.Running: "running", dispatch.Waiting: "waiting", dispatch.Failed: "failed"}
)

func (d dumper) queueEntries(b record.Batch) error {
	var showErr error
	err := queuelog.DecodeBatch(b, func(group string, e dispatch.Entry) {
		if showErr == nil {
			showErr = d.item(queueEntryKinds[e.Kind], append([]Field{{"group", []byte(group)}}, queueEntryFields(e)...)...)
		}
	})
	if showErr != nil {
		return showErr
	}
	return err
}

func queueEntryFields(e dispatch.Entry) []Field {
	topic := topicField(e.Topic)
	switch s, j := e.Settings, e.Job; e.Kind {
	case dispatch.EntryDelete:
		return nil
	case dispatch.EntrySettings:
		return []Field{
			topic, {"attempts", s.Attempts}, {"first_backoff_ms", s.FirstBackoff.Milliseconds()},
			{"max_backoff_ms", s.MaxBackoff.Milliseconds()}, {"dead_letter", []byte(s.DeadLetter)},
		}
	case dispatch.EntryFinished:
		return []Field{topic, {"partition", e.Partition}, {"offset", e.Offset}}
	case dispatch.EntryJob:
		fields := []Field{
			topic, {"partition", e.Partition}, {"offset", e.Offset}, {"state", jobStates[j.State]},
			{"attempts", j.Attempts}, {"since", time.Unix(0, int64(j.Since)).UTC()},
		}
		if j.State == dispatch.Waiting {
			fields = append(fields, Field{"due", time.Unix(0, int64(j.Due)).UTC()})
		}
		return append(fields, Field{"error", []byte(j.Error)})
	}
	return []Field{topic, {"partition", e.Partition}, {"next", e.Offset}, {"missed", e.Missed}}
}
